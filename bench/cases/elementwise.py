"""isclose, and what the elementwise functions share: call cost, gathering and threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import ALL, BOTH, SERIAL, Call, Case, Group, Work, at_least, at_most
from bench.support import jax_jit

Array = NDArray[Any]
Arrange = Callable[[Array, Array], tuple[Array, Array]]

LAYOUTS: dict[str, Arrange] = {
    "one transposed": lambda a, b: (a.reshape(1024, -1), np.asfortranarray(b.reshape(1024, -1))),
    "every other value": lambda a, b: (a[::2], b[::2]),
    "3 columns of 4": lambda a, b: (a.reshape(-1, 4)[:, :3], b.reshape(-1, 4)[:, :3]),
    "a broadcast row of 4": lambda a, b: (a.reshape(-1, 4), b[:4]),
    "a broadcast column": lambda a, b: (a.reshape(1024, -1), b[:1024, None]),
    "against float64": lambda a, b: (a, b.astype(np.float64)),
}


def near_pair(count: int, dtype: str) -> tuple[Array, Array]:
    """About two thirds of the pairs are close, in no order that a branch could learn."""
    rng = np.random.default_rng(0)
    b = rng.standard_normal(count)
    return (b * rng.normal(1, 1e-5, count)).astype(dtype), b.astype(dtype)


def beside_numpy(a: Array, b: Array, **peers: Callable[[], Call]) -> Work:
    return Work(
        ours=partial(tw.isclose, a, b),
        check=lambda close: np.array_equal(close, np.isclose(a, b)),
        peers={"numpy": lambda: partial(np.isclose, a, b), **peers},
        yardsticks={"numpy.equal": lambda: partial(np.equal, a, b)},
    )


def in_cache(dtype: str) -> Work:
    a, b = near_pair(65_536, dtype)

    def with_torch() -> Call:
        import torch

        return partial(torch.isclose, torch.from_numpy(a), torch.from_numpy(b))

    def with_jax() -> Call:
        import jax.numpy as jnp

        return jax_jit(jnp.isclose, a, b)

    return beside_numpy(a, b, torch=with_torch, jax=with_jax)


def in_16_bits(dtype: str) -> Work:
    a, b = near_pair(65_536, dtype)
    wide = a.astype(np.float32), b.astype(np.float32)
    return Work(
        ours=partial(tw.isclose, a, b),
        check=lambda close: np.array_equal(close, np.isclose(*wide)),
        yardsticks={"our float32": lambda: partial(tw.isclose, *wide)},
    )


def in_memory(dtype: str) -> Work:
    return beside_numpy(*near_pair(2**24, dtype))


def gathered(arrange: Arrange) -> Work:
    return beside_numpy(*arrange(*near_pair(2**20, "float32")))


def small_call(function: str, dtype: str) -> Work:
    x = np.linspace(1, 100, 100, dtype=dtype)
    operands = (x, x) if function == "isclose" else (x,)
    return Work(
        ours=partial(getattr(tw, function), *operands),
        check=lambda y: np.allclose(y, getattr(np, function)(*operands)),
        yardsticks={"numpy.arccosh": lambda: partial(np.arccosh, x)},
    )


def threaded(function: str, count: int) -> Work:
    x = np.linspace(1, 100, count, dtype=np.float32)
    operands = (x, x[::-1].copy()) if function == "isclose" else (x,)
    expected = getattr(np, function)(*operands)
    return Work(
        ours=partial(getattr(tw, function), *operands, out=np.empty_like(expected)),
        check=lambda y: np.allclose(y, expected),
    )


ISCLOSE = Group("isclose")
IN_16_BITS = Group("isclose in 16 bits")
IN_MEMORY = Group("isclose beyond the caches")
GATHERED = Group("isclose on strided, broadcast and mixed operands")
SMALL_CALLS = Group("Small elementwise calls")
THREADS = Group("Elementwise work on all cores")

CASES = [
    *(
        Case(
            f"isclose {dtype} 65536",
            partial(in_cache, dtype),
            ISCLOSE,
            goals=[at_least(1.1), at_least(times, of="numpy")],
            tracked=True,
        )
        for dtype, times in (("float32", 8), ("float64", 6))
    ),
    *(
        Case(
            f"isclose {dtype} 65536",
            partial(in_16_bits, dtype),
            IN_16_BITS,
            goals=[at_most(1.2, of="our float32")],
            tracked=dtype == "float16",
        )
        for dtype in ("float16", "bfloat16")
    ),
    *(
        Case(
            f"isclose {dtype} {2**24}",
            partial(in_memory, dtype),
            IN_MEMORY,
            goals=[at_most(1.3, of="numpy.equal")],
            threads=BOTH,
        )
        for dtype in ("float32", "float64")
    ),
    *(
        Case(
            f"isclose float32 {layout}",
            partial(gathered, arrange),
            GATHERED,
            tracked=layout in ("one transposed", "3 columns of 4"),
        )
        for layout, arrange in LAYOUTS.items()
    ),
    *(
        Case(
            f"{function} {dtype} 100",
            partial(small_call, function, dtype),
            SMALL_CALLS,
            goals=[at_most(3, of="numpy.arccosh")],
            tracked=dtype == "float32",
        )
        for function in ("acosh", "isclose")
        for dtype in ("float32", "float64")
    ),
    # Sizes on both sides of where a second thread starts.
    *(
        Case(
            f"{function} float32 {2**power} threaded",
            partial(threaded, function, 2**power),
            THREADS,
            goals=[at_most(1.05, of=SERIAL)],
            threads=ALL,
        )
        for function, powers in (("acosh", (12, 18, 19, 22)), ("isclose", (16, 20, 21, 24)))
        for power in powers
    ),
]
