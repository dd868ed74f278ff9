"""The functions of one argument beside NumPy or SciPy, PyTorch, JAX and MKL's vector math."""

import ctypes
import importlib.metadata
import pkgutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilewise as tw
from bench.case import Call, Case, Goal, Group, Prepare, Work, at_least, at_most
from bench.support import jax_jit

Array = NDArray[Any]
Draw = Callable[[np.random.Generator, int], Array]

COUNT = 65_536
MKL_MODE = 0x2 | 0x100  # VML_HA | VML_ERRMODE_IGNORE


def normal(rng: np.random.Generator, n: int) -> Array:
    return rng.standard_normal(n)


def uniform(low: float, high: float) -> Draw:
    return lambda rng, n: rng.uniform(low, high, n)


def decades(low: float, high: float) -> Draw:
    return lambda rng, n: 10 ** rng.uniform(low, high, n)


class Subject(NamedTuple):
    """A function's ordinary input, and its names in the libraries that have it."""

    draw: Draw
    ufunc: str | None
    torch: str | None
    jax: str | None
    mkl: str | None


def elementary(draw: Draw, name: str, mkl: str) -> Subject:
    return Subject(draw, f"numpy.{name}", f"torch.{name}", f"jax.numpy.{name}", mkl)


def special(draw: Draw, name: str, mkl: str | None) -> Subject:
    libraries = "scipy.special", "torch.special", "jax.scipy.special"
    ufunc, torch, jax = (f"{library}.{name}" for library in libraries)
    return Subject(draw, ufunc, torch, jax, mkl)


FIRST_THREE = {
    "acosh": elementary(uniform(1, 100), "arccosh", "Acosh"),
    "ndtri": special(uniform(0, 1), "ndtri", "CdfNormInv"),
    "ndtr": special(normal, "ndtr", "CdfNorm"),
}
NORMAL_FAMILY = {
    "erf": special(normal, "erf", "Erf"),
    "erfc": special(normal, "erfc", "Erfc"),
    "erfinv": special(uniform(-1, 1), "erfinv", "ErfInv"),
    "erfcinv": Subject(uniform(0, 2), "scipy.special.erfcinv", None, None, "ErfcInv"),
    "log_ndtr": special(normal, "log_ndtr", None),
    "ndtri_exp": Subject(
        lambda rng, n: np.log(rng.random(n)), "scipy.special.ndtri_exp", None, None, None
    ),
}
ELEMENTARY = {
    "exp": elementary(normal, "exp", "Exp"),
    "expm1": elementary(normal, "expm1", "Expm1"),
    "log": elementary(uniform(0, 100), "log", "Ln"),
    "log1p": elementary(uniform(-1, 10), "log1p", "Log1p"),
    "tanh": elementary(normal, "tanh", "Tanh"),
    "asinh": elementary(normal, "arcsinh", "Asinh"),
    "atanh": elementary(uniform(-1, 1), "arctanh", "Atanh"),
    "sin": elementary(uniform(-100, 100), "sin", "Sin"),
    "cos": elementary(uniform(-100, 100), "cos", "Cos"),
    "sigmoid": special(normal, "expit", None),
}
ACTIVATIONS = {
    "gelu": Subject(normal, None, "torch.ops.aten.gelu.out", "jax.nn.gelu", None),
    "gelu_tanh": Subject(normal, None, "torch.ops.aten.gelu.out", "jax.nn.gelu", None),
    "silu": Subject(normal, None, "torch.ops.aten.silu.out", "jax.nn.silu", None),
}
SUBJECTS = FIRST_THREE | NORMAL_FAMILY | ELEMENTARY | ACTIVATIONS
OPTIONS: dict[tuple[str, str], dict[str, object]] = {
    ("gelu", "jax"): {"approximate": False},
    ("gelu_tanh", "torch"): {"approximate": "tanh"},
}

