"""A result depends on the values alone: not on strides, storage, overlap or threads."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise as tw
from support import FLOATS, assert_same_bits

UNARY = [tw.acosh, tw.ndtri, tw.ndtr]
STORED = [*"?bhiqBHIQ", ">i4", ">f2", ">f4", ">f8"]
each_function = pytest.mark.parametrize("function", UNARY)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)

# Short and long rows, rows with ragged strips, and many axes, most of them beyond one tile.
SHAPES = [(1,), (9001,), (3000, 3), (3, 3000), (70, 300), (33, 512), (7, 1, 2, 50, 3, 5), (2,) * 13]


def sample(rng, shape, dtype):
    return rng.uniform(0, 2, shape).astype(dtype)


def rearranged(rng, array):
    """A copy with its axes in a random order in memory, some reversed or spread out."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2, -3] if array.ndim < 8 else [1, -1], array.ndim)
    memory = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


layouts = given(
    st.sampled_from(SHAPES),
    st.sampled_from(FLOATS),
    st.integers(0, 2**32).map(np.random.default_rng),
)


@each_function
@layouts
def test_any_strides_in_and_out(function, shape, dtype, random):
    x = sample(random, shape, dtype)
    expected = function(x)
    view, out = rearranged(random, x), rearranged(random, np.full(shape, -7, dtype))
    assert_same_bits(function(view), expected)
    assert function(view, out=out) is out
    assert_same_bits(out, expected)
    assert np.count_nonzero(out.base) == np.count_nonzero(expected)  # nothing between the elements
    assert_same_bits(function(view, view), expected)


@layouts
def test_isclose_with_any_strides_and_broadcasts(shape, dtype, random):
    def operand(dtype):
        broadcast = [1 if random.random() < 0.2 else n for n in shape]
        return rearranged(random, random.integers(0, 3, broadcast).astype(dtype))

    a, b, atol = operand(dtype), operand(random.choice(["f4", ">f8", "i2", "?"])), operand("u1")
    expected = abs(a.astype(float) - b) <= atol
    out = rearranged(random, ~expected)
    assert_same_bits(tw.isclose(a, b, 0, atol), expected)
    assert_same_bits(tw.isclose(a, b, 0, atol, out=out), expected)
    assert tw.allclose(a, b, 0, atol) == expected.all()
    assert tw.allclose(a, rearranged(random, a))


@each_function
@each_float
def test_position_and_length_do_not_matter(target, rng, function, dtype):
    x = sample(rng, 700, dtype)
    expected = function(x)
    for start, length in enumerate([*range(35), 255, 257, 600]):
        assert_same_bits(function(x[start : start + length]), expected[start : start + length])
    assert_same_bits(function(np.broadcast_to(x[0], (3, 50))), np.full((3, 50), expected[0]))


@each_function
@pytest.mark.parametrize("dtype", STORED)
def test_integers_and_swapped_bytes(target, rng, function, dtype):
    x = rng.uniform(0, 4, (70, 70)).astype(dtype)
    clean = x.astype(dtype[1:] if "f" in dtype else float)
    assert_same_bits(function(x), function(clean))
    assert_same_bits(function(x[::-1, ::2]), function(clean)[::-1, ::2])


@each_float
def test_threads_do_not_matter(rng, dtype):
    x = sample(rng, (1201, 1999), dtype)
    crossed = np.asfortranarray(x[::-1])
    with tw.num_threads(1):
        expected = tw.ndtr(x)
    close = abs(x.astype(float) - crossed) <= 2.0**-6
    for threads in (2, 3, 7):
        with tw.num_threads(threads):
            assert_same_bits(tw.ndtr(x), expected)
            assert_same_bits(tw.ndtr(crossed, out=np.zeros_like(x)), expected[::-1])
            assert_same_bits(tw.isclose(x, crossed, 0, 2.0**-6), close)


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        (lambda x: x[:-1], lambda x: x[1:]),
        (lambda x: x[1:], lambda x: x[:-1]),
        (lambda x: x, lambda x: x[::-1]),
        (lambda x: x, lambda x: x.T),
        (lambda x: x[:, ::2], lambda x: x[:, 1::2]),
        (lambda x: np.broadcast_to(x[0], x.shape), lambda x: x),
    ],
)
def test_out_may_overlap_the_input(rng, source, destination):
    x = sample(rng, (200, 200), np.float32)
    expected = tw.ndtr(source(x).copy())
    assert_same_bits(tw.ndtr(source(x), out=destination(x)), expected)


