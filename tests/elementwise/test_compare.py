"""compare against NumPy and exact fractions, and complex operands against NumPy."""

import itertools
import math
import pickle
import tracemalloc
from dataclasses import asdict
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewise as tw
from support import FLOATS

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_complex = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def first_largest(name, values, counted):
    """The largest of the counted values, and its first index in C order."""
    if not counted.any():
        return {name: 0, f"{name}_index": None}
    place = np.flatnonzero(counted)[np.argmax(values[counted])]
    index = tuple(map(int, np.unravel_index(place, values.shape)))
    return {name: float(values[index]), f"{name}_index": index}


def number_of(x):
    """Floats of one dtype, numbered in order."""
    size = (x.view(f"u{x.itemsize}") << 1 >> 1).astype(object)
    return np.where(x.view(f"i{x.itemsize}") < 0, -size, size)


@np.errstate(all="ignore")
def by_definition(a, b, rtol=1e-5, atol=1e-8, equal_nan=False):
    """For two arrays of one float or complex dtype."""
    a, b, *_ = map(np.array, np.broadcast_arrays(a, b, rtol, atol))
    parts = [(a.real, b.real), (a.imag, b.imag)] if a.dtype.kind == "c" else [(a, b)]
    steps = np.max([abs(number_of(x) - number_of(y)) for x, y in parts], axis=0)
    if a.itemsize == 2:
        a, b = a.astype(np.float32), b.astype(np.float32)
    rtol, atol = (np.asarray(x, a.real.dtype) for x in (rtol, atol))
    far = ~np.isclose(a, b, rtol, atol, equal_nan)
    finite, has_nan = np.isfinite(a) & np.isfinite(b), np.isnan(a) | np.isnan(b)
    return {
        "size": a.size,
        "mismatches": far.sum(),
        "nan_mismatches": (far & has_nan).sum(),
        "inf_mismatches": (far & ~has_nan & ~finite).sum(),
        "first_mismatch": first_largest("x", far, far)["x_index"],
        **first_largest("max_abs", abs(a - b), finite),
        **first_largest("max_rel", np.where(a == b, 0, abs(a - b) / abs(b)), finite),
        **first_largest("max_ulp", steps, finite),
    }


def check(a, b, *options):
    found, expected = asdict(tw.compare(a, b, *options)), by_definition(a, b, *options)
    for name in ("max_abs", "max_rel") if np.iscomplexobj(a) else ():  # a modulus is not exact
        error = 4 * float(np.finfo(a.dtype).eps)
        assert found.pop(name) == pytest.approx(expected.pop(name), error, 0)
    assert found == expected


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, 1 + info.eps, info.max, np.inf])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


@each_float
def test_every_pair_of_special_values(target, dtype):
    values = special_values(dtype)
    for a, b in itertools.product(values, repeat=2):
        check(np.full(32, a), np.full(32, b))
    a, b = np.meshgrid(values, values)
    for options in itertools.product([0.0, 2.0, -1.0, np.inf, np.nan], [0.0, -1.0, np.inf], [0, 1]):
        check(a, b, *options)
        check(a[:6, :6], b[:6, :6], *options)


@each_float
@pytest.mark.parametrize("n", [0, 1, 15, 64, 513, 3000])
def test_random_values(target, dtype, n, rng, guarded):
    b = rng.standard_normal(n)
    a, b = (guarded(x.astype(dtype)) for x in (b * rng.normal(1, 0.01, n), b))
    check(a, b, 0.01)
    check(a, b[::-1], 0.5, rng.random(n))
    check(a, dtype.type(0.5), 0.5)
    check(dtype.type(0), b, 0, 1.0)
    a[rng.random(n) < 0.002], b[rng.random(n) < 0.002] = np.nan, np.inf
    check(a, b, 0.01)


@each_float
def test_a_difference_is_found_in_every_lane_and_in_the_tail(target, dtype):
    ones = np.ones(600, dtype)
    for place, a in enumerate(np.eye(600).astype(dtype) + ones):
        found = tw.compare(a, ones)
        assert found.first_mismatch == found.max_abs_index == (place,)
        assert found.max_rel_index == found.max_ulp_index == (place,)
        assert (found.mismatches, found.max_abs, found.max_rel) == (1, 1, 1)


LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "rolled": lambda x: np.moveaxis(np.moveaxis(x, 0, 2).copy(), 2, 0),
    "reversed": lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("shape", [(3, 50, 700), (700, 3, 50), (290, 1, 300)], ids=str)
