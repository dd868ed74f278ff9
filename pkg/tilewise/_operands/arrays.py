"""Checks and conversions that the arguments of every family share."""

import operator
import reprlib
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tilewise._native.runtime import call_in_default_float_mode
from tilewise._operands import tensors
from tilewise._operands.meaning import bare_numbers
from tilewise._operands.tensors import is_tensor

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOATS = (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
FLOAT_TYPES = frozenset(dtype.type for dtype in FLOATS)
FLOAT_NAMES = "float16, bfloat16, float32 or float64"
NUMBERS = (float, int, bool, complex)

_REAL_TYPES = FLOAT_TYPES | {np.dtype(code).type for code in "?bhilqBHILQ"}
_bare_types: set[type] = {np.ndarray, type(None), *NUMBERS, *_REAL_TYPES}
# Steps that NumPy may take to show that two views with interleaved strides share no element.
_OVERLAP_EFFORT: Any = 100_000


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


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def as_real_array(name: str, value: object) -> Array:
    """Like `as_array`, for what the kernels read: the four floats, integers and booleans."""
    array = value if type(value) is np.ndarray else as_array(name, value)
    if array.dtype.type not in _REAL_TYPES:
        raise _wrong_dtype(name, value, array, f"integers, {FLOAT_NAMES}")
    return array


def as_number_array(name: str, value: object) -> Array:
    """Like `as_real_array`, but complex64 and complex128 will do too."""
    array = as_array(name, value)
    if array.dtype.type not in _REAL_TYPES and array.dtype.char not in "FD":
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
    if array.dtype != dtype:
        raise TypeError(f"{name} must have dtype {dtype}, got {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    flags = array.flags
    if not flags.writeable:
        raise ValueError(f"{name} must be writable")
    if not flags.forc and _overlaps_itself(array):
        raise ValueError(
            f"{name} must not be a broadcast view, or another whose elements overlap: "
            f"got strides {array.strides} for shape {shape}"
        )
    if not isinstance(out, np.ndarray):
        tensors.claim(name, out)
    return array


def _overlaps_itself(array: Array) -> bool:
    if array.ndim == 1:
        return abs(array.strides[0]) < array.itemsize
    # Slicing and transposing leave each axis stepping over all that the finer axes span.
    span = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if step < span and size > 1:
            break
        span += step * (size - 1)
    else:
        return False
    # If two elements overlap, so do two whose indices are 0 until the axis where they first differ.
    for axis in range(array.ndim):
        rest = array[(0,) * axis]
        if np.may_share_memory(rest[:1], rest[1:], _OVERLAP_EFFORT):
            return True
    return False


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
