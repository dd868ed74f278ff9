"""The planner, for machines unlike this one, and the plans of real calls."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from tilewise._tiling.arithmetic import ceil_div, share_start
from tilewise._tiling.gemm import plan_gemm
from tilewise._tiling.gemm_paths import KernelShape, Product, Storage
from tilewise._tiling.machine import WAKE_NANOSECONDS, Machine

ROWS = Storage(True, False, True, False)
# On each target and in each precision.
shapes = st.sampled_from(
    [
        KernelShape(
            mr, nr * 4 // size, lanes * 4 // size, 4 * mr, 64 // size, 256, size, 24, True, True
        )
        for mr, nr, lanes in [(4, 4, 4), (6, 16, 8), (6, 64, 16), (6, 16, 4)]
        for size in (4, 8)
    ]
)
CACHES = [(32 << 10, 256 << 10, 8 << 20), (48 << 10, 2 << 20, 100 << 20)]

machines = st.builds(
    lambda cores, caches: Machine(cores, *caches, WAKE_NANOSECONDS),
    st.integers(1, 256),
    st.sampled_from(CACHES),
)
storages = st.builds(
    lambda rows, columns, kind: Storage(rows, columns, kind == "native", kind == "half"),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["native", "half", "other"]),
)
sizes = st.integers(1, 20) | st.integers(1, 5000) | st.integers(1, 2**33)
products = st.builds(
    lambda items, *rest: Product(items, items, *rest),
    st.just(1) | sizes,
    *[sizes] * 3,
    *[storages] * 4,
    *[st.booleans()] * 2,
    st.just(False),
    *[st.booleans()] * 2,
    shapes,
)


def plain(shape, m, n, k, items=1):
    return Product(items, items, m, n, k, *[ROWS] * 4, *[False] * 5, shape)


@settings(max_examples=300)
@given(products, machines)
def test_shares_cover_the_result_once_and_evenly(product, machine):
    plan = plan_gemm(product, machine)
    assert plan.cores <= min(machine.cores, plan.grid.items * plan.grid.rows * plan.grid.columns)
    m, n = (product.n, product.m) if plan.transposed else (product.m, product.n)
    for size, unit, shares in [
        (ceil_div(product.k, 256) if plan.chains_at_a_time else product.items, 1, plan.grid.items),
        (m, product.shape.mr, plan.grid.rows),
        (n, plan.grid.column_unit, plan.grid.columns),
    ]:
        edges = [share_start(ceil_div(size, unit), shares, i) for i in range(shares + 1)]
        lengths = [stop - start for start, stop in pairwise(edges)]
        assert edges[0] == 0
        assert size <= edges[-1] * unit < size + unit
        assert 1 <= min(lengths) >= max(lengths) - 1


@settings(max_examples=300)
@given(products, machines)
def test_blocks_fit_the_caches_and_keep_the_order_of_summation(product, machine):
    plan = plan_gemm(product, machine)
    n = product.m if plan.transposed else product.n
    assert min(plan.mc, plan.nc, plan.kc, plan.a_rows) >= 1
    assert plan.kc == product.k or plan.kc % product.shape.chain == 0
    assert plan.nc >= n or plan.nc % 16 == 0, "blocks start on a panel"
    if not plan.path.dots:
        assert plan.kc <= product.shape.chain
        assert product.shape.mr * plan.kc * product.shape.real_size <= machine.l1 // 2
    if not plan.path.stream:
        assert plan.kc * plan.nc * product.shape.real_size <= machine.l2 // 2
    scratch = plan.scratch
    parts = [scratch.a, scratch.b, scratch.sums, scratch.addend, scratch.chains]
    assert scratch.shared <= plan.cores * 10 * machine.l2
    assert all(part % 64 == 0 for part in parts)
    assert sum(parts) <= 20 * machine.l2
    assert plan.a_rows * plan.nc * plan.kc <= 2**30, "Ctrl-C is polled between blocks"


@given(machines, shapes, *[st.integers(1, 24)] * 3)
def test_small_work_uses_one_core(machine, shape, m, n, k):
    assert plan_gemm(plain(shape, m, n, k), machine).cores == 1


@given(machines, shapes)
def test_large_work_uses_nearly_every_core(machine, shape):
    for product in [
        plain(shape, 8192, 8192, 8192),
        plain(shape, 1, 10**6, 4096),
        plain(shape, 10**7, 16, 16),
        plain(shape, 4, 4, 4, items=10**7),
        plain(shape, 4096, 4096, 4096, items=3),
    ]:
        assert plan_gemm(product, machine).cores >= 0.9 * machine.cores


def test_show_plan_of_sgemm_runs_nothing(capsys, target):
    a, c = np.ones((64, 64), np.float32), np.zeros((64, 64), np.float32)
    tw.show_plan(tw.sgemm, 1, a, a, c=c, overwrite_c=True)
    assert ("tiles of 4 x 4" in capsys.readouterr().out) == (target == "portable")
    assert not c.any()
