"""The real drivers under plans for other machines, and compiled planners against their source."""

import importlib.util
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from conv.oracle import random_layer
from roi.scenes import functions_for, random_rois
from support import FLOATS, assert_same_bits, on_machine
from tilewise import _tiling
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

# Cores that wake at once are given even the smallest work.
machines = st.builds(
    Machine,
    cores=st.integers(1, 8) | st.integers(1, 256),
    l1=st.integers(2**10, 2**17),
    l2=st.integers(2**12, 2**21),
    l3=st.integers(2**14, 2**27),
    wake_nanoseconds=st.sampled_from([1, 30, 1000]),
)


def products(rng, dtype):
    m, n, k = (int(rng.integers(1, rng.choice([4, 40, 400]))) for _ in range(3))
    stack = (int(rng.integers(1, 40)),) * (m * n * k < 10_000)
    a, b = rng.normal(size=(*stack, m, k)).astype(dtype), rng.normal(size=(n, k)).astype(dtype).T
    return [
        tw.matmul(a, b),
        tw.matmul(a, np.ascontiguousarray(b), bias=b[0], activation="relu"),
        tw.matmul(a, tw.pack(b)),
        tw.matmul(a.astype(np.float64), tw.pack(b)),
        tw.matmul(a.astype(np.float32), tw.pack(b)),
        tw.matmul(a, np.broadcast_to(b, (*stack, k, n)).copy()),
    ]


def convolutions(rng, dtype):
    layer = random_layer(rng)
    return [layer.function(*layer.operands(rng, dtype), **layer.options)]


def borders(rng, dtype):
    images, channels, height, width, count, pool = map(int, rng.integers(1, [3, 70, 20, 20, 90, 9]))
    features = rng.normal(size=(images, 4 * channels, height, width)).astype(dtype)
    boxes = rng.uniform(-2, 21, (images, count, 4))
    maxima, argmax = tw.border_align(features, boxes, pool, return_argmax=True)
    channels_last = np.ascontiguousarray(features.transpose(0, 2, 3, 1))
    return [
        maxima,
        argmax,
        tw.border_align(channels_last, boxes, pool, layout="NHWC"),
        tw.border_samples(features, boxes, pool),
        tw.border_align_backward(maxima, boxes, argmax, features.shape, pool),
    ]


def rois(rng, dtype):
    *shape, count, rows, columns = map(int, rng.integers(1, [3, 100, 60, 40, 40, 8, 8]))
    features, results = rng.normal(size=shape).astype(dtype), []
    channels_last = np.ascontiguousarray(features.transpose(0, 2, 3, 1))
    options = 1.0, int(rng.integers(0, 3)), True
    for rotated in False, True:
        boxes = random_rois(rng, count, shape, rotated)
        forward, backward = functions_for(boxes)
        results.append(forward(channels_last, boxes, (rows, columns), *options, layout="NHWC"))
        results.append(forward(features, boxes, (rows, columns), *options))
        results.append(backward(results[-1], boxes, shape, *options))
    return results


def functions(rng, dtype):
    x = rng.random(rng.integers(1, 700, 2)).astype(dtype)
    y = np.asfortranarray(x[::-1])
    return [tw.ndtri(x), tw.ndtr(x[:, ::2]), tw.isclose(x, y, atol=0.3), tw.allclose(x, y, 0, 0.99)]


def comparisons(rng, dtype):
    shape = rng.integers(1, [5, 200, 200])
    x, y = (rng.random((2, *shape)) < 0.001).astype(dtype)
    layouts = [(x, y), (x.T, y.T), (x, np.asfortranarray(y)), (x.T[:, 0], y[0, 0, 0])]
    return [np.frombuffer(str(tw.compare(*pair)).encode(), np.uint8) for pair in layouts]


def rows(rng, dtype):
    x = rng.normal(size=rng.integers(1, [3, 40, rng.choice([40, 3000])])).astype(dtype)
    columns = x.mT.copy()
    sums = [tw.sum(x), tw.sum(columns, 1)]
    return [*sums, tw.softmax(x), tw.log_softmax(columns, 1), tw.layer_norm(x, columns[0, :, 0])]


def attention(rng, dtype):
    heads, queries, keys, size = rng.integers(1, [3, rng.choice([8, 120]), 300, 40])
    q = rng.normal(size=(2 * heads, queries, size)).astype(dtype)
    k, v = rng.normal(size=(2, heads, keys, size)).astype(dtype)
    mask = abs(np.arange(keys) - rng.integers(0, keys, (queries, 1))) < 100
    return [tw.attention(q, k, v, causal=True), tw.attention(q, k, v, mask=mask)]


