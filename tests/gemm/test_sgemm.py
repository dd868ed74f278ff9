"""`sgemm` beside SciPy's, and what BLAS promises not to read."""

import numpy as np
import pytest
from scipy.linalg import blas

import tilewise as tw
from support import assert_same_bits


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [0, 1, 2])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (7, 5, 3), (1, 140, 600), (70, 290, 530)])
def test_agrees_with_scipy(target, rng, trans_a, trans_b, order, m, n, k):
    a, b, c = (
        np.asarray(rng.integers(-4, 5, shape), np.float32, order=order)
        for shape in [(k, m) if trans_a else (m, k), (n, k) if trans_b else (k, n), (m, n)]
    )
    arguments = (0.5, a, b, -3.0, c, trans_a, trans_b)
    expected, before = blas.sgemm(*arguments), c.copy()
    result = tw.sgemm(*arguments)
    assert result.flags.f_contiguous
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(c, before)
    assert tw.sgemm(*arguments, overwrite_c=True) is c
    np.testing.assert_array_equal(c, expected)


def test_alpha_and_beta_follow_the_whole_sum(target, rng):
    a, b, c = (rng.standard_normal(shape, np.float32) for shape in [(20, 700), (700, 33), (20, 33)])
    # A power of two for beta makes its product exact, fused or not.
    assert_same_bits(tw.sgemm(0.3, a, b, 4, c), np.float32(0.3) * tw.matmul(a, b) + 4 * c)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int64, np.bool_, ">f8"])
def test_matrices_are_converted_to_float32(target, rng, dtype):
    a, b, c = ((9 * rng.standard_normal((35, 35))).astype(dtype) for _ in range(3))
    a32, b32, c32 = (x.astype(np.float32) for x in (a, b, c))
    assert_same_bits(tw.sgemm(2, a, b, 3, c), tw.sgemm(2, a32, b32, 3, c32))


@pytest.mark.parametrize("beta", [0, -0.0, 1e-60])
@pytest.mark.parametrize("overwrite_c", [False, True])
def test_beta_zero_ignores_nan_in_c(target, beta, overwrite_c):
    a, c = np.ones((21, 300)), np.full((21, 21), np.nan, np.float32)
    assert (tw.sgemm(1, a, a.T, beta, c, overwrite_c=overwrite_c) == 300).all()


@pytest.mark.parametrize(("alpha", "k"), [(0, 5), (1e-60, 5), (np.inf, 0)])
def test_without_a_product_the_result_is_beta_c(target, alpha, k):
    a, c = np.full((2, k), np.nan), np.array([[1, -0.0], [0, np.inf]], np.float32)
    assert_same_bits(tw.sgemm(alpha, a, a.T, 2, c), 2 * c)
    assert_same_bits(tw.sgemm(alpha, a, a.T, 2), np.zeros((2, 2), np.float32))


def test_overwrites_a_strided_c_and_nothing_between(target, rng):
    a = rng.standard_normal((30, 300), np.float32)
    whole = np.ones((60, 90), np.float32)
    expected = whole.copy()
    expected[::-2, ::3] = tw.sgemm(2, a, a.T, 3, whole[::-2, ::3])
    tw.sgemm(2, a, a.T, 3, whole[::-2, ::3], overwrite_c=True)
    assert_same_bits(whole, expected)


def test_c_may_be_an_operand(rng):
    a = rng.standard_normal((300, 300), np.float32)
    expected = tw.sgemm(1, a, a, 1, a)
    assert_same_bits(tw.sgemm(1, a, a, 1, a, overwrite_c=True), expected)


def test_tensors(torch):
    a, c = torch.ones(2, 3), torch.ones(2, 2)
    assert torch.equal(tw.sgemm(2, a, a, trans_b=True), 6 * c)
    assert tw.sgemm(2, a, a.T, 1, c, overwrite_c=True) is c
    assert (c == 7).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": np.ones(2)}, ValueError, "a must have two dimensions"),
        ({"b": np.ones((3, 2))}, ValueError, r"\(2, 2\) and \(3, 2\)"),
        ({"b": np.ones((2, 2), complex)}, TypeError, "b must hold"),
        ({"c": np.ones((2, 3))}, ValueError, "c must have shape"),
        ({"c": np.ones((2, 2)), "overwrite_c": True}, TypeError, "c must have dtype float32"),
        ({"c": [[1, 1], [1, 1]], "overwrite_c": True}, TypeError, "c must be an array"),
        ({"alpha": "2"}, TypeError, "alpha must hold"),
        ({"beta": [1, 2]}, ValueError, "beta must be one number"),
        ({"trans_a": "N"}, ValueError, "trans_a must be"),
        ({"trans_b": 3}, ValueError, "trans_b must be"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        tw.sgemm(**{"alpha": 1, "a": np.eye(2), "b": np.eye(2)} | arguments)
