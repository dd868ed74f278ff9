"""Random products of the kinds that users run, from tiny to larger than the caches."""

import math
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import tilewise as tw

Array = NDArray[Any]
MOST_FMAS = 2**30
MOST_ELEMENTS = 2**24  # of an operand or the result
DTYPES = {"float32": 12, "float64": 3, "bfloat16": 3, "float16": 1}  # with their shares of the draw


class Shape(NamedTuple):
    items: int
    m: int
    n: int
    k: int
    a: str  # "rows" or "columns", whichever are contiguous
    b: str  # or "packed"
    dtype: str

    def __str__(self) -> str:
        count = f"{self.items} of " * (self.items > 1)
        return f"{count}{self.m}x{self.n}x{self.k} {self.dtype}, a by {self.a}, b {self.b}"

    def operands(self) -> tuple[Array, Array | tw.PackedMatrix]:
        dtype = ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype

        def matrix(rows: int, columns: int, layout: str) -> Array:
            if layout == "columns":
                return matrix(columns, rows, "rows").mT
            return np.full((self.items,) * (self.items > 1) + (rows, columns), 0.5, dtype)

        a, b = matrix(self.m, self.k, self.a), matrix(self.k, self.n, self.b)
        return a, tw.pack(b) if self.b == "packed" else b


def draw_sizes(rng: random.Random) -> tuple[int, int, int, int]:
    def size(least: int, most: int) -> int:
        """Even on a log scale. Half are round in binary, as the sizes of models are."""
        value = int(math.exp(rng.uniform(math.log(least), math.log(most + 1))))
        if value >= 64 and rng.random() < 0.5:
            return value & -(1 << value.bit_length() - 2)
        return value

    kinds = [
        ((1, size(1, 4), size(64, 8192), size(64, 8192)), 3),  # a query or a token
        ((1, size(2, 128), size(64, 8192), size(64, 8192)), 6),  # a batch
        ((1, size(64, 8192), size(1, 64), size(64, 8192)), 4),  # a few columns
        ((1, size(1000, 500_000), size(1, 32), size(2, 512)), 2),  # a table of points
        ((1, size(8, 2048), size(8, 2048), size(8, 2048)), 3),
        ((1, size(1, 24), size(1, 24), size(256, 500_000)), 1),  # a long sum
        ((size(4, 20_000), size(1, 40), size(1, 40), size(2, 300)), 2),  # a stack
    ]
    return rng.choices([sizes for sizes, _ in kinds], [share for _, share in kinds])[0]


def draw_shapes(seed: int) -> Iterator[Shape]:
    rng = random.Random(seed)
    while True:
        items, m, n, k = draw_sizes(rng)
        if items * m * n * k > MOST_FMAS or items * max(m * n, m * k, k * n) > MOST_ELEMENTS:
            continue
        a = rng.choices(["rows", "columns"], [5, 1])[0]
        b = rng.choices(["rows", "columns", "packed"], [3, 3, 2 * (items == 1 and n >= 16)])[0]
        yield Shape(items, m, n, k, a, b, rng.choices([*DTYPES], [*DTYPES.values()])[0])
