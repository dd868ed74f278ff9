"""var, logsumexp and cumsum against their definitions, and what all the statistics share."""

import math
from fractions import Fraction
from itertools import combinations, permutations

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from rows import oracle
from rows.oracle import assert_within, depth, wide
from support import FLOATS, assert_same_bits, on_machine

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_wide_float = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
REDUCTIONS = [tw.mean, tw.var, tw.norm, tw.logsumexp]
each_function = pytest.mark.parametrize("function", [*REDUCTIONS, tw.cumsum])
LENGTHS = [1, 2, 3, 17, 32, 33, 130, 1025, 5000]
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7


def exact_variance(row, ddof=0):
    values = [Fraction(float(value)) for value in row]
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - ddof)


@each_float
@pytest.mark.parametrize("mean", [0, 1e4])
def test_variance_is_within_its_bound(target, dtype, mean, rng):
    for length in LENGTHS[1:]:
        x = (rng.standard_normal((19, length)) + mean).astype(dtype)
        exact = oracle.variance(x, 1)
        assert_within(tw.var(x, -1, ddof=1), exact, (2 * depth(length) + 8) * exact)


@each_wide_float
@pytest.mark.parametrize("length", [3, 40])
def test_variance_over_the_whole_range(target, dtype, length, rng):
    info = np.finfo(dtype)
    exponents = np.linspace(info.minexp - info.nmant, info.maxexp - 1, 150).astype(int)
    edges = [*range(info.maxexp // 2 - 3, info.maxexp // 2 + 3), *range(-24, -17)]
    x = np.ldexp(rng.uniform(-1, 1, (163, length)), np.c_[[*exponents, *edges]]).astype(dtype)
    least, most, eps = (Fraction(float(v)) for v in (info.smallest_subnormal, info.max, info.eps))
    for row, result in zip(x, tw.var(x, 1).tolist(), strict=True):
        exact = exact_variance(row)
        if exact > most:
            assert result == np.inf
        else:
            assert abs(Fraction(result) - exact) <= 8 * eps * exact + least


@each_float
def test_a_constant_row_has_no_variance(target, dtype):
    info = ml_dtypes.finfo(dtype)
    values = np.array([0, 0.1, -1 / 3, 12345.678, info.max, info.smallest_subnormal], dtype)
    for length in LENGTHS:
        assert_same_bits(tw.var(np.repeat(values[:, None], length, 1), 1), np.zeros_like(values))


@each_float
def test_logsumexp_is_within_its_bound(target, dtype, rng):
    largest = float(ml_dtypes.finfo(dtype).max)
    offsets = np.c_[[0, 1, -100, 1000, -1000, largest / 2, -largest / 2] * 3]
    for length in LENGTHS:
        x = (rng.standard_normal((21, length)) * 3 + offsets).astype(dtype)
        exact = oracle.logsumexp(x)
        bound = abs(exact) + depth(length) + 3 * math.log(length) + 4
        assert_within(tw.logsumexp(x, 1), exact, bound)


@each_wide_float
@pytest.mark.parametrize("shape", [(19, 2, 3, 4), (5, 7, 3, 37), (2, 1100, 2, 2)])
def test_logsumexp_sums_the_last_axis_first(target, dtype, shape, rng):
    x = rng.standard_normal(shape).astype(dtype)
    for axes in (1, 2), (3, 1), (1, 2, 3), (0, 1, 2, 3), (2,):
        peaks = x.max(axes, keepdims=True)
        expected = tw.log(tw.sum(tw.exp(x - peaks), axes, keepdims=True)) + peaks
        assert_same_bits(tw.logsumexp(x, axes, keepdims=True), expected)
    padded = np.pad(x, [(0, 0), (0, 40), (0, 1), (0, 3)], constant_values=-np.inf)
    assert_same_bits(tw.logsumexp(padded, (1, 2, 3)), tw.logsumexp(x, (1, 2, 3)))


@pytest.mark.parametrize("length", [2, 50])
def test_rows_that_are_not_finite(target, length):
    inf, nan = np.inf, np.nan
    x = np.float32([[inf, 1], [-inf, 1], [-inf, -inf], [nan, inf], [inf, -inf], [2, 2]])
    x = np.repeat(x, length // 2, 1)
    expected = [inf, 1 + math.log(length / 2), -inf, nan, inf, 2 + math.log(length)]
    np.testing.assert_allclose(tw.logsumexp(x, 1), expected, 1e-6)
    assert_same_bits(tw.var(x, 1), np.float32([nan] * 5 + [0]))


@each_float
def test_cumsum_rounds_each_total_of_float64(target, dtype, rng):
    for shape in (3, 700), (700, 3), (37, 150), (1, 5), (5, 1):
        x = rng.standard_normal(shape).astype(dtype)
        x[0, 0] = -0.0
        for axis in 0, 1:
            totals = x.astype(np.float64).cumsum(axis)
            result = tw.cumsum(x, axis)
            if dtype.itemsize > 2:
                assert_same_bits(result, totals.astype(dtype))
            assert_within(result, wide(totals), abs(totals))


def test_a_million_terms_of_cumsum(rng):
    x = np.exp(rng.uniform(-12, 3, 10**6)).astype(np.float32)
    totals = tw.cumsum(x)
    assert (np.diff(totals) >= 0).all()
    for end in 1000, 333_333, 10**6:
        exact = math.fsum(x[:end].tolist())
        assert abs(float(totals[end - 1]) - exact) <= 0.51 * np.spacing(totals[end - 1])
        assert_same_bits(tw.cumsum(x[:end]), totals[:end])


@pytest.mark.parametrize("function", [tw.var, tw.logsumexp, tw.cumsum])
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_no_layout_or_plan_changes_a_bit(target, function, dtype, guarded, rng):
    for shape in (3, 2, 5), (19, 35, 4), (2, 3, 1100):
        x = rng.standard_normal(shape).astype(dtype)
        others = [
            guarded(x.transpose(o).copy()).transpose(np.argsort(o)) for o in permutations(range(3))
        ]
        several = [] if function is tw.cumsum else [*combinations(range(3), 2), None]
        for axes in [0, 1, 2, *several]:
            expected = function(x, axes)
            for other in [*others, *oracle.layouts(x)]:
                assert_same_bits(function(other, axes), expected)
            with on_machine(5, l1=2**11):
                assert_same_bits(function(others[-1], axes), expected)
        assert_same_bits(function(x[1, 1]), function(x, 2)[1, 1])


def test_the_variance_of_several_axes_is_that_of_one_long_row(rng):
    x = rng.standard_normal((4, 6, 1, 5, 7), np.float32)
    rows = np.moveaxis(x, 1, 0).reshape(6, -1)
    assert_same_bits(tw.var(x, (-1, 0, 2, 3)), tw.var(rows, 1))
    assert_same_bits(tw.var(x, None), tw.var(x.ravel()))
    assert tw.var(x, [0, 3], keepdims=True).shape == (1, 6, 1, 1, 7)


@each_function
@each_float
def test_c_gives_the_same_bits(function, dtype, rng):
    x = rng.standard_normal((5, 70, 19)).astype(dtype)
    expected = function(x, 1, ddof=1.5) if function is tw.var else function(x, 1)
    y, extra = np.zeros_like(expected), [1.5] * (function is tw.var)
    assert call(f"tw_{function.__name__}_{SUFFIXES[dtype]}", x, y, *x.shape, *extra) == 0
    assert_same_bits(y, expected)


@each_function
def test_ordinary_arguments(function, rng):
    assert_same_bits(
        function([[1, 2, 4], [0, -1, 3]], 0), function(np.float64([[1, 2, 4], [0, -1, 3]]), 0)
    )
    for view in np.s_[:], np.s_[::-1], np.s_[:, ::-1]:
        x = rng.random((40, 50))
        expected = function(x, 0)
        out = x[view] if function is tw.cumsum else x[view][0]
        assert function(x, 0, out=out) is out
        assert_same_bits(out, expected)


def test_empty_arrays():
    for function, nothing in zip(REDUCTIONS, [np.nan, np.nan, 0, -np.inf], strict=True):
        for axes, shape in (1, (2, 40)), ((1, 2), (2,)), ((0, 1), (40,)), (None, ()), (0, (0, 40)):
            result = function(np.empty((2, 0, 40), np.float32), axes)
            assert_same_bits(result, np.full(shape, nothing, np.float32))
    assert tw.cumsum(np.empty((2**40, 0)), 0).shape == (2**40, 0)


def test_too_few_elements_for_ddof():
    assert_same_bits(tw.var([[1.0, 2.0], [3.0, 3.0]], 1, ddof=2), [np.inf, np.nan])


@pytest.mark.parametrize(
    ("refused", "error", "message"),
    [
        (lambda: tw.mean(X), TypeError, r"axis must be given unless x is a vector, got shape \(2,"),
        (lambda: tw.cumsum(X), TypeError, "axis must be given"),
        (lambda: tw.cumsum(X, None), TypeError, "axis must be an integer, got None"),
        (lambda: tw.var(X, (0, 1.0)), TypeError, "axis must be an integer, a tuple"),
        (lambda: tw.norm(X, (0, -3)), ValueError, "no axis twice"),
        (lambda: tw.logsumexp(X, ()), ValueError, "axis must not be empty"),
        (lambda: tw.mean(X, (0, 3)), ValueError, "axis must be from -3 to 2"),
        (lambda: tw.var(X, 0, ddof=np.nan), ValueError, "ddof must be finite"),
        (lambda: tw.var(X, 0, ddof="1"), TypeError, "ddof"),
        (lambda: tw.mean(2.0), ValueError, "x must have at least 1 dimension"),
        (lambda: tw.var(np.ma.masked_less(X, 1), 0), TypeError, "no masked element"),
        (lambda: tw.var(np.broadcast_to(np.int8(1), (2**31, 2**31)), None), MemoryError, None),
    ],
)
def test_refusals(refused, error, message):
    with pytest.raises(error, match=message):
        refused()


def test_show_plan_tells_of_each_pass(capsys):
    tw.show_plan(tw.mean, np.ones((30, 20, 10), np.float32), (0, 2))
    text = capsys.readouterr().out
    assert "600 rows of 10 in float32" in text
    assert "then 20 rows of 30 in float32" in text
