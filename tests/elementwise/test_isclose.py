"""isclose and allclose against NumPy, and where they are meant to differ from it."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewise as tw
from support import FLOATS, run_python

REALS = [*FLOATS, *map(np.dtype, [*"?bhiqBHIQ", ">f2", ">f4", ">f8", ">i2", ">u8"])]
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def by_definition(a, b, rtol, atol, equal_nan, dtype):
    with np.errstate(all="ignore"):
        a, b, rtol, atol = (np.asarray(x).astype(dtype) for x in (a, b, rtol, atol))
        close = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b))
    return close | (np.isnan(a) & np.isnan(b) & equal_nan)


@each_float
@pytest.mark.parametrize("equal_nan", [False, True])
def test_every_pair_of_special_values(target, dtype, equal_nan):
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, 1 + info.eps, info.max, np.inf])
    values = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    a, b = np.meshgrid(values, values)
    compared = np.float64 if dtype.itemsize == 8 else np.float32
    for rtol, atol in itertools.product([0.0, 1e-5, 2.0, -1.0, np.inf, np.nan], repeat=2):
        expected = by_definition(a, b, rtol, atol, equal_nan, compared)
        assert_array_equal(tw.isclose(a, b, rtol, atol, equal_nan), expected)
        finite_b = np.isfinite(values.astype(float))
        close = tw.isclose(a[finite_b], b[finite_b], rtol, atol, equal_nan)
        assert_array_equal(close, expected[finite_b])
        assert_array_equal(tw.isclose(a, b, np.full(a.shape, rtol), atol, equal_nan), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpys_answer_on_the_edge_of_the_tolerance(target, rng, dtype):
    b = rng.lognormal(0, 3, 50_001).astype(dtype)
    edge = b + (0.3 + 0.7 * b)
    for a in (np.nextafter(edge, 0), edge, np.nextafter(edge, np.inf)):
        assert_array_equal(tw.isclose(a, b, 0.7, 0.3), np.isclose(a, b, 0.7, 0.3))
    assert 0.1 < np.isclose(edge, b, 0.7, 0.3).mean() < 1


@each_float
def test_a_difference_is_found_in_every_lane_and_in_the_tail(target, dtype):
    ones = np.ones(150, dtype)
    for place, a in enumerate(np.eye(150).astype(dtype) + ones):
        assert tw.isclose(a, ones).view(np.uint8).tolist() == [i != place for i in range(150)]
        assert tw.allclose(a, ones) is False
    assert tw.allclose(ones, ones) is True


@each_float
def test_one_infinity_among_nans_is_noticed_in_every_lane(target, dtype):
    for b in np.where(np.eye(150), -np.inf, np.nan).astype(dtype):
        assert_array_equal(tw.isclose(b, b), np.eye(150, dtype=bool)[np.isinf(b)][0])
        assert not tw.isclose(0, b).any()


@pytest.mark.parametrize(
    ("a", "b", "tolerances"),
    [(140499600015872, 140499600015360, (0, 0)), (1e300, 2e300, ())],
)
def test_values_that_float32_would_confuse(target, a, b, tolerances):
    assert not tw.isclose(np.full(77, a), np.full(77, b), *tolerances).any()


def test_halves_are_compared_in_float32():
    a = np.array([60000], np.float16)
    assert not tw.isclose(a, -a, atol=1e5)[0]


def test_each_pair_of_dtypes_is_compared_in_the_promoted_type():
    for first, second in itertools.product(REALS, repeat=2):
        # bfloat16, which NumPy cannot promote with most types, counts as float32.
        promoted = np.result_type(*(np.float32 if x.kind == "V" else x for x in (first, second)))
        in_float32 = promoted.kind == "f" and promoted.itemsize <= 4
        a, b = np.array([0, 1, 0], first), np.array([1, 1, 0], second)
        close = tw.isclose(a, b, rtol=0, atol=1 - 1e-12)  # which is 1 in float32
        assert close.tolist() == [in_float32, True, True], (first, second)


@each_float
def test_python_numbers_take_the_arrays_type(dtype):
    tenth = np.full(3, 0.1, dtype)
    assert tw.allclose(tenth, 0.1, 0, 0)
    assert tw.allclose(0.1, tenth, 0, 0)
    assert tw.allclose(tenth, np.float64(0.1), 0, 0) == (dtype == np.float64)
    assert not tw.allclose(np.ones(3, np.int8), 1 + 1e-12, 0, 0)


def test_all_four_arguments_broadcast(target, rng):
    shapes = [(), (1,), (70,), (5, 1), (5, 70), (3, 1, 1)]
    for chosen in rng.choice(len(shapes), (80, 4)):
        operands = [rng.random(shapes[i]) / 2 for i in chosen]
        assert_array_equal(tw.isclose(*operands), np.isclose(*operands), strict=True)
        assert tw.allclose(*operands) == np.allclose(*operands)


def test_scalars_lists_and_empty_arrays():
    assert tw.isclose(1, 1.0) is np.True_
    assert tw.isclose(np.array(1.0), np.array(2.0)) is np.False_
    assert tw.isclose(10**30, 1e30) is np.True_
    assert tw.isclose([1, 2], (1, 3), atol=[0, 1]).tolist() == [True, True]
    assert tw.isclose(np.ones((0, 3)), np.ones(3)).shape == (0, 3)
    assert tw.allclose([], []) is True


@pytest.mark.parametrize("function", [tw.isclose, tw.allclose])
def test_errors_name_the_argument(function):
    with pytest.raises(ValueError, match=r"broadcast.*\(2,\), \(3,\)"):
        function(np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match=r"b must hold.*timedelta64"):
        function(1.0, np.timedelta64(1, "s"))
    with pytest.raises(TypeError, match="rtol must hold"):
        function(1.0, 1.0, None)
    with pytest.raises(ValueError, match="a must be within"):
        function(10**400, 1.0)
    with pytest.raises(ValueError, match="at most"):
        function(np.broadcast_to(1.0, 2**32), np.broadcast_to(1.0, (2**32, 1)))


def test_allclose_finds_a_difference_in_any_threads_block():
    a = np.zeros(3_000_000, np.float32)
    with tw.num_threads(4):
        assert tw.allclose(a, 0)
        for place in (0, 750_016, 1_999_999, -1):
            a[place] = 1
            assert not tw.allclose(a, 0)
            a[place] = 0


def test_allclose_stops_early_on_every_thread():
    """Finishing any one thread's block would take days."""
    source = """
        import numpy as np, tilewise as tw
        a = np.zeros((10**7, 1), np.float32)
        a[0] = 1
        tw.set_num_threads(2)
        print(tw.allclose(a, np.broadcast_to(np.float32(0), 10**9)))
    """
    assert run_python(source, timeout=60).strip() == "False"


