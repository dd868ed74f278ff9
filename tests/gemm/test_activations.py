"""A fused activation is the function of the finished sum."""

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, assert_same_bits


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "silu", "tanh", "sigmoid"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("stack", "m", "n", "k"),
    [((), 1, 300, 600), ((), 5, 700, 300), ((), 130, 45, 270), ((7,), 4, 3, 5), ((), 3, 4, 0)],
)
def test_the_bits_of_the_separate_call(target, name, dtype, stack, m, n, k, rng):
    a = (rng.standard_normal((*stack, m, k)) / 8).astype(dtype)
    b, bias = rng.standard_normal((k, n)).astype(dtype), rng.standard_normal(n).astype(dtype)
    real = np.promote_types(dtype, np.float32)
    expected = getattr(tw, name)(tw.matmul(a.astype(real), b, bias=bias)).astype(dtype)
    padded = np.zeros((*stack, m, n + 3), dtype)
    for right in b, np.asfortranarray(b), tw.pack(b):
        for out in None, padded[..., :n], np.zeros(expected.shape, dtype, order="F"):
            assert_same_bits(tw.matmul(a, right, bias=bias, activation=name, out=out), expected)
    assert not padded[..., n:].any()
