"""Matrix multiply beside NumPy (OpenBLAS) and PyTorch (MKL). Shapes are m x n x k."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Prepare, Work, at_least, at_most

Array = NDArray[Any]


def operands(*shapes: tuple[int, ...], dtype: DTypeLike = np.float32) -> list[Array]:
    rng = np.random.default_rng(0)
    return [rng.random(shape, np.float32).astype(dtype) for shape in shapes]


def checker(a: Array, b: Array) -> Callable[[Array], bool]:
    def check(c: Array) -> bool:
        wide = np.promote_types(a.dtype, np.float32)
        tolerance = 2**-7 if a.itemsize == 2 else 1e-4
        return np.allclose(c.astype(wide), a.astype(wide) @ b.astype(wide), rtol=tolerance)

    return check


def peers(a: Array, b: Array) -> dict[str, Prepare]:
    def with_torch() -> Call:
        import torch

        return partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b))

    return {"numpy": lambda: partial(np.matmul, a, b), "torch": with_torch}


def product(
    m: int,
    n: int,
    k: int,
    *,
    transposed: bool = False,
    packed: bool = False,
    dtype: DTypeLike = np.float32,
) -> Work:
    a, b = operands((m, k), (k, n), dtype=dtype)
    if transposed:
        b = np.asfortranarray(b)
    return Work(partial(tw.matmul, a, tw.pack(b) if packed else b), checker(a, b), peers(a, b))


def blas_product(size: int) -> Work:
    a, b = operands((size, size), (size, size))
    return Work(partial(tw.sgemm, 1.0, a, b), checker(a, b), peers(a, b))


def stack(count: int, size: int) -> Work:
    a, b = operands((count, size, size), (count, size, size))
    return Work(partial(tw.matmul, a, b), checker(a, b), peers(a, b))


def narrow_product(dtype: DTypeLike) -> Work:
    a, b = operands((1024, 1024), (1024, 1024), dtype=dtype)
    wide = partial(tw.matmul, a.astype(np.float32), b.astype(np.float32))
    return Work(partial(tw.matmul, a, b), checker(a, b), yardsticks={"our float32": lambda: wide})


def strided_product() -> Work:
    whole, b = operands((1024, 1024), (512, 512))
    a = whole[::2, ::2]
    yardsticks = {"contiguous": lambda: partial(tw.matmul, a.copy(), b)}
    return Work(partial(tw.matmul, a, b), checker(a, b), peers(a, b), yardsticks)


def shaped(group: Group, m: int, n: int, k: int, note: str = "", **options: Any) -> Case:
    """A float32 case whose note says how b is stored. The options go to `Case`."""
    name = f"matmul {m}x{n}x{k} {note}".strip()
    build = partial(product, m, n, k, transposed="transposed" in note, packed="packed" in note)
    return Case(name, build, group, threads=BOTH, flops=2 * m * n * k, **options)


LARGE = Group("Large products", mean=1.0, floor=0.9)
ODD = Group("Large products of odd sizes", floor=0.9)
THIN = Group("Thin products", mean=1.25, floor=0.85)
PACKED = Group("Thin products, b packed ahead", mean=1.4)
STACKS = Group("Stacks of small matrices")
OTHER = Group("Other products")

LAYERS = [(m, n, k) for n, k in [(3072, 768), (4096, 4096)] for m in (1, 8, 32, 128)]
TRACKED_LAYERS = [(1, 3072, 768), (8, 3072, 768)]
FLOPS_1024 = 2 * 1024**3

CASES = [
    *(shaped(LARGE, size, size, size, tracked=size == 512) for size in (256, 512, 1024, 2048)),
    shaped(LARGE, 15200, 256, 1280),
    *(shaped(ODD, size, size, size) for size in (255, 1000, 1025)),
    *(shaped(THIN, *shape, tracked=shape in TRACKED_LAYERS) for shape in LAYERS),
    # One row against a transposed b in the cache pays for the fixed order of summation.
    shaped(THIN, *LAYERS[0], "transposed", floor=0.6, tracked=True),
    *(shaped(THIN, *shape, "transposed", tracked=shape in TRACKED_LAYERS) for shape in LAYERS[1:]),
    shaped(THIN, 100000, 16, 16),
    shaped(THIN, 64, 64, 65536),
    *(shaped(PACKED, *shape, "packed", tracked=shape in TRACKED_LAYERS) for shape in LAYERS),
    *(shaped(PACKED, *shape, "transposed packed") for shape in LAYERS),
    *(
        Case(
            f"matmul {count} of {size}x{size}x{size}",
            partial(stack, count, size),
            STACKS,
            goals=[at_least(times)],
            threads=BOTH,
            tracked=size == 9,
        )
        for count, size, times in [(20000, 4, 5), (10000, 9, 3), (4096, 16, 2)]
    ),
    *(
        Case(
            f"matmul {np.dtype(dtype).name} 1024x1024x1024",
            partial(narrow_product, dtype),
            OTHER,
            goals=[at_least(0.85, of="our float32")],
            threads=BOTH,
            flops=FLOPS_1024,
        )
        for dtype in (np.float16, ml_dtypes.bfloat16)
    ),
    Case(
        "matmul float64 1024x1024x1024",
        partial(product, 1024, 1024, 1024, dtype=np.float64),
        OTHER,
        goals=[at_least(0.9)],
        threads=BOTH,
        flops=FLOPS_1024,
        float64=True,
    ),
    Case(
        "sgemm 1024x1024x1024",
        partial(blas_product, 1024),
        OTHER,
        goals=[at_least(0.85, of="numpy")],
        flops=FLOPS_1024,
    ),
    Case(
        "matmul 1024x1024x1024 portable 4x4",
        partial(product, 1024, 1024, 1024),
        OTHER,
        target="portable",
        flops=FLOPS_1024,
    ),
    Case(
        "matmul 512x512x512 strided",
        strided_product,
        OTHER,
        goals=[at_most(1.5, of="contiguous")],
    ),
    Case(
        "matmul 16x16x16",
        partial(product, 16, 16, 16),
        OTHER,
        goals=[at_most(2, of="numpy")],
        tracked=True,
    ),
]
