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

# The sections that the docstrings of all functions of one operand share.
_UNARY_SECTIONS = """\
Parameters
----------
{0} : array_like
    Real numbers.
out : ndarray or Tensor, optional
    Where to write the result. It must have exactly the result's shape and dtype. It may be `{0}`.

Returns
-------
ndarray or scalar
    The result for each element. Floats keep their dtype, and integers become float64. Labelled,
    masked and lazy arrays give their own kind.

Raises
------
TypeError
    If `{0}` is not real or has a unit, or if `out` has the wrong dtype.
ValueError
    If `out` has the wrong shape.

"""


def plan_text(call: ElementwiseCall, plan: ElementwisePlan) -> str:
    return (
        f"{math.prod(call.shape):,} elements {call.method}\n"
        f"  threads: {plan.cores}, taking blocks of up to {plan.block:,} elements\n"
        f"  tiles: up to {plan.tile:,} elements"
    )


def _elementwise(function: Function) -> Function:
    """Register a function and complete its docstring. Its name selects the kernel."""
    parameters = inspect.signature(function).parameters
    _operand_names[function] = [name for name in parameters if name not in ("out", "equal_nan")]
    describe_with(plan_text, ElementwiseCall, function, defers=True)
    if len(_operand_names[function]) == 1 and function.__doc__:
        sections = _UNARY_SECTIONS.format(*_operand_names[function])
        function.__doc__ = inspect.cleandoc(function.__doc__).replace(
            "Examples\n", f"{sections}Examples\n"
        )
    return function


@_elementwise
def acosh(x: Any, /, out: Any = None) -> Any:
    """Compute the inverse hyperbolic cosine.

    The result is +0 at 1, inf at inf, and NaN below 1. The error is at most 1 ULP.

    Examples
    --------
    >>> tw.acosh([1.0, 2.0, 0.5])
    array([0.       , 1.3169579,       nan])
    """
    return _apply(acosh, (x,), out)


@_elementwise
def ndtri(p: Any, /, out: Any = None) -> Any:
    """Compute the quantile of the standard normal distribution, the inverse of `ndtr`.

    The result is -inf at 0, +0 at 0.5, inf at 1, and NaN outside [0, 1]. The error is at most 1
    ULP, or 2 in float64.

    Examples
    --------
    >>> tw.ndtri([0.5, 0.975])
    array([0.        , 1.95996398])
    """
    return _apply(ndtri, (p,), out)


@_elementwise
def ndtr(x: Any, /, out: Any = None) -> Any:
    """Compute the cumulative distribution function of the standard normal distribution.

    It stays accurate far into the lower tail. The error is at most 1 ULP, or 2 in float64.

    Examples
    --------
    >>> tw.ndtr([0.0, -30.0])
    array([5.00000000e-001, 4.90671393e-198])
    """
    return _apply(ndtr, (x,), out)


@_elementwise
def isclose(
    a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False, *, out: Any = None
) -> Any:
    """Test which elements of two arrays are equal within a tolerance.

    A pair is close if `a == b`, or if `b` is finite and `abs(a - b) <= atol + rtol * abs(b)`.

    Parameters
    ----------
    a, b : array_like
        Real or complex numbers, which broadcast and promote as in NumPy 2. The 16-bit floats are
        compared in float32, and two integers are subtracted exactly.
    rtol, atol : float or array_like, default 1e-5 and 1e-8
        The relative and absolute tolerances. They broadcast too.
    equal_nan : bool, default False
        Whether NaN is close to NaN.
    out : ndarray or Tensor, optional
        Where to write the result. It must be boolean, with exactly the result's shape.

    Returns
    -------
    ndarray of bool
        True for each pair that is close. Labelled, masked and lazy operands give their own kind.

    Raises
    ------
    TypeError
        If an operand is not numeric, or the units differ.
    ValueError
        If the shapes do not broadcast.

    See Also
    --------
    allclose, compare

    Examples
    --------
    >>> tw.isclose([1.0, 1.1, np.nan], [1.000001, 1.0, np.nan], equal_nan=True)
    array([ True, False,  True])
    """
    return _apply(isclose, (a, b, rtol, atol), out, equal_nan)


@_elementwise
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Test whether two arrays are equal within a tolerance everywhere.

    On plain arrays it stops at the first tile that holds a mismatch.

    Parameters
    ----------
    a, b : array_like
        Real or complex numbers, as in `isclose`.
    rtol, atol : float or array_like, default 1e-5 and 1e-8
        The relative and absolute tolerances.
    equal_nan : bool, default False
        Whether NaN is close to NaN.

    Returns
    -------
    bool
        Whether `isclose` is true for every pair.

    Raises
    ------
    TypeError
        If an operand is not numeric, or the units differ.
    ValueError
        If the shapes do not broadcast.

    Examples
    --------
    >>> tw.allclose([0.1 + 0.2, 1.0], [0.3, 1.0])
    True
    """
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
