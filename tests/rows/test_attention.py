"""Attention against its definition, and the promise that only a query's own keys count."""

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from rows import oracle
from rows.oracle import assert_within, layouts
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target
from tilewise._native.rows import AttentionCall
from tilewise._plans import run
from tilewise._tiling.attention import plan_attention

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def operands(rng, dtype, queries, keys, size=16, value_size=None, heads=2, key_heads=2, batch=1):
    shapes = [
        (heads, queries, size),
        (key_heads, keys, size),
        (key_heads, keys, value_size or size),
    ]
    return [rng.standard_normal((batch, *shape)).astype(dtype) for shape in shapes]


def window(queries, keys, width):
    age = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    return (age >= 0) & (age < width)


def additive(mask, dtype, lowest=-np.inf):
    return np.where(mask, 0, float(lowest)).astype(dtype)


def check(q, k, v, **options):
    exact, _, bound = oracle.attention(q, k, v, **options)
    result = tw.attention(q, k, v, **options)
    assert_within(result, exact, bound)
    return result


@each_float
@pytest.mark.parametrize("causal", [False, True])
def test_sizes(target, dtype, causal, rng):
    for sizes in [
        (1, 1, 1, 1),
        (1, 300, 64, 64),
        (2, 17, 5, 3),
        (5, 49, 32, 48),
        (13, 130, 20, 80),
        (40, 9, 8, 33),
        (100, 140, 4, 16),
        (4, 20, 200, 130),
    ]:
        check(*operands(rng, dtype, *sizes), causal=causal)


@each_float
@pytest.mark.parametrize("queries", [3, 30])
def test_masks(target, dtype, queries, rng):
    q, k, v = operands(rng, dtype, queries, 290, 4, heads=4, batch=2)
    sparse = rng.random((2, 4, queries, 290)) < 0.01
    for mask in [
        rng.random((queries, 290)) < 0.7,
        sparse,
        additive(sparse[:, :1], dtype),
        window(queries, 290, 150),
        np.arange(290) >= np.array([7, 200]).reshape(2, 1, 1, 1),
        rng.standard_normal((4, 1, 290)).astype(dtype),
        rng.standard_normal((queries, 290)),
        np.arange(queries)[:, None] != 1,
        np.array(True),
    ]:
        check(q, k, v, mask=mask)
    check(q, k, v, mask=np.arange(290) % 3 == 2, causal=True, scale=-0.3)


def test_heads_and_batches_broadcast(rng):
    for shapes in [
        [(7, 8), (9, 8), (9, 4)],
        [(6, 7, 8), (2, 9, 8), (3, 9, 4)],
        [(2, 1, 4, 7, 8), (3, 1, 9, 8), (9, 4)],
        [(1, 7, 8), (5, 3, 9, 8), (3, 9, 4)],
    ]:
        check(*(rng.standard_normal(shape) for shape in shapes))


def test_many_keys_stay_accurate(rng):
    q, k, v = operands(rng, np.float32, 1, 200_000, 2, heads=1, key_heads=1)
    result = tw.attention(q * 0, k, np.full_like(v, 0.1))
    assert_within(result, oracle.wide(np.full_like(q, 0.1)), 0.1 * (128 + 200_000 / 128))


@each_float
def test_it_means_what_pytorch_means(torch, dtype, rng):
    q, k, v = operands(rng, dtype, 5, 9, heads=4)
    lowest = ml_dtypes.finfo(dtype).min
    mask = additive(rng.random((5, 9)) < 0.5, dtype, lowest)
    mask[1], mask[2], mask[3, :4], mask[3, 4:] = lowest, -np.inf, lowest, -np.inf
    work = oracle.work_dtype(dtype)
    tensors = [torch.from_numpy(x.astype(work)) for x in (q, k, v, mask)]
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    for given, causal in [(mask, False), (None, True)]:
        theirs = flash(*tensors[:3], is_causal=causal, attn_mask=None if causal else tensors[3])
        out, log_sums = np.empty_like(q), np.empty((1, 5, 4), work).mT
        run(plan_attention, AttentionCall(q, k, v, given, causal, None, log_sums[..., None]), out)
        tolerance = 100 * oracle.roundoff(work) + 2 * oracle.roundoff(dtype)
        for ours, expected in zip((out, log_sums), theirs, strict=True):
            np.testing.assert_allclose(ours.astype(work), expected, tolerance, tolerance)