INTEGERS = ["i8", "u8", ">i8", ">u8", "i4", ">i2", "u1", "?"]


@pytest.mark.parametrize("left", INTEGERS[:4])
@pytest.mark.parametrize("right", INTEGERS)
@pytest.mark.parametrize(("rtol", "atol"), [(0, 0), (0, 10), (1e-17, 0), (0, 2.0**64)])
def test_two_integers_are_subtracted_exactly(left, right, rtol, atol):
    def values(dtype):
        low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        centres = [low, high, 0, 2**53, -(2**53), 1_760_000_000_000_000_000, 2**63]
        near = {centre + step for centre in centres for step in (-1, 0, 1, 11, 100, 127, 129)}
        return sorted(value for value in near if low <= value <= high)

    a, b = values(left), values(right)
    expected = [[float(abs(x - y)) <= atol + rtol * abs(y) for y in b] for x in a]
    column, row = np.array(a, left)[:, None], np.array(b, right)
    assert tw.isclose(column, row, rtol, atol).tolist() == expected
    assert tw.isclose(column[:, 0], row[-1:], rtol, atol).tolist() == [e[-1] for e in expected]
    assert tw.isclose(row, column, 0, 0).tolist() == [[x == y for y in b] for x in a]


def test_python_integers_keep_their_digits():
    t = 1_760_000_000_000_000_000
    assert tw.isclose(np.array([t, t + 100]), t + 100, 0, 0).tolist() == [False, True]
    assert not tw.isclose(t, t + 100, 0, 0)
    assert not tw.allclose(2**64 - 1, [2**64 - 2], 0, 0)
    assert tw.allclose([t + 127], t + 129, 0, 10)
    assert tw.isclose(np.array([t + 1]), float(t), 0, 0), "a float rounds the other operand"
