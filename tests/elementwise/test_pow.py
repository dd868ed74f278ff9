"""pow against mpmath and C's special values, in every layout."""

from functools import cache

import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from support import FLOATS, assert_same_bits, on_machine
from tools import oracle, samples

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@cache
def judged(dtype):
    x, y = samples.power_pairs(dtype, 4000 if dtype == np.float64 else 200_000)
    return x, y, oracle.exact_power(x, y)


@each_float
def test_error_is_within_one_ulp(target, dtype):
    x, y, exact = judged(dtype)
    errors = exact.errors(tw.pow(x, y))
    at = errors.argmax()
    assert errors[at] < (0.501 if dtype.itemsize == 2 else 1), (x[at], y[at])


@each_float
def test_special_values_are_those_of_c(target, dtype):
    sizes = [0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 2049, 6e4, np.inf, np.nan]
    values = np.array([*sizes, *np.negative(sizes)]).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), y.astype(np.float64)).astype(dtype)
    result = tw.pow(x, y)
    is_special = ~np.isfinite(expected) | np.isin(abs(expected), [0, 1])
    assert_same_bits(result[is_special], expected[is_special])
    assert (np.sign(result) == np.sign(expected))[~is_special].all()
    table = result.reshape(values.size, -1)
    for i, value in enumerate(values):  # one power for all, and one base for all
        assert_same_bits(tw.pow(values, value), table[i])
        assert_same_bits(tw.pow(float(value), values), table[:, i])


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_exact_powers(target, dtype):
    x = judged(dtype)[0]
    with np.errstate(all="ignore"):
        for power, expected in (1, x), (2, x * x), (-1, 1 / x), (0.5, np.sqrt(x + 0)):
            assert_same_bits(tw.pow(x, power), expected)
    assert tw.pow(np.array([10, 3, -3, 2], dtype), np.array([10, 15, 5, -140], dtype)).tolist() == [
        1e10, 3**15, -243, 2.0**-140,
    ]  # fmt: skip
    top = 2.0 ** (np.finfo(dtype).nmant + 1)  # the greatest odd number is one below
    assert tw.pow(-1.0, np.array([top - 1, top, top * 4], dtype)).tolist() == [-1, 1, 1]


@each_float
def test_no_layout_plan_or_language_changes_a_bit(target, dtype, guarded):
    x, y = (values[:3000] for values in judged(dtype)[:2])
    expected = tw.pow(x, y)
    for n in 1, 7, 17, 1031:
        base, power = guarded(x[:n]), guarded(y[:n])
        assert_same_bits(tw.pow(base, power, out=power), expected[:n])
    with on_machine(3, l1=2**11):
        assert_same_bits(tw.pow(x[::-3], y[::-3]), expected[::-3])
    for a, b in (x[:700, None], y[:9]), (x[:9, None], y[:700]), (x[:700], y[:9, None]):
        assert_same_bits(tw.pow(a, b), tw.pow(*map(np.copy, np.broadcast_arrays(a, b))))
    result = np.zeros_like(x)
    assert call(f"tw_pow_{SUFFIXES[dtype]}", x, y, result, x.size) == 0
    assert_same_bits(result, expected)


def test_promotion_is_numpys():
    halves = np.float16([3, 1000])
    assert_same_bits(tw.pow(halves, 0.7), tw.pow(halves, np.float16(0.7)))
    assert_same_bits(tw.pow(halves, np.float32(2)), np.float32([9, 1e6]))
    assert_same_bits(tw.pow([2, 10], [-1, 20]), [0.5, 1e20])
    assert_same_bits(tw.pow(2, 3), np.float64(8))
    assert tw.pow(np.empty((0, 3)), [1, 2, 3]).shape == (0, 3)


def test_containers():
    pandas = pytest.importorskip("pandas")
    x = pandas.Series([2.0, 3.0], [*"ab"])
    assert tw.pow(x, x[::-1]).to_dict() == {"a": 4, "b": 27}
    assert tw.pow(pandas.Series([10]), pandas.Series([30])).tolist() == [1e30]
    frame = pandas.DataFrame(np.linspace(0.1, 9, 3000).reshape(-1, 3))
    for a, b in (frame, 1.7), (1.7, frame), (frame, frame), (frame[0], frame[1]):
        plain = (x if isinstance(x, float) else x.to_numpy() for x in (a, b))
        assert_same_bits(tw.pow(a, b).to_numpy(), tw.pow(*plain))
    assert tw.pow(2, np.ma.masked_less([1.0, 3.0], 2)).tolist() == [None, 8]


def test_refusals():
    with pytest.raises(ValueError, match=r"x and y must broadcast, got shapes \(2,\), \(3,\)"):
        tw.pow([1, 2], [1, 2, 3])
    with pytest.raises(TypeError, match="y must hold"):
        tw.pow(2.0, [1j])
