"""Sums, softmax and the norms against their definitions."""

import math

import numpy as np
import pytest

import tilewise as tw
from rows import oracle
from rows.oracle import assert_within, depth, wide
from support import FLOATS, assert_same_bits, require_wider_than
from tilewise._native.rows import RowCall
from tilewise._plans import run
from tilewise._tiling.rows import plan_rows

LENGTHS = [1, 2, 3, 7, 15, 16, 17, 31, 32, 33, 64, 100, 384, 1023, 1024, 1025, 3000, 7 * 1024 + 5]

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@each_float
def test_sum_follows_its_documented_order(target, dtype, rng):
    for length in LENGTHS:
        x = rng.standard_normal((19, length)).astype(dtype)
        expected = oracle.ordered_sum(x).astype(dtype)
        assert_same_bits(tw.sum(x), expected)
        assert_same_bits(tw.sum(x.T.copy(), 0), expected)
        assert_within(expected, wide(x).sum(-1), depth(length) * abs(wide(x)).sum(-1))


@pytest.mark.parametrize("shape", [(1, 1_000_003), (3, 70_001), (70, 5000)])
def test_rows_that_threads_share_keep_the_order(shape, rng):
    x = rng.random(shape, np.float32)
    expected = oracle.ordered_sum(x)
    for threads in (1, 2, 7):
        with tw.num_threads(threads):
            assert_same_bits(tw.sum(x), expected)
            assert_same_bits(tw.sum(x.T.copy(), 0), expected)


def test_a_sum_of_many_ones_does_not_stall():
    assert tw.sum(np.broadcast_to(np.float32(1), 2**25 + 4)) == 2**25 + 4


@each_float
def test_mean_and_euclidean_norm(target, dtype, rng):
    for length in [*LENGTHS, 40_000]:
        x = rng.standard_normal((5, length)).astype(dtype)
        means, norms, again = np.empty((3, 5), dtype)
        tw.mean(x, 1, out=means)
        tw.norm(x, 1, out=norms)
        assert_same_bits(means, (oracle.ordered_sum(x) / length).astype(dtype))
        exact = np.sqrt((wide(x) ** 2).sum(-1))
        assert_within(norms, exact, (depth(length) / 2 + 2) * exact)
        tw.norm(x.T.copy(), 0, out=again)
        assert_same_bits(again, norms)


@each_float
def test_softmax_and_its_logarithm(target, dtype, rng):
    for length in LENGTHS:
        x = (rng.standard_normal((4, length)) * [[0.01], [1], [3], [8]] + 100).astype(dtype)
        exact, gap = oracle.log_softmax(x), wide(x).max(-1, keepdims=True) - wide(x)
        shared = depth(length) + math.log(length) + 8
        assert_within(tw.softmax(x), np.exp(exact), (gap + shared) * np.exp(exact))
        assert_within(tw.log_softmax(x), exact, 3 * abs(exact) + shared)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -87), (np.float64, -708)])
def test_the_exponential_over_its_whole_range(target, dtype, lowest):
    x = np.linspace(lowest, -40, 50_001).astype(dtype)
    small = tw.softmax(np.stack([x, np.zeros_like(x)], 1))[:, 0]  # whose sums round to 1
    assert np.max(abs(wide(small) - np.exp(wide(x))) / np.spacing(small)) <= 1.5
    assert not tw.softmax(np.array([lowest - 2, -1e30, -np.inf, 0], dtype))[:3].any()


@each_float
def test_softmax_of_what_is_not_finite(target, dtype):
    inf, nan = np.inf, np.nan
    x = np.array([[1, -inf, 1], [1, inf, 1], [1, nan, 1], [-inf, -inf, -inf]], dtype)
    assert_same_bits(tw.softmax(x), np.array([[0.5, 0, 0.5], *[[nan] * 3] * 3], dtype))
    logs = tw.log_softmax(x).astype(float)
    assert logs[0, 1] == -inf
    assert np.isnan(logs[1:]).all()


@each_float
@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_norms(target, dtype, offset, rng):
    require_wider_than(dtype)
    for length in LENGTHS:
        x = (rng.standard_normal((18, length)) + offset).astype(dtype)
        weight, bias = rng.standard_normal((2, length)).astype(dtype)
        roundings = depth(length) + 8
        z = oracle.standardised(x, 1e-5)
        bound = roundings * (abs(z) + 1)
        assert_within(tw.layer_norm(x), z, bound)
        for w, b in [(weight, bias), (weight, None), (None, bias)]:
            gain, shift = 1 if w is None else wide(w), 0 if b is None else wide(b)
            assert_within(tw.layer_norm(x, w, b), z * gain + shift, bound * abs(gain) + abs(shift))
        z = oracle.standardised(x, 1e-6, centred=False)
        assert_within(tw.rms_norm(x), z, roundings * abs(z))
        assert_within(tw.rms_norm(x, weight), z * wide(weight), roundings * abs(z * wide(weight)))


@each_float
def test_a_constant_row_is_normalised_to_zero(target, dtype):
    for length in LENGTHS:
        assert not tw.layer_norm(np.full(length, 1234.567, dtype)).any()


@each_float
def test_layer_norms_statistics(dtype, rng):
    require_wider_than(dtype)
    x = np.asfortranarray(rng.standard_normal((20, 3, 50)) + 5).astype(dtype)
    means, scales = np.empty((2, 20, 3), oracle.work_dtype(dtype))
    statistics = {"means": means[..., None], "scales": scales[..., None]}
    out = run(plan_rows, RowCall("layer_norm", x, -1, eps=0.25, **statistics))
    assert_same_bits(out, tw.layer_norm(x, eps=0.25))
    assert_within(means, wide(x).mean(-1), 10)
    assert_within(scales, 1 / np.sqrt(wide(x).var(-1) + 0.25), 8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_norms_over_the_whole_range(target, dtype, rng):
    require_wider_than(dtype)
    limits = np.finfo(dtype)
    sizes = np.ldexp(1.0, np.linspace(limits.minexp - 10, limits.maxexp - 1, 60).astype(int))
    x = (rng.uniform(0, 1, (60, 100)) * sizes[:, None]).astype(dtype)
    for function, centred in [(tw.layer_norm, True), (tw.rms_norm, False)]:
        z = oracle.standardised(x, 0, centred)
        assert_within(function(x, eps=0), z, (depth(100) + 8) * (abs(z) + 1))
        assert_same_bits(function(x), np.stack([function(row) for row in x]))
    assert not tw.layer_norm(np.full(100, limits.max)).any()