WORKLOADS = [products, rows, attention, borders, rois, functions, comparisons]


@pytest.mark.parametrize("workload", WORKLOADS)
@settings(max_examples=40)
@given(machines, st.sampled_from(FLOATS), st.integers(0, 2**32))
def test_any_machines_plan_gives_the_same_bits(target, workload, machine, dtype, seed):
    expected = workload(np.random.default_rng(seed), dtype)
    with mock.patch.object(runtime, "machine", return_value=machine) as asked, tw.num_threads(3):
        results = workload(np.random.default_rng(seed), dtype)
    assert asked.call_count >= len(results) - 1
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(result, wanted)


@pytest.fixture(scope="module")
def interpreted():
    """Each planner's source, run as the plain Python that it is."""
    modules, borrowed_from = {}, ["machine", "slabs", "gemm_paths", "gemm_costs", "gemm"]
    with mock.patch.dict(sys.modules):
        for name in *borrowed_from, "elementwise", "border", "roi", "conv", "rows", "attention":
            source = Path(_tiling.__file__).with_name(f"{name}.py")
            spec = importlib.util.spec_from_file_location(f"tilewise._tiling.{name}", source)
            modules[name] = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(modules[name])
    return modules


def as_tuple(record, modules):
    module = modules.get(type(record).__module__.removeprefix("tilewise._tiling."))
    if module is None:
        return record
    kind = getattr(module, type(record).__name__)
    return kind(*(as_tuple(getattr(record, field), modules) for field in kind._fields))


@pytest.mark.parametrize(
    ("workload", "caller", "name", "planner"),
    [
        (products, "_gemm", "gemm", "plan_gemm"),
        (convolutions, "_conv", "conv", "plan_conv"),
        (borders, "_border", "border", "plan_forward"),
        (borders, "_border", "border", "plan_backward"),
        (rois, "_roi", "roi", "plan_roi_align"),
        (rows, "_rows", "rows", "plan_rows"),
        (attention, "_attention", "attention", "plan_attention"),
        (functions, "_elementwise", "elementwise", "plan_elementwise"),
    ],
)
@settings(max_examples=30)
@given(machines, st.sampled_from(FLOATS), st.integers(0, 2**32))
def test_compiled_planners_agree_with_their_source(
    interpreted, workload, caller, name, planner, machine, dtype, seed
):
    compiled, source = getattr(sys.modules[f"tilewise.{caller}"], planner), interpreted[name]
    with mock.patch(f"tilewise.{caller}.{planner}", wraps=compiled) as spy:
        workload(np.random.default_rng(seed), dtype)
    assert spy.called
    for (sizes, _), _ in spy.call_args_list:
        plan = getattr(source, planner)(
            as_tuple(sizes, interpreted), as_tuple(machine, interpreted)
        )
        assert as_tuple(compiled(sizes, machine), interpreted) == plan


def test_show_plan_prints_the_plan_that_runs(capsys):
    x, plans = np.ones(2**20, np.float32), []
    planner = tw._elementwise.plan_elementwise
    with mock.patch("tilewise._elementwise.plan_elementwise") as spy:
        spy.side_effect = lambda *given: plans.append(planner(*given)) or plans[-1]
        tw.acosh(x)
    tw.show_plan(tw.acosh, x)
    assert f"tiles: up to {plans[0].tile:,} elements" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ((500, 500), (500, 500), "cores: 3"),
        ((2**20,), (2**20,), "cores: 3"),
        ((100, 30, 8), (8, 64), "1 of 3000 x 64 x 8"),
        ((4, 5, 16, 16), (4, 5, 16, 16), "20 of 16 x 16 x 16"),
        ((0, 3), (3, 3), "empty"),
    ],
)
def test_show_plan_of_matmul(capsys, target, a, b, words):
    """Only what holds on every target. The planner's own tests say which path each one takes."""
    with on_machine(3):
        tw.show_plan(tw.matmul, np.zeros(a, np.float32), np.zeros(b, np.float32))
    printed = capsys.readouterr().out
    assert printed.startswith(f"matmul on {target}: ")
    assert words in printed


def test_show_plan_allocates_no_result():
    tall = np.broadcast_to(np.float32(1), (10**6, 8))
    features = np.broadcast_to(np.float32(1), (1, 4000, 9, 9))
    boxes = np.broadcast_to(np.float32(1), (1, 10**7, 4))
    tracemalloc.start()
    try:
        tw.show_plan(tw.matmul, tall, tall.T)
        tw.show_plan(tw.sgemm, 1, tall, tall.T)
        tw.show_plan(tw.isclose, tall[:, :1], tall[:, 0])
        tw.show_plan(tw.border_align, features, boxes, 10)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
