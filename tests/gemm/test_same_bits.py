"""Every path gives the bits of one order of summation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewise as tw
from gemm.routes import Path, assert_every_route_gives
from support import FLOATS, FMA_TARGETS, assert_same_bits, on_machine, using_target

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
                    options = {"out": out, "bias": LAYOUTS[i](bias), "activation": "relu"}
                    assert_every_route_gives(fused, left, right, **options)
                    if i < 2:
                        assert_same_bits(tw.matmul(left, right), plain)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_size_of_tile(target, rng, dtype):
    tw.set_num_threads(1)
    a, b = short_floats(rng, (19, 260), dtype), short_floats(rng, (260, 150), dtype)
    expected = sum_in_order(a, b).astype(dtype)
    for n in [*range(1, 70), 129, 150]:
        packed = tw.pack(b[:, :n])
        for m in (*range(1, 10), 13, 19):
            assert_every_route_gives(expected[:m, :n], a[:m], b[:, :n], Path.PANELS)
            assert_every_route_gives(expected[:m, :n], a[:m], packed, Path.TILES)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("layout", "path"),
    [(np.ascontiguousarray, Path.STREAM), (np.asfortranarray, Path.SPREAD), (tw.pack, Path.STREAM)],
)
def test_every_height_and_depth_of_slice(target, rng, dtype, layout, path):
    tw.set_num_threads(1)
    a, b = short_floats(rng, (66, 531), dtype), short_floats(rng, (531, 150), dtype)
    expected, right = sum_in_order(a, b).astype(dtype), layout(b)
    for m in (*range(1, 26), 32, 45, 64, 66):
        assert_every_route_gives(expected[:m], a[:m], right, path if m < 26 else None)
    for k in (*range(2, 42), 256, 264, 272, 512, 520):
        expected, right = sum_in_order(a[:7, :k], b[:k]).astype(dtype), layout(b[:k])
        for m in (1, 2, 7):
            assert_every_route_gives(expected[:m], a[:m, :k], right, path)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_ragged_stream_stays_inside_b(target, guarded, rng, dtype, threads):
    tw.set_num_threads(threads)
    a, whole = short_floats(rng, (3, 270), dtype), short_floats(rng, (270, 50), dtype)
    expected = sum_in_order(a, whole).astype(dtype)
    for n in (16, 17, 24, 31, 33, 50):
        b, out = guarded(whole[:, :n].copy()), guarded(np.zeros((3, n), dtype))
        assert_every_route_gives(expected[:, :n], a, b, Path.STREAM, out=out)
        assert_every_route_gives(expected[:1, :n], a[:1], b, Path.STREAM, out=out[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_size_of_small_stack(target, rng, dtype):
    tw.set_num_threads(1)
    a, b = short_floats(rng, (11, 9, 5), dtype), short_floats(rng, (11, 5, 32), dtype)
    expected = np.stack([sum_in_order(*pair) for pair in zip(a, b, strict=True)])
    for m in range(1, 10):
        for n in range(1, 33):
            left, right, bias, plain = a[:, :m], b[..., :n], b[0, 0, :n], expected[:, :m, :n]
            assert_every_route_gives(plain, left, right, Path.STACK)
            fused = np.maximum(plain + bias, 0)
            assert_every_route_gives(fused, left, right, Path.STACK, bias=bias, activation="relu")


def kernel_of(capsys, a, b, **options):
    tw.show_plan(tw.matmul, a, b, **options)
    return capsys.readouterr().out


@pytest.mark.parametrize(("m", "n", "k"), [(1, 20, 7), (9, 20, 7), (500, 9, 20), (20, 40, 600)])
def test_a_is_read_by_its_columns(target, guarded, rng, m, n, k):
    columns, b = (guarded(short_floats(rng, s, np.float32)) for s in [(k, m), (k, n)])
    for a in columns.T, columns[::-1].T, np.broadcast_to(columns[0], (k, m)).T:
        assert_every_route_gives(sum_in_order(a, b), a, b, Path.TILES)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("n", "k"), [(64, 129), (77, 200), (256, 256), (333, 300), (1031, 500), (41, 2048)]
)
def test_spreading_columns_over_the_lanes_changes_no_bit(target, guarded, rng, dtype, n, k):
    tw.set_num_threads(1)
    a, w, bias = (guarded(short_floats(rng, s, dtype)) for s in [(4, k), (n, k), n])
    total = sum_in_order(a, w.T)
    for m in range(1, 5):
        expected = (total[:m] + bias.astype(total.dtype)).astype(dtype)
        out = guarded(np.zeros_like(expected))
        assert_every_route_gives(expected, a[:m], w.T, Path.SPREAD, bias=bias, out=out)
        assert_every_route_gives(total[:m, ::-1].T.astype(dtype), w[::-1], a[:m].T, Path.SPREAD)


@pytest.mark.parametrize("k", [2048, 2055])
def test_one_row_carries_its_sums_from_block_to_block(target, rng, k):
    a, w = (short_floats(rng, s, np.float32) for s in [(1, k), (40, k)])
    with on_machine(1, l2=12 << 10, l3=64 << 10):
        assert_every_route_gives(sum_in_order(a, w.T), a, w.T, Path.COLUMNS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_count_and_length_of_dot_products(target, guarded, rng, dtype):
    for k in (*range(15, 42), 255, 300):
        a, b = (guarded(short_floats(rng, (37, k), dtype)) for _ in range(2))
        expected = np.diagonal(sum_in_order(a, b.T))
        for count in (2, 3, 15, 16, 17, 33, 37):
            left, right = a[-count:, None], b[-count:, :, None]
            assert_every_route_gives(expected[-count:, None, None], left, right, Path.INTERLEAVED)


def swapped_inside(x):
    return x.swapaxes(-1, -2).copy().swapaxes(-1, -2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 1, 3), (1, 1, 256), (1, 1, 600), (3, 3, 3), (4, 4, 4), (1, 2, 19), (3, 1, 5)],
)
def test_interleaved_stacks_add_in_the_documented_order(target, guarded, rng, dtype, m, n, k):
    count = 150 if k > 100 else 413
    a, b, bias = (short_floats(rng, s, dtype) for s in [(count, m, k), (count, k, n), n])
    total = np.stack([sum_in_order(*pair) for pair in zip(a[-20:], b[-20:], strict=True)])
    options = {"bias": guarded(byte_swapped(bias)), "activation": "relu"}
    expected = tw.matmul(guarded(a), guarded(b), **options)
    assert_same_bits(expected[-20:], np.maximum(total + bias.astype(total.dtype), 0).astype(dtype))
    for i in range(0, count, 7):
        assert_same_bits(expected[i], tw.matmul(a[i], b[i], **options))
    outs = [guarded(np.zeros_like(expected)), guarded(np.zeros_like(expected.T, order="C")).T]
    outs += [layout(np.zeros_like(expected)) for layout in (swapped_inside, spread, reversed_view)]
    for i, layout in enumerate([*LAYOUTS, swapped_inside, lambda x: guarded(x.T.copy()).T]):
        options["out"] = outs[i % 5]
        assert_every_route_gives(expected, layout(a), layout(b), Path.INTERLEAVED, **options)


def test_interleaving_follows_a_stack_of_several_axes(target, rng):
    a, b = (rng.standard_normal(s, np.float32) for s in [(9, 1, 700, 2, 3), (5, 700, 3, 2)])
    options = {"bias": np.array([1.5, -0.5]), "activation": "gelu"}
    with tw.num_threads(4):
        result = tw.matmul(a, b, **options)
        assert_every_route_gives(result, a, b, Path.INTERLEAVED, **options)
    for i, j, item in rng.integers(0, (9, 5, 700), (300, 3)):
        assert_same_bits(result[i, j, item], tw.matmul(a[i, 0, item], b[j, item], **options))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 20480), (1, 1, 20481), (1, 1, 2**20 + 777), (2, 1, 30001)]
)
def test_splitting_k_changes_no_bit(target, guarded, rng, dtype, m, n, k):
    a, b = (guarded(rng.standard_normal(s, np.float32).astype(dtype)) for s in [(m, k), (k, n)])
    bias = rng.standard_normal(n)
    expected = tw.matmul(a, tw.pack(b), bias=bias)  # which is never split
    for threads, left in (1, a), (3, a), (2, np.asfortranarray(a)), (2, reversed_view(a)):
        with tw.num_threads(threads):
            assert_every_route_gives(expected, left, b, Path.SPLIT, bias=bias)
    assert_same_bits(tw.matmul(np.stack([-a, a]), np.stack([b, b]), bias=bias)[1], expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(128, 32), (211, 300), (2, 135, 40), (1201, 33)])
def test_a_mirrored_triangle_is_the_whole_product(target, guarded, capsys, rng, dtype, shape):
    x = rng.standard_normal(shape).astype(dtype)
    expected = tw.matmul(x, x.mT.copy(), activation="relu")
    outs = guarded(np.zeros_like(expected)), guarded(np.zeros_like(expected)).mT
    for threads, a, out in (1, guarded(x), outs[0]), (5, guarded(x.mT.copy()).mT, outs[1]):
        with tw.num_threads(threads):
            assert "mirrored" in kernel_of(capsys, a, a.mT)
            assert_every_route_gives(expected, a, a.mT, out=out, activation="relu")


def test_only_a_true_transpose_is_mirrored(rng):
    x, bias = rng.standard_normal((2, 130, 130), np.float32), rng.standard_normal(130)
    for a, b in (x[0], x[0]), (x, x[0].T), (x[0], x[0, :129].T), (x[0], x[0].view(np.uint32).T):
        assert_same_bits(tw.matmul(a, b), tw.matmul(a, b.copy()))
    assert_same_bits(tw.matmul(x, x.mT, bias=bias), tw.matmul(x, x.mT.copy(), bias=bias))


@pytest.mark.parametrize("name", FMA_TARGETS)
@pytest.mark.parametrize(("m", "n", "k"), SHAPES[:-1])
def test_fma_targets_round_once_a_step(rng, name, m, n, k):
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    expected = sum_in_order(a, b, wide=np.float64)
    with using_target(name):
        assert_every_route_gives(expected, a, b)
        assert_every_route_gives(expected, a, np.asfortranarray(b))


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


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 300, 300), (5, 300, 300), (20, 20, 300), (1, 1, 9000)]
)
def test_a_sum_that_underflows_keeps_its_sign_on_every_path(target, m, n, k):
    a, b = np.full((m, k), -1e-30, np.float32), np.full((k, n), 1e-30, np.float32)
    expected = np.full((m, n), -0.0 if target in FMA_TARGETS else 0.0, np.float32)
    for right in (b, np.asfortranarray(b), tw.pack(b)):
        assert_every_route_gives(expected, a, right)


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
