"""Runs a product by a chosen path, whichever the planner would have picked on this target."""

import numpy as np

import tilewise as tw
from bench.plans.race import routes_of
from bench.plans.source import paths
from support import assert_same_bits
from tilewise._native import runtime
from tilewise._native.gemm import ProductCall
from tilewise._tiling.gemm import plan_path

Path = paths.Path
LONG = 1e9  # nanoseconds, so that the work is shared among all the threads allowed


def results_by_route(a, b, out=None, **options):
    call = ProductCall(a, b._panels if isinstance(b, tw.PackedMatrix) else b, **options)
    out = np.empty(call.shape, call.dtype) if out is None else out
    call.write_to(out)
    machine = runtime.machine()
    for route in routes_of(call.sizes, machine):
        out[...] = np.nan
        call.run(plan_path(*route, call.sizes, machine, LONG))
        yield route[0], out


def assert_every_route_gives(expected, a, b, among=None, **options):
    """`among` is a path that must be one of them."""
    taken = set()
    for path, result in results_by_route(a, b, **options):
        taken.add(path)
        assert_same_bits(result, expected)
    assert taken
    assert among is None or among in taken