def test_out_may_be_the_inputs_memory_as_another_type():
    whole = np.arange(1, 10_000)
    expected = tw.acosh(whole)
    assert_same_bits(tw.acosh(whole, out=whole.view(float)), expected)
    values = np.arange(10_000.0) % 2
    out = values.view(bool)[-10_000:]
    assert tw.isclose(1, values, out=out).tolist() == [False, True] * 5000


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: tw.acosh(x, out=x),
        lambda x, out: tw.acosh(x.T[::2, None], out=x.T[::2, None]),
        lambda x, out: tw.ndtr(x[:, 0::2], out=x[:, 1::2]),
        lambda x, out: tw.ndtri(out.T, out=x),
        lambda x, out: tw.isclose(x.T, x.view(">i8"), atol=x[0], out=out),
        lambda x, out: tw.allclose(x, x[:, :1]),
    ],
)
def test_numpy_allocates_no_temporary(call):
    x, out = np.ones((1000, 1000)), np.ones((1000, 1000), bool)
    tracemalloc.start()
    call(x, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000


def test_results_are_ordered_as_numpys_are():
    x = np.ones((4, 5, 6))
    for view in (x, x.T, x.transpose(1, 0, 2), x.T[::2, ::-1], np.broadcast_to(x[0, 0], (5, 6))):
        assert tw.acosh(view).strides == np.arccosh(view).strides
        for other in (1, view, view.copy(), view[0]):
            assert tw.isclose(view, other).strides == np.equal(view, other).strides
            assert tw.isclose(other, view).strides == np.equal(other, view).strides


@each_float
def test_nothing_outside_an_operand_is_touched(target, guarded, rng, dtype):
    for shape in (1, 3, 7, 17, 31, 65, 257, 4099, (19, 3), (17, 259)):
        x = sample(rng, shape, dtype)
        for function in UNARY:
            assert_same_bits(function(guarded(x), out=guarded(x)), function(x))
            assert_same_bits(function(guarded(x.T).T, out=guarded(x)[::-1]), function(x))
        truths = np.zeros(shape, bool)
        assert tw.isclose(guarded(x), guarded(x), out=guarded(truths)).all()
        assert tw.isclose(guarded(x), guarded(x.T).T, out=guarded(truths.T).T).all()
        assert tw.allclose(guarded(x), guarded(x.ravel()[:1]), guarded(x), guarded(x + 2))


@pytest.mark.parametrize("dtype", STORED)
def test_converted_operands_are_not_overread(target, guarded, dtype):
    for length in (1, 7, 33, 131):
        ones = guarded(np.ones(length, dtype))
        assert not tw.acosh(ones).any()
        assert tw.allclose(ones, np.float32(1))


@pytest.mark.stress
def test_more_than_two_to_the_31_elements():
    x = np.ones(2**31 + 77, np.float16)
    x[-1] = 2
    close = tw.isclose(x, 1)
    assert (np.count_nonzero(close), close[-1]) == (x.size - 1, False)
    del close
    assert tw.allclose(x[:-1], 1)
    assert not tw.allclose(1, x)
    tw.acosh(x, out=x)
    assert (np.count_nonzero(x.view(np.uint16)), x[-1]) == (1, np.float16(np.arccosh(2)))
    rows = x[77:].reshape(2, -1)
    assert not tw.allclose(rows[::-1].T, rows[0, :, None])
