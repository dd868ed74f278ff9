"""Every path gives the bits of one order of summation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise as tw
from support import FLOATS, FMA_TARGETS, assert_same_bits, using_target

CHAIN = 256

# m, n, k. Between them and the layouts, they reach each kernel, whole and ragged.
SHAPES = [
    *[(1, 1, 1), (1, 1, 5000), (4, 4, 4), (9, 9, 9), (1, 203, 531), (203, 1, 531), (2, 150, 300)],
    *[(3, 77, 257), (8, 601, 270), (150, 7, 513), (37, 45, 256), (70, 300, 520), (1, 19, 25000)],
]


def reversed_view(x):
    return np.flip(np.flip(x).copy())


def spread(x):
    wide = np.zeros([2 * size for size in x.shape], x.dtype)
    view = wide[(slice(None, None, 2),) * x.ndim]
    view[...] = x
    return view


def unaligned(x):
    copy = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), 1)
    copy[...] = x
    return copy


def byte_swapped(x):
    return x.view(f"u{x.itemsize}").byteswap().view(x.dtype.newbyteorder())


OUT_LAYOUTS = [np.ascontiguousarray, np.asfortranarray, reversed_view, spread, unaligned]
LAYOUTS = [*OUT_LAYOUTS, byte_swapped]


def short_floats(rng, shape, dtype):
    """Their products are exact, so fusing changes nothing, but their sums round."""
    bits, spread = (25, 16) if dtype == np.float64 else (11, 8)
    whole = rng.integers(-(2**bits), 2**bits, shape)
    return np.ldexp(whole, -bits - rng.integers(0, spread, shape)).astype(dtype)


def sum_in_order(a, b, wide=None):
    """The documented order. Each step is done in `wide`, and rounded to the type of the sum."""
    real = np.promote_types(a.dtype, np.float32)
    a, b = a.astype(wide or real), b.astype(wide or real)
    total = None
    for start in range(0, len(b), CHAIN):
        chain = np.zeros((len(a), b.shape[1]), real)
        for p in range(start, min(start + CHAIN, len(b))):
            chain = (chain + a[:, p, None] * b[p]).astype(real)
        total = chain if total is None else total + chain
    return total


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_every_layout_adds_in_the_documented_order(rng, dtype, m, n, k):
    a, b, bias = (short_floats(rng, shape, dtype) for shape in [(m, k), (k, n), n])
    total = sum_in_order(a, b)
    plain, fused = (
        total.astype(dtype),
        np.maximum(total + bias.astype(total.dtype), 0).astype(dtype),
    )
    lefts = [layout(a) for layout in LAYOUTS]
    rights = [*(layout(b) for layout in LAYOUTS), tw.pack(b), tw.pack(np.asfortranarray(b))]
    for name in tw.targets():
        with using_target(name), tw.num_threads(1):
            for i, left in enumerate(lefts):
                for j, right in enumerate(rights):
                    out = OUT_LAYOUTS[(i + j) % 5](np.full((m, n), np.nan, dtype))
                    tw.matmul(left, right, out=out, bias=LAYOUTS[i](bias), activation="relu")
                    assert_same_bits(out, fused)
                    if i < 2:
                        assert_same_bits(tw.matmul(left, right), plain)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_size_of_tile(target, rng, dtype):
    tw.set_num_threads(1)
    a, b = short_floats(rng, (19, 260), dtype), short_floats(rng, (260, 150), dtype)
    expected = sum_in_order(a, b)
    for n in [*range(1, 70), 129, 150]:
        packed = tw.pack(b[:, :n])
        for m in (*range(1, 10), 13, 19):
            assert_same_bits(tw.matmul(a[:m], b[:, :n]), expected[:m, :n])
            assert_same_bits(tw.matmul(a[:m], packed), expected[:m, :n])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, tw.pack])
def test_every_height_and_depth_of_stream(target, rng, dtype, layout):
    a, b = short_floats(rng, (66, 531), dtype), short_floats(rng, (531, 1043), dtype)
    expected, right = sum_in_order(a, b[:, -150:]).astype(dtype), layout(b)
    for m in (*range(1, 26), 32, 45, 64, 66):
        assert_same_bits(tw.matmul(a[:m], right)[:, -150:], expected[:m])
    for k in range(1, 36):
        expected, right = sum_in_order(a[:7, :k], b[:k]).astype(dtype), layout(b[:k])
        for m in (1, 2, 7):
            assert_same_bits(tw.matmul(a[:m, :k], right), expected[:m])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_size_of_small_stack(target, rng, dtype):
    a, b = short_floats(rng, (11, 9, 5), dtype), short_floats(rng, (11, 5, 32), dtype)
    expected = np.stack([sum_in_order(*pair) for pair in zip(a, b, strict=True)])
    for m in range(1, 10):
        for n in range(1, 33):
            assert_same_bits(tw.matmul(a[:, :m], b[..., :n]), expected[:, :m, :n])


@pytest.mark.parametrize("name", FMA_TARGETS)
@pytest.mark.parametrize(("m", "n", "k"), SHAPES[:-1])
def test_fma_targets_round_once_a_step(rng, name, m, n, k):
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    expected = sum_in_order(a, b, wide=np.float64)
    with using_target(name):
        assert_same_bits(tw.matmul(a, b), expected)
        assert_same_bits(tw.matmul(a, np.asfortranarray(b)), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, tw.pack])
def test_a_row_does_not_depend_on_its_batch(target, rng, dtype, layout):
    a = rng.standard_normal((130, 700)).astype(dtype)
    b = layout(rng.standard_normal((700, 333)).astype(dtype))
    whole = tw.matmul(a, b)
    assert_same_bits(tw.matmul(a[77], b), whole[77])
    for rows in (1, 2, 3, 5, 8, 9, 32):
        assert_same_bits(tw.matmul(a[50 : 50 + rows], b), whole[50 : 50 + rows])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((150, 600), (600, 530)),
        ((2700, 300), (300, 270)),
        ((1, 900), (900, 2001)),
        ((7, 900), (900, 2001)),
        ((20000, 5), (5, 6)),
        ((1001, 9, 9), (1001, 9, 9)),
        ((3, 1, 70, 300), (5, 300, 70)),
    ],
)
def test_threads_change_nothing(target, rng, order, left, right):
    a = rng.standard_normal(left, np.float32)
    b = np.asarray(rng.standard_normal(right, np.float32), order=order)
    bias = rng.standard_normal(right[-1], np.float32)
    with tw.num_threads(1):
        expected = tw.matmul(a, b, bias=bias)
    np.testing.assert_allclose(expected, a @ b + bias, atol=1e-3)
    packed = tw.pack(b) if b.ndim == 2 and order == "C" else None
    for threads in range(2, 8):
        with tw.num_threads(threads):
            assert_same_bits(tw.matmul(a, b, bias=bias), expected)
            if packed:
                assert_same_bits(tw.matmul(a, packed, bias=bias), expected)


@given(st.data())
def test_a_stack_is_its_matrices_one_by_one(data):
    rng = np.random.default_rng(0)
    m, n, k = (data.draw(st.sampled_from([1, 2, 9, 17])) for _ in range(3))
    stack = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    dtype = data.draw(st.sampled_from(FLOATS))

    def operand(*shape):
        sizes = [data.draw(st.sampled_from([size, 1])) for size in stack]
        values = rng.standard_normal((*sizes, *shape)).astype(dtype)
        return np.broadcast_to(data.draw(st.sampled_from(LAYOUTS))(values), (*stack, *shape))

    a, b = operand(m, k), operand(k, n)
    bias = data.draw(st.sampled_from([None, rng.standard_normal(n)]))
    out = data.draw(st.sampled_from(OUT_LAYOUTS))(np.full((*stack, m, n), np.nan, dtype))
    tw.matmul(a, b, out=out, bias=bias)
    for index in np.ndindex(*stack):
        assert_same_bits(out[index], tw.matmul(a[index].copy(), b[index].copy(), bias=bias))


def test_chunks_of_a_stack_agree(target, rng):
    a, b = rng.standard_normal((100, 30, 8), np.float32), rng.standard_normal((8, 20), np.float32)
    twos, fifties = ([tw.matmul(part, b) for part in np.split(a, parts)] for parts in (50, 2))
    assert_same_bits(np.concatenate(twos), np.concatenate(fifties))


def test_twelve_callers_at_once_agree(rng):
    a, b = short_floats(rng, (2, 262144), np.float32).T, short_floats(rng, (2, 2), np.float32)
    expected = sum_in_order(a, b)
    with ThreadPoolExecutor(12) as pool:
        for result in pool.map(lambda _: tw.matmul(a, b), range(24)):
            assert_same_bits(result, expected)


@pytest.mark.parametrize(("m", "n"), [(1, 300), (5, 300), (20, 20)])
def test_a_sum_that_underflows_keeps_its_sign_on_every_path(target, m, n):
    a, b = np.full((m, 300), -1e-30, np.float32), np.full((300, n), 1e-30, np.float32)
    expected = np.full((m, n), -0.0 if target in FMA_TARGETS else 0.0, np.float32)
    for right in (b, np.asfortranarray(b), tw.pack(b)):
        assert_same_bits(tw.matmul(a, right), expected)


def test_flushing_subnormals_changes_nothing(target, torch):
    tiny, one = np.full((40, 40), 1e-42), np.eye(40, dtype=np.float32)
    narrow = tiny.astype(np.float32)
    torch.set_flush_denormal(True)
    try:
        results = [tw.sgemm(1, tiny, one), tw.sgemm(1e-42, one, np.ones((40, 40)))]
        results += [tw.matmul(one, tw.pack(narrow)), tw.matmul(0 * one, one, bias=tiny[0])]
    finally:
        torch.set_flush_denormal(False)
    for result in results:
        assert_same_bits(result, narrow)
