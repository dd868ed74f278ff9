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
from tilewise._tiling.rows import RowPlan, plan_rows

_PLAIN = np.ndarray, type(None)  # operands that need no conversion


def sum(x: Any, axis: int = -1, *, keepdims: bool = False, out: Any = None) -> Any:
    """Sum along one axis, in an order that depends on neither the layout nor the threads.

    Floats keep their dtype, and the 16-bit ones are summed in float32. Integers become float64.
    Zeros after a row's end change no bit. `out` must have exactly the result's shape and dtype.
    """
    if type(x) is np.ndarray and out is None:
        return run(plan_rows, RowCall("sum", x, axis, keepdims))
    return _compute(out, "sum", x, axis, keepdims)


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` along one axis, without overflow.

    -inf after a row's end changes no bit. A row that holds NaN or +inf, or only -inf, gives NaN.
    Dtypes are as in `sum`, and `out` may be `x`.
    """
    if type(x) is np.ndarray and out is None:
        return run(plan_rows, RowCall("softmax", x, axis))
    return _compute(out, "softmax", x, axis)


def log_softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """The logarithm of `softmax`, which stays finite where that would round to 0."""
    if type(x) is np.ndarray and out is None:
        return run(plan_rows, RowCall("log_softmax", x, axis))
    return _compute(out, "log_softmax", x, axis)


def layer_norm(
    x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last axis.

    The variance is the biased one. `weight` and `bias` are vectors as long as that axis, of any
    dtype. The result's dtype follows `x` as in `sum`, and `out` may be `x`.
    """
    return _norm("layer_norm", x, weight, bias, eps, out)


def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axis. Otherwise as `layer_norm`."""
    return _norm("rms_norm", x, weight, None, eps, out)


def _norm(function: str, x: Any, weight: Any, bias: Any, eps: float, out: Any) -> Any:
    is_plain = type(x) is np.ndarray and type(weight) in _PLAIN and type(bias) in _PLAIN
    if is_plain and out is None and type(eps) is float and 0 <= eps < math.inf:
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
    axis: int = -1,
    keepdims: bool = False,
    weight: Any = None,
    bias: Any = None,
    eps: float = 0.0,
) -> Any:
    array = as_real_array("x", x)
    weight, bias = _parameter("weight", weight, x), _parameter("bias", bias, x)
    call = RowCall(function, array, axis, keepdims, weight, bias, checked_number("eps", eps, 0))
    return run_for(x, plan_rows, call, out)


def _parameter(name: str, value: Any, x: Any) -> Array | None:
    if value is None:
        return None
    array = as_real_array(name, value)
    if array is value or array.ndim != 1:
        return array
    return labels.follow(array, labels.axes_of(value), labels.axes_of(x), {0: -1}, f"x and {name}")


def _describe(call: RowCall, plan: RowPlan) -> str:
    sizes = call.sizes
    cut = f", in segments of {plan.segment:,}" if plan.segments > 1 else ""
    return (
        f"{sizes.stacks * sizes.sheets * sizes.rows:,} rows of {sizes.length:,} "
        f"in float{8 * sizes.real_bytes}{', side by side' * sizes.side_by_side}\n"
        f"  threads: {plan.cores}, taking {plan.shares} shares\n"
        f"  tiles: up to {plan.sheets * plan.rows:,} rows{cut}"
    )


describe_with(_describe, RowCall, sum, softmax, log_softmax, layer_norm, rms_norm)
