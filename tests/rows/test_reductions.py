"""Reductions over several axes, and means and norms at the ends of a dtype's range."""

from itertools import combinations, permutations

import numpy as np
import pytest

import tilewise as tw
from rows import oracle
from support import FLOATS, assert_same_bits, on_machine, require_wider_than

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def reduce(function, x, axes):
    return np.asarray(getattr(tw, function)(x, axes))


def one_axis_at_a_time(function, x, axes):
    values = x.astype(oracle.work_dtype(x.dtype))
    for axis in sorted(axes, reverse=True):
        rows = np.moveaxis(values, axis, -1)
        sums = oracle.ordered_sum(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape[:-1])
        values = sums / rows.shape[-1] if function == "mean" else sums
    return np.asarray(values).astype(x.dtype)


def in_every_order(x, guarded):
    for order in permutations(range(x.ndim)):
        yield guarded(x.transpose(order).copy()).transpose(np.argsort(order))
    yield np.stack([x, x], -1)[..., 0]
    yield np.concatenate([x, x], -1)[..., : x.shape[-1]]
    yield np.flip(np.flip(x).copy())


@each_float
@pytest.mark.parametrize(
    "shape", [(1100, 2, 2), (2, 2100, 3), (37, 19, 5), (9, 1, 70), (40, 33, 18)]
)
def test_every_set_of_axes_in_every_layout(target, dtype, shape, guarded, rng):
    x = rng.standard_normal(shape).astype(dtype)
    views = [*in_every_order(x, guarded)]
    for axes in (axes for count in (1, 2, 3) for axes in combinations(range(3), count)):
        for function in ("sum", "mean"):
            expected = one_axis_at_a_time(function, x, axes)
            for view in views:
                assert_same_bits(reduce(function, view, axes), expected)
        norms = reduce("norm", x, axes)
        exact = np.sqrt((oracle.wide(x) ** 2).sum(axes))
        np.testing.assert_allclose(oracle.wide(norms), exact, 20 * oracle.roundoff(dtype))
        for view in views:
            assert_same_bits(reduce("norm", view, axes), norms)


def test_empty_and_repeated_axes():
    assert_same_bits(reduce("sum", np.ones((300, 0, 2)), (0, 1, 2)), np.zeros(()))
    assert_same_bits(reduce("norm", np.ones((0, 3, 5, 6)), (0, 2, 3)), np.zeros(3))
    assert reduce("mean", np.ones((0, 300, 2)), (1, 2)).shape == (0,)
    with pytest.raises(ValueError, match="no axis twice"):
        reduce("sum", np.ones((2, 2)), (1, -1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row", [(2,), (6,), (100,), (5000,), (1100, 2), (300, 2, 2), (7, 9)])
def test_means_and_norms_over_the_whole_range(target, dtype, row, rng):
    require_wider_than(dtype)
    limits = np.finfo(dtype)
    sizes = np.ldexp(1.0, np.linspace(limits.minexp, limits.maxexp - 1, 40).astype(int))
    x = (rng.uniform(1, 1.9, (40, *row)).T * sizes).T.astype(dtype)
    x[5] = 0
    axes, wide = tuple(range(1, x.ndim)), oracle.wide(x)
    for function, exact in [("mean", wide.mean(axes)), ("norm", np.sqrt((wide**2).sum(axes)))]:
        result = reduce(function, x, axes)
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(result, exact.astype(dtype), 20 * limits.eps)
        assert_same_bits(reduce(function, np.asfortranarray(x), axes), result)
        assert_same_bits(np.stack([reduce(function, own[None], axes)[0] for own in x]), result)


@pytest.mark.parametrize(("function", "value"), [("mean", 2e38), ("norm", 1e30), ("norm", 1e-30)])
def test_a_row_that_threads_share_is_rescaled(function, value):
    x = np.full(2**20, value, np.float32)
    with on_machine(3, 2**15, 2**19, 2**24):
        result = reduce(function, x, [0])
    np.testing.assert_allclose(result, value if function == "mean" else 2**10 * value, 1e-6)


def test_rescaling_keeps_what_is_not_finite():
    x = np.float32([[np.inf, 1], [np.nan, 1e-30], [np.inf, -np.inf]])
    np.testing.assert_array_equal(reduce("mean", x, [1]), [np.inf, np.nan, np.nan])
    np.testing.assert_array_equal(reduce("norm", x, [1]), [np.inf, np.nan, np.inf])
