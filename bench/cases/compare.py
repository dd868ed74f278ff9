"""compare beside our own isclose, and assert_close and complex isclose beside their peers."""

from functools import partial

import numpy as np

import tilewise as tw
from bench.case import BOTH, ONE, Call, Case, Group, Work, at_least, at_most
from bench.cases.elementwise import Arrange, Array, beside_numpy, near_pair
from bench.support import jax_jit


def with_gaps(a: Array, b: Array) -> tuple[Array, Array]:
    a[np.random.default_rng(1).random(a.size) < 0.01] = np.nan
    return a, b


# Each but the first would slow a search for maxima that branched on every element.
VALUES: dict[str, Arrange] = {
    "near": lambda a, b: (a, b),
    "equal": lambda a, b: (b.copy(), b),
    "growing apart": lambda a, b: (np.sort(abs(b)) ** 2, np.sort(abs(b))),
    "with NaN": with_gaps,
    "Fortran order": lambda a, b: (a.reshape(256, -1).T, b.reshape(256, -1).T),
}


def comparison(dtype: str, count: int, arrange: Arrange) -> Work:
    a, b = arrange(*near_pair(count, dtype))
    return Work(
        ours=partial(tw.compare, a, b),
        check=lambda found: found.mismatches == np.count_nonzero(~tw.isclose(a, b)),
        yardsticks={"our isclose": lambda: partial(tw.isclose, a, b)},
    )


def assertion(count: int) -> Work:
    b = near_pair(count, "float32")[1]
    a = np.nextafter(b, 0)

    def with_torch() -> Call:
        import torch

        return partial(torch.testing.assert_close, torch.from_numpy(a), torch.from_numpy(b))

    return Work(
        ours=partial(tw.assert_close, a, b),
        check=lambda _: tw.compare(a, b).max_ulp == 1,
        peers={
            "numpy": lambda: partial(np.testing.assert_allclose, a, b, 1.3e-6, 1e-5),
            "torch": with_torch,
        },
    )


def complex_isclose(part: str, dtype: str) -> Work:
    a, b = (x.view(dtype) for x in near_pair(2 * 65_536, part))

    def with_torch() -> Call:
        import torch

        return partial(torch.isclose, torch.from_numpy(a), torch.from_numpy(b))

    def with_jax() -> Call:
        import jax.numpy as jnp

        return jax_jit(jnp.isclose, a, b)

    return beside_numpy(a, b, torch=with_torch, jax=with_jax)


COMPARE = Group("compare, beside isclose")
ASSERT_CLOSE = Group("assert_close")
COMPLEX = Group("isclose of complex numbers")

CASES = [
    *(
        Case(
            f"compare {dtype} {count} {values}",
            partial(comparison, dtype, count, VALUES[values]),
            COMPARE,
            goals=[at_most(3, of="our isclose")],
            threads=BOTH if count == 2**24 else ONE,
            tracked=(dtype, count, values) == ("float32", 65_536, "near"),
        )
        for dtype, count, values in [
            *(("float32", count, "near") for count in (100, 2**24)),
            ("float64", 2**24, "near"),
            *((dtype, 65_536, "near") for dtype in ("float64", "bfloat16")),
            *((dtype, 65_536, values) for dtype in ("float32", "float16") for values in VALUES),
        ]
    ),
    *(
        Case(f"assert_close float32 {n}", partial(assertion, n), ASSERT_CLOSE, goals=[at_least(1)])
        for n in (100, 2**20)
    ),
    *(
        Case(
            f"isclose {dtype} 65536",
            partial(complex_isclose, part, dtype),
            COMPLEX,
            goals=[at_least(1.1)],
        )
        for part, dtype in (("float32", "complex64"), ("float64", "complex128"))
    ),
]
