"""Nothing but a row's own values decides the bits of its result."""

import numpy as np
import pytest

import tilewise as tw
from rows.oracle import layouts
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target

ALONG_ANY_AXIS = [tw.sum, tw.softmax, tw.log_softmax]

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_function = pytest.mark.parametrize("function", [*ALONG_ANY_AXIS, tw.layer_norm, tw.rms_norm])


@each_float
@each_function
def test_layout(target, function, dtype, rng):
    for shape in [(3, 21, 37), (2, 70, 3), (35, 27), (17, 1100), (1, 5, 1), (2050,)]:
        x = rng.standard_normal(shape).astype(dtype)
        expected = np.asarray(function(x))
        for view in layouts(x):
            assert_same_bits(function(view), expected)
        for out in layouts(np.zeros_like(expected)) if expected.ndim else ():
            if out.dtype == dtype:
                assert function(x, out=out) is out
                assert_same_bits(out, expected)


@each_float
@pytest.mark.parametrize("function", ALONG_ANY_AXIS)
def test_axis(function, dtype, rng):
    x = rng.standard_normal((3, 20, 2, 45)).astype(dtype)
    expected = function(x)
    for axis in range(-4, 4):
        result = function(np.moveaxis(x, -1, axis).copy(), axis)
        assert_same_bits(result if function is tw.sum else np.moveaxis(result, axis, -1), expected)


@each_float
@each_function
def test_threads_targets_and_batch(function, dtype, rng):
    x = rng.standard_normal((301, 1500)).astype(dtype)
    with tw.num_threads(1):
        expected = function(x)
    assert_same_bits(function(x[77]), expected[77])
    for name in FMA_TARGETS:
        for threads in (2, 5):
            with using_target(name), tw.num_threads(threads):
                assert_same_bits(function(x), expected)


@each_float
@pytest.mark.parametrize("function", ALONG_ANY_AXIS)
def test_padding(target, function, dtype, rng):
    """After any row, and before one that stays within a block."""
    for length, before, after in [(5, 0, 1), (37, 0, 5000), (1030, 0, 1100), (300, 77, 9)]:
        x = rng.standard_normal((3, length)).astype(dtype)
        padded = np.full((3, before + length + after), 0 if function is tw.sum else -np.inf, dtype)
        padded[:, before : before + length] = x
        result = function(padded)
        own = result if function is tw.sum else result[:, before : before + length]
        assert_same_bits(own, function(x))


def test_padding_keeps_the_sign_of_zero():
    assert_same_bits(tw.sum([-0.0]), tw.sum([-0.0, 0.0]))


@each_float
def test_nothing_is_touched_beyond_an_array(target, dtype, guarded, rng):
    for shape in [(1, 1), (3, 5), (17, 33), (33, 16), (2, 1030)]:
        x, weight = (rng.standard_normal(size).astype(dtype) for size in (shape, shape[1]))
        calls = [(function, [], {"axis": axis}) for function in ALONG_ANY_AXIS for axis in (0, 1)]
        calls += [(tw.layer_norm, [weight, weight], {}), (tw.rms_norm, [weight], {})]
        for function, parameters, options in calls:
            expected = function(x, *parameters, **options)
            out = guarded(np.zeros_like(expected))
            function(guarded(x), *map(guarded, parameters), **options, out=out)
            assert_same_bits(out, expected)


@each_float
@pytest.mark.parametrize("function", ["sum", "norm"])
def test_short_and_narrow_reductions(target, function, dtype, guarded, rng):
    """Each has a kernel of its own, and must give what a row does alone."""
    short = [(rows, length) for rows in (16, 19, 20, 53) for length in (1, 2, 3, 4, 5, 8, 15, 16)]
    narrow = [(2, 32), (3, 1030), (3, 1025), (5, 127), (17, 161), (64, 2100), (65, 130)]
    for shape in short + narrow:
        x = rng.standard_normal(shape).astype(dtype)
        x[1] = -0.0
        expected, actual = np.empty((2, len(x)), dtype)
        for i, row in enumerate(x):
            getattr(tw, function)(np.pad(row, (0, 40)), 0, keepdims=True, out=expected[i : i + 1])
        for view in (guarded(x), guarded(x.T.copy()).T, np.tile(x, 2)[:, : shape[1]]):
            getattr(tw, function)(view, 1, out=actual)
            assert_same_bits(actual, expected)


@each_float
@pytest.mark.parametrize("function", [tw.softmax, tw.log_softmax])
@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 8, 15, 16])
def test_softmax_of_many_short_rows(target, function, dtype, length, guarded, rng):
    x = rng.standard_normal((48, length)).astype(dtype)
    x[:4, 0], x[4] = [-0.0, np.inf, -np.inf, np.nan], -np.inf
    expected = np.array([function(row) for row in x])
    in_place = guarded(x)
    for actual in (function(guarded(x)), function(in_place, out=in_place)):
        np.testing.assert_array_equal(actual.astype(float), expected.astype(float))
        assert_same_bits(actual[5:], expected[5:])


@pytest.mark.parametrize("name", ["sum", "softmax", "log_softmax", "layer_norm", "rms_norm"])
def test_a_dtype_keeps_its_metadata_in_any_layout(name):
    x = np.ones((3, 4), np.dtype(np.float32, metadata={"unit": "m"}))
    for given in (x, x[:, ::2]):
        assert getattr(tw, name)(given).dtype.metadata == {"unit": "m"}
