"""`group_norm`: its error, its bits and its arguments."""

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from rows import oracle
from support import FLOATS, FMA_TARGETS, assert_same_bits, on_machine, using_target

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
SHAPES = [
    ((2, 6, 5, 7), 3),
    ((3, 70, 3, 3), 70),
    ((1, 4, 1300), 1),
    ((2, 300, 2), 5),
    ((2, 96, 20, 30), 16),
    ((5, 20), 4),
    ((2, 3, 2, 3, 4), 3),
]


def standardised(x, groups, eps):
    """The exact result before the weight and the bias, and the manual's bound on its error."""
    y = oracle.standardised(x.reshape(len(x), groups, -1), eps)
    length = y.shape[-1]
    depth = min(-(-length // 32), 32) + 4 + np.ceil(np.log2(-(-length // 1024)))
    return y.reshape(x.shape), (depth + 8) * (abs(y.reshape(x.shape)) + 1)


def operands(rng, shape, dtype):
    return [rng.standard_normal(size).astype(dtype) for size in (shape, shape[1], shape[1])]


@every_float
def test_the_error_is_within_its_bound(dtype, target, rng):
    for shape, groups in SHAPES:
        x, weight, bias = operands(rng, shape, dtype)
        y, bound = standardised(x, groups, 0.01)
        oracle.assert_within(tw.group_norm(x, groups, eps=0.01), y, bound)
        w, b = (oracle.wide(v).reshape(-1, *[1] * (x.ndim - 2)) for v in (weight, bias))
        result = tw.group_norm(x, groups, weight, bias, 0.01)
        oracle.assert_within(result, y * w + b, (bound + abs(y) + 1) * abs(w) + 2 * abs(b))


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_a_large_mean_and_the_ends_of_the_range(dtype, target, rng):
    info, x = ml_dtypes.finfo(dtype), rng.standard_normal((2, 4, 150)).astype(dtype)
    shifted = x + dtype.type(1e4)
    oracle.assert_within(tw.group_norm(shifted, 2, eps=0), *standardised(shifted, 2, 0))
    for power in (info.maxexp - 3, info.minexp + 30):
        scaled = x.copy()
        scaled[1, :2] = np.ldexp(x[1, :2], power)
        oracle.assert_within(tw.group_norm(scaled, 2, eps=0), *standardised(x, 2, 0))
    for constant in (0, 0.1, info.max):
        assert not tw.group_norm(np.full_like(x, constant), 2).any()


def test_nan_and_infinity_spoil_only_their_group(target, rng):
    x = rng.standard_normal((2, 4, 9), np.float32)
    expected = tw.group_norm(x, 2)
    x[0, 1, 3], x[1, 2, 8] = np.nan, np.inf
    expected[0, :2] = expected[1, 2:] = np.nan
    assert_same_bits(tw.group_norm(x, 2), expected)


@every_float
@pytest.mark.parametrize(("shape", "groups"), SHAPES)
def test_the_same_bits_however_it_is_run(dtype, shape, groups, rng):
    x, *parameters = operands(rng, shape, dtype)
    expected = tw.group_norm(x, groups, *parameters)
    assert_same_bits(tw.group_norm(x[-1:], groups, *parameters), expected[-1:])
    spaced = np.repeat(x, 2, -1)[..., ::2]
    for laid_out in np.asfortranarray(x), spaced, x[..., ::-1].copy()[..., ::-1]:
        assert_same_bits(tw.group_norm(laid_out, groups, *parameters), expected)
    last = np.moveaxis(x, 1, -1).copy()
    with on_machine(3, l1=1024):
        assert_same_bits(tw.group_norm(x, groups, *parameters), expected)
        assert tw.group_norm(last, groups, *parameters, layout="NHWC", out=last) is last
    assert_same_bits(np.moveaxis(last, -1, 1), expected)
    for name in FMA_TARGETS if tw.target() in FMA_TARGETS else ():
        with using_target(name):
            assert_same_bits(tw.group_norm(x, groups, *parameters), expected)


@every_float
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_nothing_beyond_the_arrays_is_touched(dtype, layout, target, guarded, rng):
    x, weight, bias = operands(rng, (2, 21, 21), dtype)
    out = guarded(np.zeros_like(x))
    tw.group_norm(guarded(x), 3, guarded(weight), guarded(bias), layout=layout, out=out)
    assert_same_bits(out, tw.group_norm(x, 3, weight, bias, layout=layout))


@every_float
def test_c_gives_the_same_bits(dtype, rng):
    x, weight, bias = operands(rng, (2, 6, 6), dtype)
    for number, layout in enumerate(["NCHW", "NHWC"]):
        y, name = x.copy(), f"tw_group_norm_{SUFFIXES[dtype]}"
        assert call(name, y, weight, bias, y, *x.shape, 3, 0.01, number) == 0
        assert_same_bits(y, tw.group_norm(x, 3, weight, bias, 0.01, layout=layout))


def test_ordinary_input(rng):
    x = rng.integers(-9, 9, (2, 4, 3))
    expected = tw.group_norm(x.astype(np.float64), 2, np.arange(4.0))
    for given in x, x.tolist(), x.astype(">f8"):
        assert_same_bits(tw.group_norm(given, np.int8(2), [0, 1, 2, 3]), expected)
    for shape in (0, 4, 3), (2, 4, 0), (2, 0, 3):
        assert tw.group_norm(np.ones(shape), 2).shape == shape


def test_labelled_weights_meet_their_channels(rng):
    pandas = pytest.importorskip("pandas")
    x = pandas.DataFrame(rng.standard_normal((3, 2)), columns=["a", "b"])
    weight = pandas.Series({"b": 2.0, "a": 3.0})
    assert_same_bits(tw.group_norm(x, 1, weight), tw.group_norm(x.to_numpy(), 1, [3, 2]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.ones(4)}, ValueError, "x must have at least 2 dimensions"),
        ({"x": np.ones((2, 4), complex)}, TypeError, "x must hold"),
        ({"x": np.broadcast_to(1.0, (2**30, 4, 2**20))}, ValueError, r"at most 2\*\*44"),
        ({"groups": 3}, ValueError, "groups must divide the 4 channels"),
        ({"groups": 0}, ValueError, "groups must be"),
        ({"groups": 2.0}, TypeError, "groups must be an integer"),
        ({"weight": np.ones(3)}, ValueError, r"weight must have shape \(4,\)"),
        ({"bias": np.ones((4, 1))}, ValueError, r"bias must have shape \(4,\)"),
        ({"eps": -1}, ValueError, "eps must be finite"),
        ({"layout": "CHW"}, ValueError, "layout must be"),
        ({"out": np.ones((2, 4))}, ValueError, "out must have shape"),
    ],
)
def test_a_bad_argument_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        tw.group_norm(**{"x": np.ones((2, 4, 3)), "groups": 2} | changes)
