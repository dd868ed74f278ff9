"""mean, var, norm, logsumexp and cumsum."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilewise._native.rows import RowCall
from tilewise._operands.arrays import as_real_array
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run, run_for
from tilewise._rows import checked_number, plan_passes, plan_text

Function = TypeVar("Function", bound=Callable[..., Any])

# The sections that the docstrings of the reductions share.
_SECTIONS = """\
Parameters
----------
x : array_like
    Real numbers, in at least one dimension.
axis : int, tuple of int or None
    The axes to reduce, or None for all. It may be left out only if `x` is a vector.
{}keepdims : bool, default False
    Whether the result keeps those axes, with length 1.
out : ndarray or Tensor, optional
    Where to write the result. It must have exactly the result's shape and dtype.

Returns
-------
ndarray or scalar
    Floats keep their dtype, and the 16-bit ones are computed in float32. Integers and booleans
    become float64.

Raises
------
TypeError
    If `x` is not real, or `axis` is missing or is not made of integers.
ValueError
    If `x` has no such axis, or `axis` is empty or names an axis twice.

"""
_DDOF = """\
ddof : float, default 0
    The divisor is the number of elements less this. Pass 1 for the unbiased estimate.
"""


class _OnlyAxis:
    """The default `axis`. NumPy's is every axis and `sum`'s the last, which agree for a vector."""

    def __repr__(self) -> str:
        return "<a vector's axis>"


_ONLY_AXIS: Any = _OnlyAxis()


def _reduction(function: Function) -> Function:
    """Complete a function's docstring."""
    if function.__doc__:
        sections = _SECTIONS.format(_DDOF * ("ddof" in inspect.signature(function).parameters))
        text = inspect.cleandoc(function.__doc__)
        function.__doc__ = text.replace("Examples\n", f"{sections}Examples\n")
    return function


@_reduction
def mean(x: Any, axis: Any = _ONLY_AXIS, *, keepdims: bool = False, out: Any = None) -> Any:
    """Compute the arithmetic mean, in the order of `sum`.

    It is finite whenever the elements are, even if their sum would overflow. The mean of nothing
    is NaN.

    Examples
    --------
    >>> x = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    >>> tw.mean(x, 0)
    array([2.5, 3.5, 4.5])
    >>> print(tw.mean(x, None))
    3.5
    """
    return _along("mean", x, axis, keepdims, out)


@_reduction
def var(
    x: Any, axis: Any = _ONLY_AXIS, *, ddof: float = 0, keepdims: bool = False, out: Any = None
) -> Any:
    """Compute the variance: `sum((x - mean)**2) / (n - ddof)`, for `n` elements.

    It stays accurate when the mean is far larger than the spread. As in NumPy, it is inf or NaN
    if `n` is not more than `ddof`.

    Examples
    --------
    >>> x = np.float32([1e6, 1e6 + 1, 1e6 + 2])
    >>> print(tw.var(x, ddof=1))
    1.0
    """
    if type(ddof) is not int or not 0 <= ddof <= 1:
        ddof = checked_number("ddof", ddof)
    return _along("var", x, axis, keepdims, out, ddof)


@_reduction
def norm(x: Any, axis: Any = _ONLY_AXIS, *, keepdims: bool = False, out: Any = None) -> Any:
    """Compute the Euclidean norm, `sqrt(sum(x**2))`. Over two axes it is the Frobenius norm.

    It is accurate over the whole range of the dtype, even where the squares would overflow or
    underflow.

    Examples
    --------
    >>> tw.norm([[3.0, 4.0], [0.0, 1e300]], -1)
    array([5.e+000, 1.e+300])
    """
    return _along("norm", x, axis, keepdims, out)


@_reduction
def logsumexp(x: Any, axis: Any = _ONLY_AXIS, *, keepdims: bool = False, out: Any = None) -> Any:
    """Compute `log(sum(exp(x)))`, without overflow or underflow.

    Padding the end of an axis with -inf changes no bit. With no other elements, the result is -inf.

    Examples
    --------
    >>> tw.logsumexp([[0.0, 0.0], [-5000.0, -np.inf]], 1).tolist()
    [0.6931471805599453, -5000.0]
    """
    return _along("logsumexp", x, axis, keepdims, out)


def cumsum(x: Any, axis: int = _ONLY_AXIS, *, out: Any = None) -> Any:
    """Compute the running totals along one axis.

    The elements are added one after another in float64, and each total is then rounded to the
    dtype. So a result depends only on the elements up to it, and never falls while they are not
    negative. For a million such float32 elements it is within 0.51 ULP.

    Parameters
    ----------
    x : array_like
        Real numbers, in at least one dimension.
    axis : int
        The axis to add along. It may be left out only if `x` is a vector.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray
        An array with the shape of `x`. Floats keep their dtype, and integers become float64.

    Raises
    ------
    TypeError
        If `x` is not real, or `axis` is missing or is not one integer.
    ValueError
        If `x` has no such axis.

    Examples
    --------
    >>> tw.cumsum([0.5, 0.25, 0.25])
    array([0.5 , 0.75, 1.  ])
    """
    return _along("cumsum", x, axis, False, out)


def _along(function: str, x: Any, axis: Any, keepdims: bool, out: Any, ddof: float = 0) -> Any:
    if type(x) is np.ndarray and out is None and axis is not _ONLY_AXIS:
        return run(plan_passes, RowCall(function, x, axis, keepdims, None, None, 0.0, None, ddof))
    return _compute(function, x, axis, keepdims, out, ddof)


@breaks_graph
def _compute(function: str, x: Any, axis: Any, keepdims: bool, out: Any, ddof: float) -> Any:
    array = as_real_array("x", x)
    if axis is _ONLY_AXIS:
        if array.ndim > 1:
            raise TypeError(f"axis must be given unless x is a vector, got shape {array.shape}")
        axis = 0
    return run_for(x, plan_passes, RowCall(function, array, axis, keepdims, ddof=ddof), out)


describe_with(plan_text, RowCall, mean, var, norm, logsumexp, cumsum)
