"""acosh, ndtri and ndtr against exact values. `make accuracy` tries far more inputs."""

from functools import cache

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target
from tools import oracle, samples

INF, NAN = np.inf, np.nan
WIDEST_VECTOR = 16
each_function = pytest.mark.parametrize("function", oracle.BOUNDS)
each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_wide_dtype = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)


@cache
def inputs(function, dtype):
    if dtype.itemsize == 2:
        return samples.every_16_bit(dtype)
    reach, count = (64, 400_000) if dtype == np.float32 else (1, 4000)
    any_bits = np.frombuffer(np.random.default_rng(0).bytes(count // 4 * dtype.itemsize), dtype)
    edges = samples.near_branch_points(function, dtype, reach)
    return np.concatenate([edges, samples.scattered(function, dtype, count), any_bits])


@cache
def exact_values(function, dtype):
    return oracle.exact(function, inputs(function, dtype))


def assert_within_bound(function, x, exact):
    y = getattr(tw, function)(x)
    errors = exact.errors(y)
    at = errors.argmax()
    # The margin exceeds the oracle's own error, so in 16 bits this proves correct rounding.
    bound = oracle.BOUNDS[function][x.dtype.name] - 1e-8
    assert errors[at] < bound, f"{function}({x[at]!r}) = {y[at]!r}, not {exact.near[at]!r}"


def assert_in_every_position(function, dtype, value, expected):
    """In each lane of a whole vector and of a ragged last one, with neighbours left unharmed."""
    call = getattr(tw, function)
    ordinary = np.full(2 * WIDEST_VECTOR - 1, 1.5 if function == "acosh" else 0.25, dtype)
    for position in range(ordinary.size):
        x, y = ordinary.copy(), call(ordinary)
        x[position], y[position] = value, expected
        assert_same_bits(call(x), y)


@each_function
@each_dtype
def test_error_is_within_the_bound(target, function, dtype):
    assert_within_bound(function, inputs(function, dtype), exact_values(function, dtype))


def test_public_tables(target, reference_data):
    for _, function, x, exact in samples.public_tables(reference_data):
        assert_within_bound(function, x, exact)


SPECIAL_VALUES = {
    "acosh": [(1, 0.0), (INF, INF), *((x, NAN) for x in (0.99, 0.0, -0.0, -1, -2, -6e4, -INF))],
    "ndtri": [(0.0, -INF), (-0.0, -INF), (0.5, 0.0), (1, INF)]
    + [(p, NAN) for p in (-1, -1e-7, 1.01, 2, INF, -INF)],
    "ndtr": [(0.0, 0.5), (-0.0, 0.5), (INF, 1), (-INF, 0.0), (6e4, 1), (-6e4, 0.0), (-39, 0.0)],
}


@each_function
@each_dtype
def test_special_values(target, function, dtype):
    for value, expected in [*SPECIAL_VALUES[function], (NAN, NAN), (-NAN, NAN)]:
        assert_in_every_position(function, dtype, value, expected)


@pytest.mark.parametrize(
    ("function", "dtype", "value", "expected"),
    [
        ("acosh", "float64", 1e200, 461.21016577936908),
        ("acosh", "float64", np.finfo(np.float64).max, 710.47586007394394),
        ("acosh", "float32", 1e30, 69.7707),
        ("acosh", "float32", -910685.8125, NAN),
        ("acosh", "float64", -910685.8125, NAN),
        ("ndtri", "float32", 1e-8, -5.6120012),
        # Rounding to float32 first gives the other neighbour.
        ("acosh", "float16", 1.22265625, 0.65576171875),
        ("ndtr", "float16", -0.56005859, 0.287841796875),
    ],
)
def test_values_that_others_got_wrong(target, function, dtype, value, expected):
    assert_in_every_position(function, dtype, value, expected)


@each_function
@each_wide_dtype
def test_a_result_ignores_its_neighbours(target, function, dtype, rng):
    x = inputs(function, dtype)
    order = rng.permutation(x.size)
    call = getattr(tw, function)
    assert_same_bits(call(x[order]), call(x)[order])


@pytest.mark.skipif(len(FMA_TARGETS) < 2, reason="this CPU has fewer than two FMA targets")
@each_function
@each_wide_dtype
def test_fma_targets_agree(function, dtype):
    x, call = inputs(function, dtype), getattr(tw, function)
    with using_target(FMA_TARGETS[0]):
        expected = call(x)
    for name in FMA_TARGETS[1:]:
        with using_target(name):
            assert_same_bits(call(x), expected)
