"""The functions against exact values. `make accuracy` tries far more inputs."""

from functools import cache

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target
from tilewise._function_table import FUNCTIONS
from tools import oracle, samples

INF, NAN = np.inf, np.nan
WIDEST_VECTOR = 16
UNARY = [function.name for function in FUNCTIONS if function.arity == 1 and function.is_public]
each_function = pytest.mark.parametrize("function", UNARY)
each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_wide_dtype = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)


@cache
def inputs(function, dtype):
    if dtype.itemsize == 2:
        return samples.every_16_bit(dtype)
    reach, count = (32, 100_000) if dtype == np.float32 else (1, 1200)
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
    ordinary = np.full(
        2 * WIDEST_VECTOR - 1, {"acosh": 1.5, "ndtri_exp": -1}.get(function, 0.25), dtype
    )
    x, y = (np.tile(row, (row.size, 1)) for row in (ordinary, call(ordinary)))
    np.fill_diagonal(x, value)
    np.fill_diagonal(y, expected)
    assert_same_bits([call(row) for row in x], y)


@each_function
@each_dtype
def test_error_is_within_the_bound(target, function, dtype):
    assert_within_bound(function, inputs(function, dtype), exact_values(function, dtype))


def test_public_tables(target, reference_data):
    for _, function, x, exact in samples.public_tables(reference_data):
        assert_within_bound(function, x, exact)


def odd(*pairs):
    return [(sign * x, sign * y) for x, y in [(0.0, 0.0), *pairs] for sign in (1, -1)]


def undefined(*values):
    return [(x, NAN) for x in values]


ACTIVATION = [*odd(), (INF, INF), (6e4, 6e4), (-6e4, -0.0), (-INF, -0.0)]
SPECIAL_VALUES = {
    "acosh": [(1, 0.0), (INF, INF), *((x, NAN) for x in (0.99, 0.0, -0.0, -1, -2, -6e4, -INF))],
    "ndtri": [(0.0, -INF), (-0.0, -INF), (0.5, 0.0), (1, INF)]
    + [(p, NAN) for p in (-1, -1e-7, 1.01, 2, INF, -INF)],
    "ndtr": [(0.0, 0.5), (-0.0, 0.5), (INF, 1), (-INF, 0.0), (6e4, 1), (-6e4, 0.0), (-39, 0.0)],
    "exp": [(0.0, 1), (-0.0, 1), (INF, INF), (710, INF), (-746, 0.0), (-6e4, 0.0), (-INF, 0.0)],
    "expm1": [*odd(), (INF, INF), (710, INF), (-40, -1), (-INF, -1)],
    "log": [(1, 0.0), (0.0, -INF), (-0.0, -INF), (INF, INF), *undefined(-1e-7, -1, -INF)],
    "log2": [(1, 0.0), (0.0, -INF), (2.0**-24, -24), (8, 3), (INF, INF), *undefined(-1, -INF)],
    "log1p": [*odd(), (-1, -INF), (INF, INF), *undefined(-1.01, -6e4, -INF)],
    "tanh": odd((20, 1), (6e4, 1), (INF, 1)),
    "asinh": odd((INF, INF)),
    "atanh": odd((1, INF), *undefined(1.01, 3, 6e4, INF)),
    "sin": odd((INF, NAN)),
    "cos": [(0.0, 1), (-0.0, 1), *undefined(INF, -INF)],
    "sigmoid": [(0.0, 0.5), (-0.0, 0.5), (40, 1), (INF, 1), (-746, 0.0), (-INF, 0.0)],
    "gelu": ACTIVATION,
    "gelu_tanh": ACTIVATION,
    "silu": ACTIVATION,
    "softplus": [(40, 40), (6e4, 6e4), (INF, INF), (-746, 0.0), (-6e4, 0.0), (-INF, 0.0)],
    "erf": odd((6, 1), (6e4, 1), (INF, 1)),
    "erfc": [(0.0, 1), (-0.0, 1), (28, 0.0), (INF, 0.0), (-6, 2), (-INF, 2)],
    "erfinv": odd((1, INF), *undefined(1.01, 3, 6e4, INF)),
    "erfcinv": [(0.0, INF), (-0.0, INF), (1, 0.0), (2, -INF), *undefined(-1e-7, 2.02, INF, -INF)],
    "log_ndtr": [(39, -0.0), (INF, -0.0), (-INF, -INF)],
    "ndtri_exp": [(0.0, INF), (-0.0, INF), (-INF, -INF), *undefined(1e-7, 0.5, 1, 6e4, INF)],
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
        # Even in float64 these round to a tie between two bfloat16.
        ("gelu", "bfloat16", 2.0**-133, 2.0**-133),
        ("silu", "bfloat16", -3 * 2.0**-133, -(2.0**-133)),
        ("log_ndtr", "bfloat16", -17 * 2.0**40, -145 * 2.0**80),
    ],
)
def test_values_that_others_got_wrong(target, function, dtype, value, expected):
    assert_in_every_position(function, dtype, value, expected)


@pytest.mark.parametrize("function", samples.SYMMETRIC)
@each_wide_dtype
def test_symmetry(target, function, dtype):
    x, call = inputs(function, dtype), getattr(tw, function)
    assert_same_bits(call(-x), call(x) if function == "cos" else -call(x))


@pytest.mark.parametrize("function", ["tanh", "erf", "sin", "cos", "sigmoid"])
@each_wide_dtype
def test_no_result_passes_one(target, function, dtype):
    peaks = np.pi / 2 * np.arange(-4, 5)[:, None] + np.linspace(-1e-3, 1e-3, 2001) ** 3 * 1e6
    x = np.concatenate([np.linspace(3, 40, 100_000), peaks.ravel()]).astype(dtype)
    assert abs(getattr(tw, function)(x)).max() == 1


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
