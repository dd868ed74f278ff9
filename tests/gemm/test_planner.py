"""The planner, for machines unlike this one, and the plans of real calls."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewise as tw
from tilewise._tiling.arithmetic import ceil_div, share_start
from tilewise._tiling.gemm import plan_gemm
from tilewise._tiling.gemm_paths import KernelShape, Path, Product, Storage
from tilewise._tiling.machine import WAKE_NANOSECONDS, Machine

ROWS = Storage(True, False, True, False)
# MR, NR and lanes in float32.
TILES = {"portable": (4, 4, 4), "avx2": (6, 16, 8), "avx512": (6, 64, 16), "neon": (6, 16, 4)}


def shape_of(target, size=4, pairs=False):
    mr, nr, lanes = TILES[target]
    sizes = mr, nr * 4 // size, lanes * 4 // size, 4 * mr, 64 // size, 256, size
    return KernelShape(*sizes, target != "portable", pairs, pairs)


shapes = st.builds(shape_of, st.sampled_from([*TILES]), st.sampled_from([4, 8]), st.booleans())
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
    if plan.path not in (Path.COLUMNS, Path.SPREAD):
        assert plan.kc <= product.shape.chain
        assert product.shape.mr * plan.kc * product.shape.real_size <= machine.l1 // 2
    if plan.path not in (Path.COLUMNS, Path.SPREAD, Path.STREAM):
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


def product_of(shape, m, n, k, b="rows", items=1):
    def storage(rows, columns, by_rows=True, half=False):
        return Storage(by_rows or columns == 1, not by_rows or rows == 1, not half, half)

    right = storage(k, n, b != "columns", b == "packed half")
    flags = False, False, False, b.startswith("packed"), b == "packed half"
    return Product(items, items, m, n, k, storage(m, k), right, storage(m, n), ROWS, *flags, shape)


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize("caches", [(32 << 10, 512 << 10, 32 << 20), (48 << 10, 2 << 20, 32 << 20)])
@pytest.mark.parametrize(
    ("sizes", "transposed", "paths"),
    [
        ((1000, 1000, 1000), False, {Path.PANELS}),
        ((256, 3072, 768, "packed"), False, {Path.TILES}),
        ((4, 3072, 768, "packed half"), False, {Path.TILES, Path.STREAM}),
        ((1, 4096, 4096), False, {Path.STREAM}),
        ((4, 3072, 768), False, {Path.STREAM}),
        ((1, 4096, 4096, "columns"), False, {Path.COLUMNS, Path.SPREAD}),
        ((4000, 1, 1000), True, {Path.COLUMNS, Path.SPREAD}),
        ((100_000, 1, 384), True, {Path.SPREAD}),
        ((16, 16, 16, "rows", 4096), False, {Path.STACK}),
        ((1, 1, 256, "rows", 20_000), False, {Path.INTERLEAVED}),
        ((1, 1, 2**20), False, {Path.SPLIT}),
    ],
)
def test_everyday_products_take_the_path_made_for_them(target, caches, sizes, transposed, paths):
    plan = plan_gemm(product_of(shape_of(target), *sizes), Machine(1, *caches, WAKE_NANOSECONDS))
    assert (plan.transposed, Path(plan.path)) in {(transposed, path) for path in paths}


def test_pairs_of_bfloat16_are_for_many_rows_where_they_are_quick():
    machine = Machine(1, *CACHES[1], WAKE_NANOSECONDS)
    for rows, quick in [(1, True), (256, True), (256, False)]:
        product = product_of(shape_of("avx512", pairs=quick), rows, 3072, 768, "packed half")
        assert (plan_gemm(product, machine).path == Path.PAIRS) == (quick and rows > 1)


def test_show_plan_of_sgemm_runs_nothing(capsys, target):
    a, c = np.ones((64, 64), np.float32), np.zeros((64, 64), np.float32)
    tw.show_plan(tw.sgemm, 1, a, a, c=c, overwrite_c=True)
    assert f"sgemm on {target}: 1 of 64 x 64 x 64" in capsys.readouterr().out
    assert not c.any()


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon"])
def test_a_strided_matrix_is_read_along_its_rows(target):
    strided = Storage(False, False, True, False)
    for a, b in (strided, ROWS), (ROWS, strided):
        product = Product(1, 1, 512, 512, 512, a, b, ROWS, ROWS, *[False] * 5, shape_of(target))
        assert not plan_gemm(product, Machine(1, *CACHES[0], WAKE_NANOSECONDS)).transposed


@given(shapes)
def test_a_tiny_result_with_a_long_sum_is_shared(shape):
    machine = Machine(2, *CACHES[0], WAKE_NANOSECONDS)
    assert plan_gemm(plain(shape, 11, 6, 250_000), machine).cores == 2
