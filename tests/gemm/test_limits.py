"""The edges of operands, of memory, of 32-bit sizes and of the user's patience."""

from functools import partial

import numpy as np
import pytest

import tilewise as tw
from bench.support import peak_memory
from support import FLOATS, assert_same_bits, needs_linux, run_python

RAGGED = [(1, 1, 1), (3, 5, 7), (9, 3, 9), (1, 131, 259), (1, 9, 771), (7, 135, 261), (51, 67, 263)]


@pytest.fixture(autouse=True)
def _one_thread():
    """So that every ragged edge meets a guard page at the size it was chosen for."""
    tw.set_num_threads(1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("m", "n", "k"), RAGGED)
def test_matmul_stays_inside_its_operands(target, guarded, rng, dtype, m, n, k):
    a, b, bias = (rng.standard_normal(shape).astype(dtype) for shape in [(m, k), (k, n), n])
    expected = tw.matmul(a, b, bias=bias)
    rights = [guarded(b), guarded(b.T).T]
    for left in (guarded(a), guarded(a.T).T, guarded(a[::-1, ::-1])[::-1, ::-1]):
        for right in (*rights, *map(tw.pack, rights)):
            for out in (guarded(np.zeros((m, n), dtype)), guarded(np.zeros((n, m), dtype)).T):
                assert_same_bits(tw.matmul(left, right, out=out, bias=guarded(bias)), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("n", [32, 33, 34, 35])
def test_shallow_dots_stay_inside_their_operands(target, guarded, rng, dtype, n):
    for k in range(2, 22):
        a, w = (rng.standard_normal(shape).astype(dtype) for shape in [(1, k), (n, k)])
        expected = tw.matmul(a, w.T.copy())
        for weights in (guarded(w), guarded(w[::-1])[::-1]):
            assert_same_bits(tw.matmul(guarded(a), weights.T), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("size", [1, 3, 9, 17])
def test_stacks_stay_inside_their_operands(target, guarded, rng, dtype, size):
    a = rng.standard_normal((5, size, size)).astype(dtype)
    out = guarded(np.zeros_like(a))
    assert_same_bits(tw.matmul(guarded(a), guarded(a), out=out), tw.matmul(a, a))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize(("m", "n", "k"), RAGGED)
def test_sgemm_stays_inside_its_operands(target, guarded, rng, dtype, m, n, k):
    a, b, c = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(m, k), (k, n), (m, n)])
    expected = tw.sgemm(2, a, b, 3, c)
    assert_same_bits(tw.sgemm(2, guarded(a), guarded(b), 3, guarded(c)), expected)
    for out in (guarded(c.astype(np.float32)), guarded(c.T.astype(np.float32)).T):
        assert_same_bits(tw.sgemm(2, guarded(a), guarded(b), 3, out, overwrite_c=True), expected)


@needs_linux
def test_no_operand_is_copied_whole():
    big, thin = np.ones((8192, 8192), np.float16), np.ones((20, 8192), np.float32)
    stack = np.broadcast_to(thin, (400, 20, 8192))
    for a, b in (thin, big), (big[::-1, ::-1], thin.T), (stack, big[:, :2]):
        assert peak_memory(partial(tw.matmul, a, b)) < big.nbytes / 4


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "operands",
    [
        "ones(2000, 10**7), ones(10**7, 2000)",
        "ones(10**13), ones(10**13)",
        "ones(10**6, 1, 10**6), ones(10**6, 10**6, 1)",
    ],
)
def test_ctrl_c_stops_a_huge_product(threads, operands):
    delay = run_python(
        f"""
        import signal, threading, time, numpy as np, tilewise as tw
        ones = lambda *shape: np.broadcast_to(np.float32(1), shape)
        tw.set_num_threads({threads})
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        start = time.thread_time()
        try:
            tw.matmul({operands})
        except KeyboardInterrupt:
            print(time.thread_time() - start)
        assert tw.matmul(ones(300, 300), ones(300, 300)).min() == 300
        """,
        timeout=120,
    )
    assert float(delay) < 1.2


@pytest.mark.stress
def test_more_than_2_to_the_31_elements():
    rows = 2**31 // 64 + 7
    a, b = np.zeros((rows, 64), np.float16), np.eye(64, dtype=np.float16)[::-1].copy()
    marked = [0, rows // 2, rows - 8, rows - 1]
    a[marked] = np.arange(256).reshape(4, 64)
    result = tw.matmul(a, b)
    np.testing.assert_array_equal(result[marked], a[marked, ::-1])
    assert np.count_nonzero(result.view(np.uint16)) == 255
    del result
    ones = np.broadcast_to(np.float16(1), rows)
    np.testing.assert_array_equal(tw.matmul(ones, tw.pack(a)), a[marked].sum(0))
    assert tw.matmul(a.ravel(), np.broadcast_to(np.float32(1), a.size)) == 255 * 128
