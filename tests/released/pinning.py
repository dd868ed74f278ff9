"""Inputs that are the same on every system, and the files of digests of what they give."""

import hashlib
import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np

import tilewise as tw
from support import FLOATS, FMA_TARGETS


def hashed(shape, seed):
    """64 bits for each element, by SplitMix64: no library's generator or libm is involved."""
    z = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (z ^ z >> np.uint64(31)).reshape(shape)


def from_bits(bits, dtype):
    return bits.astype(f"u{dtype.itemsize}").view(dtype)


def floats(shape, dtype, seed, exponents=range(-3, 1), signed=True):
    """Values with every fraction bit in use, put together as integers so that nothing rounds."""
    info, z = ml_dtypes.finfo(dtype), hashed(shape, seed)
    exponent = (z >> 52 & 0x7FF) % len(exponents) + (exponents.start + info.maxexp - 1)
    sign = z >> 63 << info.bits - 1 if signed else 0
    return from_bits(sign | exponent << info.nmant | z & (1 << info.nmant) - 1, dtype)


def digest(results):
    hasher = hashlib.sha256()
    for result in map(np.array, results if isinstance(results, list) else [results]):
        if result.dtype in FLOATS:
            with np.errstate(invalid="ignore"):  # NaN payloads are not promised
                result.view(f"i{result.itemsize}")[result != result] = -1
        hasher.update(f"{result.dtype}{result.shape}".encode() + result.tobytes())
    return hasher.hexdigest()[:16]


class Pinned:
    """A file in this folder, and its cases: each takes a dtype and gives an array or a list."""

    def __init__(self, name, cases, dtypes=FLOATS):
        self.path, self.cases, self.dtypes = Path(__file__).with_name(name), cases, dtypes

    def stored(self):
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def computed(self, case):
        return {dtype.name: digest(self.cases[case](dtype)) for dtype in self.dtypes}

    def check(self, case):
        assert self.computed(case) == self.stored()[case]

    def add_new_cases(self):
        assert tw.target() in FMA_TARGETS
        stored = self.stored()
        stored |= {case: self.computed(case) for case in self.cases if case not in stored}
        self.path.write_text(json.dumps(stored, indent=2) + "\n")
