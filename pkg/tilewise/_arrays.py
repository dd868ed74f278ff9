"""Checks and conversions that the arguments of every family share."""

import operator
import reprlib
import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tilewise._native.runtime import call_in_default_float_mode

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOATS = (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
FLOAT_NAMES = "float16, bfloat16, float32 or float64"


def is_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch, so tilewise need not.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _tensor_as_array(name: str, tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, got a tensor on {tensor.device}")
    if tensor.requires_grad:
        raise ValueError(f"{name} needs a gradient, which this function lacks: use {name}.detach()")
    try:
        if tensor.dtype is torch.bfloat16:
            array = tensor.resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
        else:
            array = tensor.resolve_neg().numpy()
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} must be a dense tensor of real numbers: {error}") from None
    return np.asarray(array)


def as_array(name: str, value: object) -> Array:
    """View an array or a tensor as a plain ndarray, and convert anything else."""
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        return _tensor_as_array(name, value)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def as_real_array(name: str, value: object) -> Array:
    """Like `as_array`, for what the kernels read: the four floats, integers and booleans."""
    array = as_array(name, value)
    if native(array.dtype) not in FLOATS and array.dtype.kind not in "biu":
        got = reprlib.repr(value) if array.dtype == object and not array.ndim else array.dtype
        raise TypeError(f"{name} must hold integers, {FLOAT_NAMES}, got {got}")
    return array


def cast(array: Array, dtype: DType) -> Array:
    """Convert, if needed, without a warning and whatever the caller's floating-point mode."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return call_in_default_float_mode(lambda: array.astype(dtype))


def as_output(name: str, out: object, shape: tuple[int, ...], dtype: DType) -> Array:
    """Check that `out` can take a result, and view it as a plain ndarray."""
    if not isinstance(out, np.ndarray) and not is_tensor(out):
        raise TypeError(f"{name} must be an array or a tensor, got {type(out).__name__}")
    array = as_array(name, out)
    if array.dtype != dtype:
        raise TypeError(f"{name} must have dtype {dtype}, got {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    if not array.flags.writeable:
        raise ValueError(f"{name} must be writable")
    if 0 in array.strides and array.size and _repeats_elements(array):
        raise ValueError(f"{name} must not be a broadcast view, got strides {array.strides}")
    if not isinstance(out, np.ndarray):
        _claim_tensor(name, out)
    return array


def _claim_tensor(name: str, tensor: Any) -> None:
    if tensor.is_neg():
        raise ValueError(f"{name} must not be a negated view: use {name}.resolve_neg()")
    # Autograd may have saved the old values, and must notice that they are gone.
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def _repeats_elements(array: Array) -> bool:
    return any(n > 1 and step == 0 for n, step in zip(array.shape, array.strides, strict=True))


def returned_like(first: object, result: Array) -> Any:
    """Return a new result as a tensor, without a copy, if the call's first array was one."""
    if type(first) is np.ndarray or not is_tensor(first):
        return result
    torch = sys.modules["torch"]
    if result.dtype == BFLOAT16:
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)


def checked_integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        integer = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {reprlib.repr(value)}") from None
    if not low <= integer <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {integer}")
    return integer
