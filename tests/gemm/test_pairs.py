"""The instruction that multiplies pairs of bfloat16 gives the bits of FMAs.

It is tested wherever the CPU has it, also where it is too slow to be chosen.
"""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tilewise as tw
from bench.plans.source import paths
from gemm.routes import results_by_route
from support import assert_same_bits, using_target


def has_bf16():
    listing = Path("/proc/cpuinfo")
    return listing.exists() and "avx512_bf16" in listing.read_text()


pytestmark = pytest.mark.skipif(
    "avx512" not in tw.targets() or not has_bf16(),
    reason="needs AVX512-BF16, and Linux to say so",
)


def by_pairs(a, b):
    """The float32 sums, before rounding to bfloat16 could hide a difference."""
    with using_target("avx512"):
        for path, result in results_by_route(a, tw.pack(b), dtype=np.dtype(np.float32)):
            if path == paths.Path.PAIRS:
                return result
    raise AssertionError("the instruction was not found, or not found exact")


def by_fmas(a, b):
    with using_target("avx512"):
        return tw.matmul(a.astype(np.float32), b.astype(np.float32))


def operands(rng, m, n, k):
    return (rng.standard_normal(shape).astype(bfloat16) for shape in [(m, k), (k, n)])


@pytest.mark.parametrize("k", [0, 1, 2, 31, 32, 33, 255, 256, 257, 531])
def test_every_edge(guarded, rng, k):
    a, b = operands(rng, 53, 133, k)
    expected = by_fmas(a, b)
    for m in (8, 9, 13, 25, 26, 27, 53):
        for n in (1, 16, 17, 40, 64, 133):
            assert_same_bits(by_pairs(guarded(a[:m].copy()), b[:, :n]), expected[:m, :n])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_product(rng, threads):
    a, b = operands(rng, 700, 1100, 600)
    with tw.num_threads(threads):
        assert_same_bits(by_pairs(a[::-1], b), by_fmas(a[::-1], b))


@pytest.mark.parametrize(
    ("left", "right"), [(-130, 60), (60, -130), (-126, 0), (-70, -70), (-63, -63), (-50, -50)]
)
def test_tiny_values_are_not_flushed(rng, left, right):
    a, b = operands(rng, 20, 40, 600)
    a[7, 256:512] *= bfloat16(2.0**left)
    a[7, :256] = a[7, 512:] = 0
    b[:, 33] *= bfloat16(2.0**right)
    expected = by_fmas(a, b)
    assert expected[7, 33] != 0
    assert_same_bits(by_pairs(a, b), expected)


@pytest.mark.parametrize("exponent", range(-60, -52))
def test_a_sum_that_cancels_to_its_last_bit(exponent):
    """129 * 129 - 130 * 128 is 1, the least that a sum of such factors can be."""
    a = np.tile(np.ldexp([129, -130], exponent - 7), (8, 1)).astype(bfloat16)
    b = np.ldexp([[129], [128]], exponent - 7).astype(bfloat16)
    assert_same_bits(by_pairs(a, b), np.full((8, 1), 2.0 ** (2 * exponent - 14), np.float32))


def test_infinities_and_nan(rng):
    a, b = operands(rng, 9, 20, 33)
    a[0, 32], a[1, 4], a[2], a[3], b[5, 6], b[:, 7] = np.inf, np.nan, 3e38, -0.0, -np.inf, 0
    assert_same_bits(by_pairs(a, b), by_fmas(a, b))
