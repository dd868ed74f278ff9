"""sum, softmax, log_softmax, layer_norm and rms_norm."""

import math
import reprlib
from numbers import Real
from typing import Any

import numpy as np

from tilewise._native.rows import RowCall
from tilewise._operands import labels
from tilewise._operands.arrays import Array, as_real_array
from tilewise._operands.inputs import as_float
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run, run_for
from tilewise._tiling.machine import Machine
from tilewise._tiling.rows import RowPlan, RowSizes, plan_rows

_PLAIN = np.ndarray, type(None)  # operands that need no conversion


def sum(x: Any, axis: Any = -1, *, keepdims: bool = False, out: Any = None) -> Any:
    """Sum along axes, in an order that depends on neither the layout nor the threads.

    Unlike `numpy.sum`, this sums the last axis by default, not the whole array. Zeros after the
    end of an axis do not change a sum by a bit. Several axes are summed from the last to the first.

    Parameters
    ----------
    x : array_like
        Real numbers, in at least one dimension.
    axis : int, tuple of int or None, default -1
        The axes to sum, or None for all.
    keepdims : bool, default False
        Whether the result keeps those axes, with length 1.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.

    Returns
    -------
    ndarray or scalar
        The sums. Floats keep their dtype, and the 16-bit ones are summed in float32. Integers and
        booleans become float64, so their sum is rounded beyond 2**53.

    Raises
    ------
    TypeError
        If `x` is not real, or `axis` is not made of integers.
    ValueError
        If `x` has no such axis, or `axis` is empty or names an axis twice.

    Examples
    --------
    >>> x = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    >>> tw.sum(x)
    array([ 6., 15.])
    >>> tw.sum(x, axis=0)
    array([5., 7., 9.])
    >>> print(tw.sum(x, axis=None))
    21.0
    """
    if type(x) is np.ndarray and out is None:
        planner = plan_rows if type(axis) is int else plan_passes
        return run(planner, RowCall("sum", x, axis, keepdims))
    return _compute(out, "sum", x, axis, keepdims)


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """Compute `exp(x) / sum(exp(x))` along one axis, without overflow.

    Padding the end of a row with -inf changes no bit of its other results. As in PyTorch, a row
    that holds NaN or +inf, or only -inf, gives NaN.

    Parameters
    ----------
    x : array_like
        Real numbers, in at least one dimension.
    axis : int, default -1
        The axis along which the results sum to 1.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray
        An array with the shape of `x`. Floats keep their dtype, and integers become float64.

    Raises
    ------
    TypeError
        If `x` is not real, or `axis` is not one integer.
    ValueError
        If `x` has no such axis.

    Examples
    --------
    >>> tw.softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    if type(x) is np.ndarray and out is None:
        return run(plan_rows, RowCall("softmax", x, axis))
    return _compute(out, "softmax", x, axis)


def log_softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """Compute the logarithm of `softmax`. It stays finite where `softmax` would round to 0.

    Parameters
    ----------
    x : array_like
        Real numbers, in at least one dimension.
    axis : int, default -1
        The axis along which to normalise.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray
        An array with the shape of `x`. Floats keep their dtype, and integers become float64.

    Raises
    ------
    TypeError
        If `x` is not real, or `axis` is not one integer.
    ValueError
        If `x` has no such axis.

    Examples
    --------
    >>> print(tw.log_softmax([0.0, -2000.0])[1])
    -2000.0
    """
    if type(x) is np.ndarray and out is None:
        return run(plan_rows, RowCall("log_softmax", x, axis))
    return _compute(out, "log_softmax", x, axis)


def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None
) -> Any:
    """Compute `(x - mean) / sqrt(variance + eps) * weight + bias` over the last axis.

    The variance is the biased one. A row whose squares would overflow or underflow is rescaled
    first, so the function is accurate over the whole range of the dtype.

    Parameters
    ----------
    x : array_like, shape (..., n)
        Real numbers.
    weight, bias : array_like, shape (n,), optional
        The scale and the shift, of any real dtype.
    eps : float, default 1e-5
        Added to the variance.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray, shape (..., n)
        The normalised rows. Floats keep the dtype of `x`, and integers become float64.

    Raises
    ------
    TypeError
        If an operand is not real.
    ValueError
        If `weight` or `bias` has the wrong shape, or `eps` is negative or not finite.

    Examples
    --------
    >>> tw.layer_norm([[1.0, 3.0], [10.0, 50.0]], bias=[0, 5], eps=0.0)
    array([[-1.,  6.],
           [-1.,  6.]])
    """
    return _norm("layer_norm", x, weight, bias, eps, out)


def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """Compute `x / sqrt(mean(x**2) + eps) * weight` over the last axis.

    Like `layer_norm`, it is accurate over the whole range of the dtype.

    Parameters
    ----------
    x : array_like, shape (..., n)
        Real numbers.
    weight : array_like, shape (n,), optional
        The scale, of any real dtype.
    eps : float, default 1e-6
        Added to the mean square.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray, shape (..., n)
        The normalised rows. Floats keep the dtype of `x`, and integers become float64.

    Raises
    ------
    TypeError
        If an operand is not real.
    ValueError
        If `weight` has the wrong shape, or `eps` is negative or not finite.

    Examples
    --------
    >>> tw.rms_norm([1.0, 7.0], eps=0.0)
    array([0.2, 1.4])
    """
    return _norm("rms_norm", x, weight, None, eps, out)


def _norm(function: str, x: Any, weight: Any, bias: Any, eps: float, out: Any) -> Any:
    is_plain = type(x) is np.ndarray and type(weight) in _PLAIN and type(bias) in _PLAIN
    if is_plain and out is None and type(eps) is float and 0.0 <= eps < math.inf:
        return run(plan_rows, RowCall(function, x, -1, False, weight, bias, eps))
    return _compute(out, function, x, -1, False, weight, bias, eps)


def checked_number(name: str, value: Any, low: float = -math.inf) -> float:
    if type(value) is not float:
        array = as_real_array(name, as_float(name, value) if isinstance(value, Real) else value)
        if array.ndim:
            raise TypeError(f"{name} must be a number, got {reprlib.repr(value)}")
        value = float(array)
    if not (math.isfinite(value) and value >= low):
        wanted = "finite" if low == -math.inf else f"finite and at least {low}"
        raise ValueError(f"{name} must be {wanted}, got {value}")
    number: float = value
    return number


@breaks_graph
def _compute(
    out: Any,
    function: str,
    x: Any,
    axis: Any = -1,
    keepdims: bool = False,
    weight: Any = None,
    bias: Any = None,
    eps: float = 0.0,
) -> Any:
    array = as_real_array("x", x)
    weight, bias = as_parameter("weight", weight, x), as_parameter("bias", bias, x)
    call = RowCall(function, array, axis, keepdims, weight, bias, checked_number("eps", eps, 0))
    return run_for(x, plan_passes, call, out)


def as_parameter(name: str, value: Any, x: Any, axis: int = -1) -> Array | None:
    """A norm's weight or bias, with its labels in the order of those along that axis of `x`."""
    if value is None:
        return None
    array = as_real_array(name, value)
    if array is value or array.ndim != 1:
        return array
    own, others = labels.axes_of(value), labels.axes_of(x)
    return labels.follow(array, own, others, {0: axis}, f"x and {name}")