@each_float
@pytest.mark.parametrize("kind", ["boolean", "infinite", "minimum"])
def test_padding_changes_no_bit_whatever_it_holds(target, dtype, kind, rng):
    q, k, v = operands(rng, dtype, 20, 300)
    expected = tw.attention(q, k, v)
    for before, after, filler in [(0, 41, 3), (131, 0, 3), (7, 300, np.nan), (1, 1, np.inf)]:
        widths = [(0, 0), (0, 0), (before, after), (0, 0)]
        padded = [np.pad(x, widths, constant_values=filler) for x in (k, v)]
        mask = np.pad(np.ones(300, bool), (before, after))
        if kind != "boolean":
            lowest = -np.inf if kind == "infinite" else ml_dtypes.finfo(dtype).min
            mask = additive(mask, dtype, lowest)
        assert_same_bits(tw.attention(q, *padded, mask=mask), expected)
        assert_same_bits(tw.attention(q[..., :1, :], *padded, mask=mask), expected[..., :1, :])


@each_float
@pytest.mark.parametrize("width", [5, 140, 1000])
def test_a_cache_of_keys_changes_no_bit(target, dtype, width, rng):
    q, k, v = operands(rng, dtype, 300, 300, 24, heads=6)
    whole = tw.attention(q, k, v, mask=window(300, 300, width))
    if width > 300:
        assert_same_bits(tw.attention(q, k, v, causal=True), whole)
    for i in range(0, 300, 13):
        own, seen = np.s_[..., i : i + 1, :], np.s_[..., max(i + 1 - width, 0) : i + 1, :]
        assert_same_bits(tw.attention(q[own], k[seen], v[seen]), whole[own])


def test_other_queries_change_no_bit(target, rng):
    q, k, v = operands(rng, np.float32, 25, 700)
    first = rng.integers(0, 600, (25, 1))
    mask = (np.arange(700) >= first) & (rng.random((25, 700)) < 0.9)
    whole = tw.attention(q, k, v, mask=mask)
    for i in range(25):
        own = np.s_[..., i : i + 1, :]
        assert_same_bits(tw.attention(q[own], k, v, mask=mask[own]), whole[own])


def test_nan_reaches_only_the_queries_that_see_it(target, rng):
    q, k, v = operands(rng, np.float32, 20, 200)
    mask = np.ones((20, 200), bool)
    mask[::2, 150] = False
    clean = tw.attention(q, k, v, mask=mask)
    for poisoned in (k, v):
        poisoned[..., 150, :] = np.nan
        result = tw.attention(q, k, v, mask=mask)
        assert_same_bits(result[..., ::2, :], clean[..., ::2, :])
        assert np.isnan(result[..., 1::2, :]).all()


@each_float
@pytest.mark.parametrize("queries", [2, 37])
def test_layout_threads_and_targets_change_no_bit(dtype, queries, rng):
    given = [*operands(rng, dtype, queries, 150, 32, heads=4, batch=3)]
    given.append(rng.standard_normal((3, 1, queries, 150)).astype(dtype))
    with tw.num_threads(1):
        expected = tw.attention(*given[:3], mask=given[3])
    for name in FMA_TARGETS:
        for threads, (q, k, v, mask) in enumerate(zip(*map(layouts, given), strict=True), 1):
            with using_target(name), tw.num_threads(threads):
                assert_same_bits(tw.attention(q, k, v, mask=mask), expected)
    for out in layouts(np.zeros_like(expected)):
        if out.dtype == dtype:
            assert_same_bits(tw.attention(*given[:3], mask=given[3], out=out), expected)


@each_float
def test_nothing_is_touched_beyond_an_array(target, dtype, guarded, rng):
    for queries, keys, size in [(1, 1, 1), (1, 67, 16), (3, 33, 5), (20, 65, 19), (14, 16, 32)]:
        q, k, v = operands(rng, dtype, queries, keys, size)
        for mask in (rng.random((queries, keys)) < 0.8, rng.random(keys).astype(dtype)):
            out = guarded(np.zeros_like(q))
            tw.attention(guarded(q), guarded(k), guarded(v), mask=guarded(mask), out=out)
            assert_same_bits(out, tw.attention(q, k, v, mask=mask))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("keys", "size"), [(32, 4), (45, 64), (131, 128), (70, 20)])
def test_a_lone_query_has_the_bits_of_one_among_many(target, dtype, keys, size, guarded, rng):
    q, k, v = rng.standard_normal((3, 2, keys, size)).astype(dtype)
    for mask in (None, np.arange(keys) >= 3, np.arange(keys) % 5 != 4):
        among_many = tw.attention(q, k, v, mask=mask)[:, 7:8]
        assert_same_bits(tw.attention(q[:, 7:8], guarded(k), guarded(v), mask=mask), among_many)