TAILS: list[tuple[str, str, Draw]] = [
    ("acosh", "just above 1", lambda rng, n: 1 + 10 ** rng.uniform(-6, -2, n)),
    ("acosh", "above 1e20", decades(20, 38)),
    ("ndtri", "below 1e-4", decades(-30, -4)),
    ("ndtr", "below -5", uniform(-12, -5)),
    ("erfc", "above 6", uniform(6, 9)),
    ("erfcinv", "below 1e-4", decades(-30, -4)),
    ("log_ndtr", "below -40", uniform(-1000, -40)),
    ("ndtri_exp", "below -1e4", uniform(-1e6, -1e4)),
    ("exp", "half -inf", lambda rng, n: np.where(rng.random(n) < 0.5, -np.inf, normal(rng, n))),
    ("exp", "subnormal in float32", uniform(-103, -88)),
    ("sin", "above 1e12", decades(12, 30)),
    *((name, "in the hundreds", uniform(-900, 900)) for name in (*ACTIVATIONS, "sigmoid", "ndtr")),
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


def peers(function: str, x: Array) -> dict[str, Prepare]:
    """Each call returns its result, which all but JAX write to an array made beforehand."""
    subject, y = SUBJECTS[function], np.empty_like(x)

    def find(library: str, name: str) -> Callable[..., Any]:
        return partial(pkgutil.resolve_name(name), **OPTIONS.get((function, library), {}))

    def with_ufunc(name: str) -> Call:
        return partial(find("ufunc", name), x, out=y)

    def with_torch(name: str) -> Call:
        import torch

        return partial(find("torch", name), torch.from_numpy(x), out=torch.from_numpy(y))

    def with_jax(name: str) -> Call:
        return jax_jit(find("jax", name), x)

    def with_mkl(name: str) -> Call:
        call = mkl_library()[f"vm{'s' if x.itemsize == 4 else 'd'}{name}"]
        pointers = x.ctypes.data_as(ctypes.c_void_p), y.ctypes.data_as(ctypes.c_void_p)
        mode = ctypes.c_int64(MKL_MODE)

        def run() -> Array:
            call(x.size, *pointers, mode)
            return y

        return run

    libraries = [
        ((subject.ufunc or "").partition(".")[0], with_ufunc, subject.ufunc),
        ("torch", with_torch, subject.torch),
        ("jax", with_jax, subject.jax),
        ("mkl", with_mkl, subject.mkl),
    ]
    return {library: partial(prepare, name) for library, prepare, name in libraries if name}


def work(function: str, draw: Draw, dtype: DTypeLike) -> Work:
    def ours(x: Array) -> Call:
        return partial(getattr(tw, function), x, out=np.empty_like(x))

    def check(y: Array) -> bool:
        from tools.oracle import in_float64

        info = ml_dtypes.finfo(x.dtype)  # type: ignore[no-untyped-call]
        expected = in_float64(function, x, x.dtype)
        rtol = max(2 * float(info.eps), 1e-11)  # SciPy's own error in the tails
        atol = max(float(info.smallest_subnormal), 1e-304)  # below it, the reference may underflow
        return np.allclose(y.astype(np.float64), expected, rtol, atol, equal_nan=True)

    x = draw(np.random.default_rng(0), COUNT).astype(dtype)
    if x.itemsize == 2:
        return Work(ours(x), check, yardsticks={"our float32": partial(ours, x.astype(np.float32))})
    return Work(ours(x), check, peers(function, x))


def ordinary(function: str, dtype: str, group: Group, *goals: Goal, tracked: bool = False) -> Case:
    build = partial(work, function, SUBJECTS[function].draw, dtype)
    return Case(f"{function} {dtype} {COUNT}", build, group, goals=goals, tracked=tracked)


WIDE = "float32", "float64"
FUNCTIONS = Group("acosh, ndtri and ndtr")
ERF_FAMILY = Group("erf, log_ndtr and their relatives")
ELEMENTARY_IN = {dtype: Group(f"Elementary functions in {dtype}", mean=1.0) for dtype in WIDE}
ACTIVATING = Group("Activations")
IN_THE_TAILS = Group("Functions in their tails")
IN_16_BITS = Group("acosh, ndtri and ndtr in 16 bits")
TRACKED = "erf", "exp", "log", "sin", "gelu", "silu"

CASES = [
    *(
        ordinary(
            f, dtype, FUNCTIONS, at_least(1.1), *FURTHER_GOALS.get((f, dtype), []), tracked=True
        )
        for f in FIRST_THREE
        for dtype in WIDE
    ),
    *(
        ordinary(f, dtype, ERF_FAMILY, at_least(1.5), tracked=f in TRACKED)
        for f in NORMAL_FAMILY
        for dtype in WIDE
    ),
    *(
        ordinary(f, dtype, group, tracked=f in TRACKED and dtype == "float32")
        for dtype, group in ELEMENTARY_IN.items()
        for f in ELEMENTARY
    ),
    *(ordinary(f, "float32", ACTIVATING, at_least(0.5), tracked=f in TRACKED) for f in ACTIVATIONS),
    *(ordinary(f, "float64", ACTIVATING) for f in ACTIVATIONS),
    *(
        Case(
            f"{function} {dtype} {where}",
            partial(work, function, draw, dtype),
            IN_THE_TAILS,
            tracked=function == "ndtri",
        )
        for function, where, draw in TAILS
        for dtype in WIDE
    ),
    *(
        ordinary(f, dtype, IN_16_BITS, at_most(1.2, of="our float32"))
        for f in FIRST_THREE
        for dtype in ("float16", "bfloat16")
    ),
]