@pytest.mark.parametrize("share", [0, 0.0001, 0.3])
def test_a_tie_goes_to_the_first_in_c_order(shape, share, rng):
    b = np.ones(shape, np.float32)
    a = b + (rng.random(shape) < share)
    a[0] = 1
    a[0, 0, :5] = b[0, 0, :5] = np.nan
    expected = by_definition(a, b, equal_nan=True)
    for left, right in itertools.product(LAYOUTS.values(), repeat=2):
        assert asdict(tw.compare(left(a), right(b), equal_nan=True)) == expected


@pytest.mark.parametrize("layout", ["C", "Fortran"])
def test_threads_change_nothing(layout, rng):
    b = LAYOUTS[layout](rng.integers(1, 4, (1500, 1, 1400)).astype(np.float32))
    a = b.copy(order="K")
    a[tuple(rng.integers(0, b.shape, (40, 3)).T)] += 1
    results = []
    for threads in (1, 2, 3, 7):
        with tw.num_threads(threads):
            results.append(tw.compare(a, b))
    assert results == [results[0]] * 4
    assert results[0].first_mismatch == results[0].max_abs_index == tuple(np.argwhere(a != b)[0])
    assert results[0].max_rel_index == tuple(np.argwhere(a == 2 * b)[0])
    assert results[0].mismatches == (a != b).sum()


def exact_place(value, narrow):
    """How many of the narrow float's steps lie between 0 and a value, with the last one's part."""
    info = ml_dtypes.finfo(narrow)
    exponent = max(math.frexp(value)[1] - 1, info.minexp) if value else info.minexp
    steps = Fraction(abs(value)) / Fraction(2) ** (exponent - info.nmant)
    return (steps + (exponent - info.minexp) * 2**info.nmant) * (1 if value > 0 else -1)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    list(itertools.combinations([ml_dtypes.bfloat16, np.float16, np.float32, np.float64], 2)),
)
@np.errstate(all="ignore")
def test_ulps_are_the_narrower_floats(target, narrow, wide, rng):
    info = ml_dtypes.finfo(narrow)
    resolution = 2.0 ** (info.nmant - (52 if wide is np.float64 else 23))
    scales = [float(info.smallest_subnormal) * 4, float(info.tiny), 1, 1000]
    for scale, factor in itertools.product(scales, [1, 1.01, 2.5, -1]):
        for value in rng.normal(0, scale, 5):
            a, b = narrow(value), wide(value * factor)
            exact = abs(exact_place(float(a), narrow) - exact_place(float(b), narrow))
            for pair in ((a, b), (np.full(32, b), np.full(32, a))):
                assert tw.compare(*pair).max_ulp == pytest.approx(float(exact), 1e-15, resolution)


def test_integers_are_subtracted_exactly(target):
    t = 1_760_000_000_000_000_000
    a, b = np.array([t, t + 127, 5, t] * 9), np.array([t, t + 129, 4, t + 100] * 9, np.uint64)
    found = tw.compare(a, b, 0, 1)
    assert (found.mismatches, found.first_mismatch) == (18, (1,))
    assert (
        (found.max_abs, found.max_abs_index) == (found.max_ulp, found.max_ulp_index) == (100, (3,))
    )
    assert (found.max_rel, found.max_rel_index) == (0.25, (2,))
    assert tw.compare(a[:1], t + 1, 0, 0).max_abs == tw.compare(t, t + 1, 0, 0).max_abs == 1
    assert not tw.isclose(a[:1], t + 1, 0, 0)
    assert tw.compare(np.int8([-128]), np.int8([127])).max_ulp == 255
    assert tw.compare([True, False], [True, True]).first_mismatch == (1,)


def test_scalars_empty_arrays_and_no_finite_pair():
    found = tw.compare(1.0, 2)
    assert (found.size, found.first_mismatch, found.max_abs_index) == (1, (), ())
    assert tw.compare(np.float16([0.1]), 0.1, 0, 0).max_ulp == 0
    check(np.ones((0, 3)), np.ones(3))
    check(np.full(5000, np.nan), np.ones(5000))
    check(np.ones((4, 1)), np.arange(3.0))
    with pytest.raises(ValueError, match="actual, expected, rtol and atol must broadcast"):
        tw.compare([1, 2], [1, 2, 3])
    with pytest.raises(TypeError, match="expected must hold"):
        tw.compare([1], ["1"])


