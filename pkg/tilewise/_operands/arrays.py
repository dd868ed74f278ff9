"""Checks and conversions that the arguments of every family share."""

import operator
import reprlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilewise._native.calls import check_output
from tilewise._native.runtime import call_in_default_float_mode, holds_reals
from tilewise._operands import tensors
from tilewise._operands.meaning import bare_numbers
from tilewise._operands.tensors import is_tensor

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOAT_NAMES = "float16, bfloat16, float32 or float64"
NUMBERS = (float, int, bool, complex)

_SCALARS = [np.dtype(code).type for code in "?bhilqBHILQefd"]
_bare_types: set[type] = {np.ndarray, type(None), *NUMBERS, *_SCALARS}


def are_bare(values: tuple[object, ...]) -> bool:
    """A quick test that the values' types allow no unit, mask or labels."""
    if _bare_types.issuperset(map(type, values)):
        return True
    _bare_types.update(type(x) for x in values if is_tensor(x))
    return _bare_types.issuperset(map(type, values))


def as_array(name: str, value: object) -> Array:
    """View an array or a tensor as a plain ndarray, and convert anything else.

    An operand with a unit, a mask or a derivative is refused. Labels are dropped: a function that
    matches the axes of two operands then calls `labels.follow`.
    """
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        return tensors.checked_view(name, value)
    return bare_numbers(name, value)


def as_real_array(name: str, value: object) -> Array:
    """Like `as_array`, for what the kernels read: the four floats, integers and booleans."""
    array = value if type(value) is np.ndarray else as_array(name, value)
    if not holds_reals(array):
        raise _wrong_dtype(name, value, array, f"integers, {FLOAT_NAMES}")
    return array


def as_number_array(name: str, value: object) -> Array:
    """Like `as_real_array`, but complex64 and complex128 will do too."""
    array = as_array(name, value)
    if not holds_reals(array) and not (array.dtype.kind == "c" and array.itemsize <= 16):
        raise _wrong_dtype(name, value, array, f"integers, complex64, complex128, {FLOAT_NAMES}")
    return array


def _wrong_dtype(name: str, value: object, array: Array, expected: str) -> TypeError:
    got = reprlib.repr(value) if array.dtype == object and not array.ndim else array.dtype
    return TypeError(f"{name} must hold {expected}, got {got}")


def cast(array: Array, dtype: DType) -> Array:
    """Convert, if needed, without a warning and whatever the caller's floating-point mode."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return call_in_default_float_mode(lambda: array.astype(dtype))


def as_output(name: str, out: object, shape: tuple[int, ...], dtype: DType) -> Array:
    """Check that `out` can take a result, and view it as a plain ndarray.

    Call it after every other check, since it tells autograd that a tensor has changed.
    """
    if not isinstance(out, np.ndarray) and not is_tensor(out):
        raise TypeError(f"{name} must be an array or a tensor, got {type(out).__name__}")
    array = as_array(name, out)
    check_output(name, array, shape, dtype)
    if not isinstance(out, np.ndarray):
        tensors.claim(name, out)
    return array


def returned_like(first: object, result: Array) -> Any:
    """Return a new result as a tensor, without a copy, if the call's first array was one."""
    if type(first) is np.ndarray or not is_tensor(first):
        return result
    return tensors.as_tensor(result)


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
