"""sum, softmax, log_softmax, layer_norm and rms_norm.

The functions named `*_into` are for the PyTorch operators. They take plain ndarrays of real
numbers, with any strides, check only what keeps memory safe, and write to an `out` of any of the
four floats. The work is done in float64 if `out` is float64, and otherwise in float32, with one
rounding to a 16-bit `out`. `out` may overlap the inputs, but not itself.
"""

import inspect
import math
import reprlib
from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

import numpy as np

from tilewise._native import runtime
from tilewise._native.rows import RowCall, ordinary_call
from tilewise._operands import labels
from tilewise._operands.arrays import (
    FLOAT64,
    Array,
    DType,
    as_output,
    as_real_array,
    checked_integer,
    native,
    returned_like,
)
from tilewise._operands.inputs import as_float
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describes, unallocated
from tilewise._tiling.rows import plan_rows

_Prepared = tuple[RowCall, Array, tuple[int, ...]]  # with x, and the shape of the result


def sum(x: Any, axis: int = -1, *, keepdims: bool = False, out: Any = None) -> Any:
    """Sum along one axis, in an order that depends on neither the layout nor the threads.

    Floats keep their dtype, and the 16-bit ones are summed in float32. Integers become float64.
    Zeros after a row's end change no bit. `out` must have exactly the result's shape and dtype.
    """
    if type(x) is np.ndarray and out is None and (call := ordinary_call("sum", x, axis, keepdims)):
        return call.run(plan_rows(call.sizes, runtime.machine()))
    return _compute(x, out, _prepare_sum, x, axis, keepdims)


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` along one axis, without overflow.

    -inf after a row's end changes no bit. A row that holds NaN or +inf, or only -inf, gives NaN.
    Dtypes are as in `sum`, and `out` may be `x`.
    """
    if type(x) is np.ndarray and out is None and (call := ordinary_call("softmax", x, axis)):
        return call.run(plan_rows(call.sizes, runtime.machine()))
    return _compute(x, out, _prepare_softmax, "softmax", x, axis)


def log_softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """The logarithm of `softmax`, which stays finite where that would round to 0."""
    if type(x) is np.ndarray and out is None and (call := ordinary_call("log_softmax", x, axis)):
        return call.run(plan_rows(call.sizes, runtime.machine()))
    return _compute(x, out, _prepare_softmax, "log_softmax", x, axis)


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
    is_bare = type(x) is np.ndarray and out is None
    if is_bare and (call := ordinary_call(function, x, -1, False, weight, bias, eps)):
        return call.run(plan_rows(call.sizes, runtime.machine()))
    return _compute(x, out, _prepare_norm, function, x, weight, bias, eps)


def reduce_into(function: Literal["sum", "mean", "norm"], x: Array, axis: int, out: Array) -> None:
    """Each row's sum, its sum over its length, or the square root of its sum of squares.

    `out` has the shape of `x` without `axis`, or with a length of 1 there.
    """
    _run(RowCall(function, x, axis), out)


def softmax_into(
    function: Literal["softmax", "log_softmax"], x: Array, axis: int, out: Array
) -> None:
    _run(RowCall(function, x, axis), out)


def norm_into(
    function: Literal["layer_norm", "rms_norm"],
    x: Array,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    out: Array,
    means: Array | None = None,
    scales: Array | None = None,
) -> None:
    """A norm over the last axis, and each row's mean and `1 / sqrt(variance + eps)` if asked for.

    `means` and `scales` are contiguous, of any shape with an element for each row, and have the
    dtype of the work. For `rms_norm`, `bias` is ignored, and the mean counts as 0.
    """
    _run(RowCall(function, x, -1, weight, bias, eps), out, means, scales)


def _run(
    call: RowCall, out: Array, means: Array | None = None, scales: Array | None = None
) -> None:
    if call.write_to(out, means, scales):
        call.run(plan_rows(call.sizes, runtime.machine()))
    else:
        apart = np.empty_like(out)
        call.write_to(apart, means, scales)
        call.run(plan_rows(call.sizes, runtime.machine()))
        np.copyto(out, apart)


def float_of(array: Array) -> DType:
    dtype = array.dtype
    return native(dtype) if runtime.holds_floats(array) else FLOAT64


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


def _rows_of(x: Any) -> Array:
    array = as_real_array("x", x)
    if not array.ndim:
        raise ValueError("x must have at least 1 dimension, got a scalar")
    return array


def _checked_axis(axis: Any, ndim: int) -> int:
    if type(axis) is int and -ndim <= axis < ndim:
        return axis % ndim
    return checked_integer("axis", axis, -ndim, ndim - 1) % ndim


def _prepare_sum(x: Any, axis: int, keepdims: bool) -> _Prepared:
    array = _rows_of(x)
    axis, shape = _checked_axis(axis, array.ndim), array.shape
    kept = (1,) if keepdims else ()
    return RowCall("sum", array, axis), array, shape[:axis] + kept + shape[axis + 1 :]


def _prepare_softmax(function: str, x: Any, axis: int) -> _Prepared:
    array = _rows_of(x)
    return RowCall(function, array, _checked_axis(axis, array.ndim)), array, array.shape


def _prepare_norm(function: str, x: Any, weight: Any, bias: Any, eps: float) -> _Prepared:
    array = _rows_of(x)
    weight, bias = _parameter("weight", weight, x), _parameter("bias", bias, x)
    call = RowCall(function, array, -1, weight, bias, checked_number("eps", eps, 0))
    return call, array, array.shape


def _parameter(name: str, value: Any, x: Any) -> Array | None:
    if value is None:
        return None
    array = as_real_array(name, value)
    if array is value or array.ndim != 1:
        return array
    return labels.follow(array, labels.axes_of(value), labels.axes_of(x), {0: -1}, f"x and {name}")


def _order_of(x: Array) -> Literal["C", "F"]:
    return "F" if x.flags.fnc else "C"


@breaks_graph
def _compute(first: Any, out: Any, prepare: Callable[..., _Prepared], *arguments: Any) -> Any:
    call, x, shape = prepare(*arguments)
    if out is not None:
        _run(call, as_output("out", out, shape, float_of(x)))
        return out
    result = np.empty(shape, float_of(x), _order_of(x))
    _run(call, result)
    returned = returned_like(first, result)
    return returned if shape or returned is not result else result[()]


def _register(function: Callable[..., Any], prepare: Callable[..., _Prepared]) -> None:
    @describes(function)
    def describe(*args: Any, **kwargs: Any) -> str:
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        out = bound.arguments.pop("out")
        call, x, shape = prepare(**bound.arguments)
        if out is None:
            call.write_to(unallocated(shape, float_of(x), _order_of(x)))
        else:
            call.write_to(as_output("out", out, shape, float_of(x)))
        sizes = call.sizes
        plan = plan_rows(sizes, runtime.machine())
        cut = f", in segments of {plan.segment:,}" if plan.segments > 1 else ""
        return (
            f"{sizes.stacks * sizes.sheets * sizes.rows:,} rows of {sizes.length:,} "
            f"in float{8 * sizes.real_bytes}{', side by side' * sizes.side_by_side}\n"
            f"  threads: {plan.cores}, taking {plan.shares} shares\n"
            f"  tiles: up to {plan.sheets * plan.rows:,} rows{cut}"
        )


_register(sum, _prepare_sum)
_register(softmax, lambda x, axis: _prepare_softmax("softmax", x, axis))
_register(log_softmax, lambda x, axis: _prepare_softmax("log_softmax", x, axis))
_register(layer_norm, lambda **arguments: _prepare_norm("layer_norm", **arguments))
_register(rms_norm, lambda **arguments: _prepare_norm("rms_norm", bias=None, **arguments))