def test_the_report():
    found = tw.compare([[1.0, 2.5, np.nan], [np.inf, 8, 0]], [[1.0, 2, 3], [4, 9, 0]])
    assert not found
    assert pickle.loads(pickle.dumps(found)) == found
    assert str(found).splitlines() == [
        "4 of 6 elements mismatch (66.7%), the first at (0, 1)",
        "  with NaN: 1; infinite: 1",
        "  largest absolute difference: 1 at (1, 1)",
        "  largest relative difference: 0.25 at (0, 1)",
        "  largest difference in ULPs:  1.1259e+15 at (0, 1)",
    ]
    assert tw.compare([], [])
    assert str(tw.compare([], [])) == "0 of 0 elements mismatch"


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_no_temporary(dtype):
    a = np.ones((1000, 1000), dtype)
    tracemalloc.start()
    tw.compare(a, a.T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000


def test_flushing_subnormals_changes_nothing(torch):
    tiny = np.full(40, 1e-40, np.float32)
    torch.set_flush_denormal(True)
    try:
        found = tw.compare(tiny, 0, 0, 0)
    finally:
        torch.set_flush_denormal(False)
    assert asdict(found) == by_definition(tiny, np.float32(0), 0, 0)


@each_complex
@np.errstate(all="ignore")
def test_complex_special_values(target, dtype):
    parts = np.array([0, 1e-40, -1, 3e37, np.inf, -np.inf, np.nan])
    values = np.stack(np.meshgrid(parts, parts), -1).astype(dtype(0).real.dtype).view(dtype).ravel()
    a, b = np.meshgrid(values, values)
    for options in itertools.product([0.0, 0.9, 2.0], [0.0, np.inf], [False, True]):
        assert_array_equal(tw.isclose(a, b, *options), np.isclose(a, b, *options))
        check(a, b, *options)


@each_complex
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("n", [1, 63, 3000])
def test_complex_numbers_are_compared_by_modulus(target, dtype, scale, n, rng, guarded):
    b, noise = rng.standard_normal((2, n, 2)).view(complex)[..., 0]
    a, b = (guarded((scale * x).astype(dtype)) for x in (b + noise / 10, b))
    assert_array_equal(tw.isclose(a, b, 0.1, 0), np.isclose(a, b, 0.1, 0))
    assert tw.allclose(a, b, 0, scale) is True
    assert tw.allclose(a, b.conj(), 0, 0) is False
    check(a, b, 0.1, 0)


@each_complex
def test_complex_isclose_agrees_with_the_modulus_at_every_scale(target, dtype, rng):
    """isclose settles most lanes by squares. A NaN in each vector sends all the slow way."""
    info = np.finfo(dtype)
    exponents = np.repeat(np.linspace(info.minexp - info.nmant, info.maxexp - 3, 300), 64)
    turns = np.exp(2j * np.pi * rng.random((2, exponents.size)))
    b = 2.0**exponents * turns[0]
    misses = np.repeat(rng.choice([0, 3, -3, 20, -20, 100, -100, 1e5, -1e5], 1200), 16) * info.eps
    for rtol, atol in [(0.5, 0), (0, 1e-18), (0.25, 1e-30), (1e-3, 1), (0, 1e30), (0, 0), (2, -1)]:
        a = b + (atol + rtol * abs(b)) * (1 + misses) * turns[1]
        pair = np.array([a, b], dtype)
        spoilt = np.repeat(pair, 2, axis=1)
        spoilt[0, 1::2] = np.nan
        assert_array_equal(tw.isclose(*pair, rtol, atol), tw.isclose(*spoilt, rtol, atol)[::2])


@each_complex
def test_complex_operands_of_any_layout(dtype, rng):
    a, b = rng.integers(0, 2, (2, 3, 40, 50, 2)).astype(float).view(complex)[..., 0].astype(dtype)
    for left, right in itertools.product(LAYOUTS.values(), repeat=2):
        assert_array_equal(tw.isclose(left(a), right(b)), a == b)
        assert tw.compare(left(a), right(b)) == tw.compare(a, b)


def test_complex_operands_promote_as_in_numpy():
    operands = [0.1, 0.1 + 0j, 0.1j, 0, np.complex64(0.1)]
    operands += [np.full(3, 0.1).astype(code) for code in ("e", "f", "d", "F", "D", ">c8", "b")]
    for a, b in itertools.product(operands, repeat=2):
        if np.iscomplexobj(a) or np.iscomplexobj(b):
            assert_array_equal(tw.isclose(a, b, 0, 0), np.equal(a, b), strict=True)
    with pytest.raises(TypeError, match="must hold"):
        tw.isclose(1, 1, 1j)


def test_complex_tensors_and_containers(torch):
    pd = pytest.importorskip("pandas")
    z = torch.tensor([1 + 2j, 3 + 0j])
    assert tw.isclose(z.conj(), z).tolist() == [False, True]
    assert tw.isclose(pd.Series(z.numpy()), 1 + 2j).tolist() == [True, False]
