"""Inputs that are the same on every system: made as integers, with no libm and no generator."""

import math
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Dtype: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

FLOATS: list[Dtype] = [*map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))]
FLOAT32, FLOAT64 = FLOATS[2:]
NEAR_ONE = range(-3, 1)  # exponents
finfo: Any = ml_dtypes.finfo  # which has no type annotations


def hashed(shape: Shape, seed: int) -> Array:
    """64 bits for each element, by SplitMix64."""
    z = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return np.reshape(z, shape)


def from_bits(bits: Array, dtype: Dtype) -> Array:
    return bits.astype(f"u{dtype.itemsize}").view(dtype)


def floats(
    shape: Shape, dtype: Dtype, seed: int, exponents: range = NEAR_ONE, signed: bool = True
) -> Array:
    """Values with every fraction bit in use, put together as integers so that nothing rounds."""
    info, z = finfo(dtype), hashed(shape, seed)
    exponent = (z >> 52 & 0x7FF) % len(exponents) + (exponents.start + info.maxexp - 1)
    sign = z >> 63 << info.bits - 1 if signed else 0
    return from_bits(sign | exponent << info.nmant | z & (1 << info.nmant) - 1, dtype)


@cache
def everywhere(dtype: Dtype) -> Array:
    """Every 16-bit value, or any bits at all plus the ranges where the functions vary."""
    if dtype.itemsize == 2:
        return from_bits(np.arange(1 << 16), dtype)
    info, steps = finfo(dtype), np.arange(4096, dtype=np.uint64)
    one = (info.maxexp - 1) << info.nmant
    near = hashed((1 << 14,), 4) >> 64 - info.nmant >> hashed((1 << 14,), 5) % info.nmant
    edges = [steps, one + steps, one - steps, one + near, one - near, near]
    return np.concatenate(
        [
            from_bits(hashed((1 << 16,), 1), dtype),
            floats((1 << 16,), dtype, 2, range(-8, 6)),
            floats((1 << 14,), dtype, 3, range(-64, 0), signed=False),
            from_bits(np.concatenate(edges), dtype),
            np.array([-0.0, 0.5, np.inf, -np.inf, np.nan], dtype),
        ]
    )
