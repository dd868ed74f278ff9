"""acosh, ndtri, ndtr, isclose and allclose."""

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilewise._native.elementwise import ElementwiseCall, are_plain
from tilewise._operands import containers, labels, meaning
from tilewise._operands.arrays import NUMBERS, are_bare
from tilewise._operands.inputs import as_inputs
from tilewise._operands.tensors import is_traced, untraced
from tilewise._plans import describe_with, run, run_for
from tilewise._tiling.elementwise import ElementwisePlan, plan_elementwise

Function = TypeVar("Function", bound=Callable[..., Any])

_operand_names: dict[Callable[..., Any], list[str]] = {}


def plan_text(call: ElementwiseCall, plan: ElementwisePlan) -> str:
    return (
        f"{math.prod(call.shape):,} elements {call.method}\n"
        f"  threads: {plan.cores}, taking blocks of up to {plan.block:,} elements\n"
        f"  tiles: up to {plan.tile:,} elements"
    )


def _elementwise(function: Function) -> Function:
    """Register a function for error messages and `show_plan`. Its name selects the kernel."""
    parameters = inspect.signature(function).parameters
    _operand_names[function] = [name for name in parameters if name not in ("out", "equal_nan")]
    describe_with(plan_text, ElementwiseCall, function, defers=True)
    return function


@_elementwise
def acosh(x: Any, /, out: Any = None) -> Any:
    """Inverse hyperbolic cosine, within 1 ULP. NaN below 1, without a warning.

    Floats keep their dtype, and integers become float64. `out` must have exactly the result's
    shape and dtype, and may be `x`.
    """
    return _apply(acosh, (x,), out)


@_elementwise
def ndtri(p: Any, /, out: Any = None) -> Any:
    """Quantile of the standard normal distribution, the inverse of `ndtr`. NaN outside [0, 1].

    Within 1 ULP, or 2 in float64. Dtypes and `out` are as in `acosh`.
    """
    return _apply(ndtri, (p,), out)


@_elementwise
def ndtr(x: Any, /, out: Any = None) -> Any:
    """Cumulative distribution function of the standard normal distribution.

    Within 1 ULP, or 2 in float64, far into the lower tail. Dtypes and `out` are as in `acosh`.
    """
    return _apply(ndtr, (x,), out)


@_elementwise
def isclose(
    a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False, *, out: Any = None
) -> Any:
    """Where `a == b`, or `|a - b| <= atol + rtol * |b|` with `b` finite.

    All four broadcast. `a` and `b` may be complex, and promote as in NumPy 2; 16-bit floats are
    compared in float32, and two integers are subtracted exactly. With `equal_nan`, NaN is close to
    NaN.
    """
    return _apply(isclose, (a, b, rtol, atol), out, equal_nan)


@_elementwise
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere. Stops at the first tile where it does not."""
    operands: tuple[Any, ...] = (a, b, rtol, atol)
    if not are_plain(operands):
        if is_traced():
            return untraced(allclose, a, b, rtol, atol, equal_nan)
        if not are_bare(operands):
            operands = _without_units(operands)
            if any(map(containers.is_container, operands)):
                return _containers_are_close(*operands, equal_nan=equal_nan)
        operands = as_inputs(_operand_names[allclose], operands)
    is_close: bool = run(plan_elementwise, ElementwiseCall("allclose", operands, equal_nan))
    return is_close


def _containers_are_close(a: Any, b: Any, *tolerances: Any, equal_nan: bool) -> bool:
    if not labels.all_have_partners((a, b, *tolerances)):
        return False
    # A missing tolerance becomes NaN, and so leaves no element out.
    rtol, atol = (x.astype(float) if _may_be_missing(x) else x for x in tolerances)
    close = isclose(a, b, rtol, atol, equal_nan)
    if not containers.all_true(close):
        return False
    if not _may_be_missing(close) or containers.all_true(~close.isna()):
        return True
    gaps = [x.isna() if _may_be_missing(x) else ~isclose(x, x, 0, 0) for x in (a, b)]
    return containers.all_true(isclose(gaps[0], gaps[1], 0, 0))


def _may_be_missing(value: object) -> bool:
    return hasattr(type(value), "isna")


def _without_units(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Only a comparison can take units: every other function refuses them as it reads them."""
    if len(operands) < 4:
        return operands
    a, b, rtol, atol = operands
    a, b, atol = meaning.in_one_unit(a, b, atol)
    return a, b, rtol, atol


def _apply(
    function: Callable[..., Any], operands: tuple[Any, ...], out: Any, equal_nan: bool = False
) -> Any:
    if are_plain(operands) and (out is None or type(out) is np.ndarray):
        return run(plan_elementwise, ElementwiseCall(function.__name__, operands, equal_nan), out)
    if is_traced():
        return untraced(_apply, function, operands, out, equal_nan)
    names = _operand_names[function]
    if not are_bare((*operands, out)):
        operands = _without_units(operands)
        if any(map(containers.is_container, operands)) or meaning.is_masked_array(out):
            named = dict(zip(names, operands, strict=True))
            options = {"equal_nan": True} if equal_nan else {}
            return containers.apply(function, named, out, **options)
    call = ElementwiseCall(function.__name__, as_inputs(names, operands), equal_nan)
    first = next((x for x in operands if type(x) not in NUMBERS), None)
    return run_for(first, plan_elementwise, call, out)
