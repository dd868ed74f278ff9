"""acosh, ndtri and ndtr beside NumPy or SciPy, PyTorch, JAX and MKL's vector math."""

import ctypes
import importlib.metadata
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilewise as tw
from bench.case import Call, Case, Group, Prepare, Work, at_least, at_most
from bench.support import jax_jit

Array = NDArray[Any]
Draw = Callable[[np.random.Generator, int], Array]

COUNT = 65_536
MKL_NAMES = {"acosh": "Acosh", "ndtri": "CdfNormInv", "ndtr": "CdfNorm"}
MKL_MODE = 0x2 | 0x100  # VML_HA | VML_ERRMODE_IGNORE

ORDINARY: dict[str, Draw] = {
    "acosh": lambda rng, n: rng.uniform(1, 100, n),
    "ndtri": lambda rng, n: rng.random(n),
    "ndtr": lambda rng, n: rng.standard_normal(n),
}
TAILS: list[tuple[str, str, Draw]] = [
    ("acosh", "just above 1", lambda rng, n: 1 + 10 ** rng.uniform(-6, -2, n)),
    ("acosh", "above 1e20", lambda rng, n: 10 ** rng.uniform(20, 38, n)),
    ("ndtri", "below 1e-4", lambda rng, n: 10 ** rng.uniform(-30, -4, n)),
    ("ndtr", "below -5", lambda rng, n: rng.uniform(-12, -5, n)),
]
FURTHER_GOALS = {
    ("acosh", "float32"): [at_least(8, of="torch")],
    ("acosh", "float64"): [at_least(3.5, of="torch")],
    ("ndtri", "float32"): [at_least(20, of="scipy")],
    ("ndtri", "float64"): [at_least(4, of="scipy")],
}


@cache
def mkl_library() -> ctypes.CDLL:
    files = importlib.metadata.files("mkl") or []  # an ImportError without the package
    return ctypes.CDLL(next(str(f.locate()) for f in files if f.name.startswith("libmkl_rt.so")))


def ufunc(function: str) -> Any:
    from scipy import special

    return np.arccosh if function == "acosh" else getattr(special, function)


def peers(function: str, x: Array) -> dict[str, Prepare]:
    """Each call returns its result, which all but JAX write to an array made beforehand."""
    y = np.empty_like(x)

    def with_torch() -> Call:
        import torch

        call = torch.acosh if function == "acosh" else getattr(torch.special, function)
        return partial(call, torch.from_numpy(x), out=torch.from_numpy(y))

    def with_jax() -> Call:
        import jax.numpy as jnp
        from jax.scipy import special

        return jax_jit(jnp.arccosh if function == "acosh" else getattr(special, function), x)

    def with_mkl() -> Call:
        call = mkl_library()[f"vm{'s' if x.itemsize == 4 else 'd'}{MKL_NAMES[function]}"]
        pointers = x.ctypes.data_as(ctypes.c_void_p), y.ctypes.data_as(ctypes.c_void_p)
        mode = ctypes.c_int64(MKL_MODE)

        def run() -> Array:
            call(x.size, *pointers, mode)
            return y

        return run

    return {
        "numpy" if function == "acosh" else "scipy": lambda: partial(ufunc(function), x, out=y),
        "torch": with_torch,
        "jax": with_jax,
        "mkl": with_mkl,
    }


def work(function: str, draw: Draw, dtype: DTypeLike) -> Work:
    def ours(x: Array) -> Call:
        return partial(getattr(tw, function), x, out=np.empty_like(x))

    def check(y: Array) -> bool:
        info = ml_dtypes.finfo(x.dtype)  # type: ignore[no-untyped-call]
        expected = ufunc(function)(x.astype(np.float64))
        rtol = max(float(info.eps), 1e-13)  # SciPy's own error in the tail of ndtr
        return np.allclose(y.astype(np.float64), expected, rtol, float(info.smallest_subnormal))

    x = draw(np.random.default_rng(0), COUNT).astype(dtype)
    if x.itemsize == 2:
        return Work(ours(x), check, yardsticks={"our float32": partial(ours, x.astype(np.float32))})
    return Work(ours(x), check, peers(function, x))


FUNCTIONS = Group("acosh, ndtri and ndtr")
IN_THE_TAILS = Group("acosh, ndtri and ndtr in their tails")
IN_16_BITS = Group("acosh, ndtri and ndtr in 16 bits")

CASES = [
    *(
        Case(
            f"{function} {dtype} {COUNT}",
            partial(work, function, draw, dtype),
            FUNCTIONS,
            goals=[at_least(1.1), *FURTHER_GOALS.get((function, dtype), [])],
            tracked=True,
        )
        for function, draw in ORDINARY.items()
        for dtype in ("float32", "float64")
    ),
    *(
        Case(
            f"{function} {dtype} {where}",
            partial(work, function, draw, dtype),
            IN_THE_TAILS,
            tracked=function == "ndtri",
        )
        for function, where, draw in TAILS
        for dtype in ("float32", "float64")
    ),
    *(
        Case(
            f"{function} {dtype} {COUNT}",
            partial(work, function, draw, dtype),
            IN_16_BITS,
            goals=[at_most(1.2, of="our float32")],
        )
        for function, draw in ORDINARY.items()
        for dtype in ("float16", "bfloat16")
    ),
]