def plan_passes(sizes: RowSizes | list[RowSizes], machine: Machine) -> RowPlan | list[RowPlan]:
    """Plan any `RowCall`, even one that has a pass for each of several axes."""
    if not isinstance(sizes, list):
        return plan_rows(sizes, machine)
    plans = [plan_rows(sizes[0], machine)]
    if plans[0].cores > 1:  # the cores whose caches hold a pass's input should also read it
        wake = machine.wake_nanoseconds // 4
        machine = Machine(machine.cores, machine.l1, machine.l2, machine.l3, wake)
    return plans + [plan_rows(each, machine) for each in sizes[1:]]


def plan_text(call: RowCall, plan: RowPlan | list[RowPlan]) -> str:
    if isinstance(plan, list):
        return "\nthen ".join(map(_pass_text, call.sizes, plan))
    return _pass_text(call.sizes, plan)


def _pass_text(sizes: RowSizes, plan: RowPlan) -> str:
    cut = f", in segments of {plan.segment:,}" if plan.segments > 1 else ""
    return (
        f"{sizes.stacks * sizes.sheets * sizes.rows:,} rows of {sizes.length * sizes.inner:,} "
        f"in float{8 * sizes.real_bytes}{', side by side' * sizes.side_by_side}\n"
        f"  threads: {plan.cores}, taking {plan.shares} shares\n"
        f"  tiles: up to {plan.sheets * plan.rows:,} rows{cut}"
    )


describe_with(plan_text, RowCall, sum, softmax, log_softmax, layer_norm, rms_norm)
