"""Reads an operand's numbers, and refuses it if they are not all that it means.

Every function's arguments pass through `bare_numbers`, so a function that knows nothing of units
or masks cannot drop them. No other library is imported or named: an operand declares that it is
more than numbers through NumPy's protocols, and is then asked through them.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewise._native.runtime import call_in_default_float_mode


def overrides(value: object, protocol: str) -> bool:
    return getattr(type(value), protocol, None) not in (None, getattr(np.ndarray, protocol))


def is_masked_array(value: object) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def is_lazy(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def computed(value: Any) -> Any:
    return value.compute() if is_lazy(value) else value


def bare_numbers(name: str, value: Any) -> NDArray[Any]:
    """Convert anything but a tensor to a plain ndarray. Its labels are the caller's business."""
    if isinstance(value, np.generic) or type(value) in (list, tuple, float, int):
        _first_leaf(name, value)
        array = _converted(name, value)
        if array.ndim > 1:
            _check_rows(name, value, array.ndim)
        elif array.ndim and "numpy.ma" in sys.modules and type(np.ma.masked) in map(type, value):
            raise TypeError(f"{name} must have no masked element, got a list with some")
        return array
    value = _contents(computed(value))
    kind = type(value).__name__
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise TypeError(
            f"{name} must have no masked element, got a {kind} with some: use .filled(...)"
        )
    if is_masked_array(value):
        return bare_numbers(name, value.data)
    if (unit := unit_of(value)) is not None:
        if not _is_one(unit):
            raise TypeError(
                f"{name} must have no unit, got a {kind} in {unit}: "
                "pass its values in the unit that you mean"
            )
        return bare_numbers(name, magnitude(value))
    array = _converted(name, value)
    if array.dtype == object:
        if hasattr(value, "toarray"):
            raise TypeError(f"{name} must be dense, got a sparse {kind}: use {name}.toarray()")
        if hasattr(value, "to_numpy"):
            raise TypeError(
                f"{name} must have one NumPy number type, got a {kind} with nullable, mixed or "
                f"other columns: use {name}.astype(float)"
            )
    elif not hasattr(type(value), "isna") and not _equals_its_numbers(value, array):
        raise TypeError(
            f"{name} must be plain numbers, got a {kind} that holds more, such as missing values: "
            f"use numpy.asarray({name}) to drop that"
        )
    return array


def _first_leaf(name: str, rows: Any) -> Any:
    """It refuses a list that contains itself, on which NumPy may spend all memory."""
    for _ in range(65):
        if type(rows) not in (list, tuple) or not rows:
            return rows
        rows = rows[0]
    raise ValueError(f"{name} must not contain itself, nor have more than 64 dimensions")


def _check_rows(name: str, rows: Any, ndim: int) -> None:
    """NumPy drops the units and masks of the arrays in a list."""
    for row in rows:
        if type(row) not in (list, tuple, np.ndarray):
            bare_numbers(f"a row of {name}", row)
        elif ndim > 2 and type(row) is not np.ndarray:
            _check_rows(name, row, ndim - 1)


def _contents(value: Any) -> Any:
    """An array with named dimensions may wrap one with a unit or a mask."""
    return value.data if hasattr(type(value), "dims") and hasattr(type(value), "data") else value


def _converted(name: str, value: object) -> NDArray[Any]:
    try:
        return call_in_default_float_mode(np.asarray, value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    except TypeError as error:
        raise TypeError(
            f"{name} must hold numbers, got a {type(value).__name__}: {error}"
        ) from None


def _equals_its_numbers(value: Any, array: NDArray[Any]) -> bool:
    """Whether the operand's own library sees no difference between it and the bare array."""
    if not overrides(value, "__array_ufunc__"):
        return not overrides(value, "__array_function__")
    with suppress(TypeError, ValueError):
        same = np.asarray(value == array)  # a missing value makes this an array of objects
        return same.dtype == bool and bool(np.all(same | (array != array)))
    return False


def unit_of(value: Any) -> Any:
    """The unit of a quantity, or None."""
    value = _contents(value)
    if not overrides(value, "__array_function__"):
        return None
    return getattr(value, "unit", getattr(value, "units", None))


def magnitude(value: Any) -> Any:
    """A quantity without its unit, but with any mask or labels. Anything else as it is."""
    if unit_of(value) is None:
        return value
    if (contents := _contents(value)) is not value:
        return value.copy(data=magnitude(contents))
    return value.magnitude if hasattr(type(value), "magnitude") else value.value


def _is_one(unit: Any) -> bool:
    """Whether a unit changes no number, unlike the metre or the percent."""
    with suppress(TypeError, ValueError):
        return unit is None or float(1 * unit) == 1
    return False


def in_unit(name: str, value: Any, unit: Any) -> Any:
    """The magnitude of an operand that must be in this unit. None stands for no unit.

    Nothing is converted: that would round, and would be wrong for a difference of temperatures.
    """
    # A table's column has a unit that counts only beside a quantity.
    own = value.unit if hasattr(type(value), "unit") else unit_of(value)
    if (_is_one(own) and _is_one(unit)) or (own is not None and unit is not None and own == unit):
        return magnitude(value)
    wanted, got = ("no unit" if _is_one(x) else f"the unit {x}" for x in (unit, own))
    raise TypeError(
        f"{name} must have {wanted}, got a {type(value).__name__} with {got}: convert it first"
    )


def in_one_unit(a: Any, b: Any, atol: Any, names: Sequence[str] = "ab") -> tuple[Any, Any, Any]:
    """The magnitudes of two operands to compare, and of their absolute tolerance.

    As in the libraries of units, zero is in every unit, and so is a bare tolerance.
    """
    a, b = _stacked(names[0], a), _stacked(names[1], b)
    unit = unit_of(b) if unit_of(a) is None else unit_of(a)
    if unit is not None:
        a, b = (
            x if _is_zero(x) else in_unit(name, x, unit)
            for name, x in zip(names, (a, b), strict=True)
        )
    return a, b, atol if unit_of(atol) is None else in_unit("atol", atol, unit)


def _stacked(name: str, rows: Any) -> Any:
    """A list of quantities as one quantity, which their own library makes."""
    first = _first_leaf(name, rows)
    if first is rows or unit_of(first) is None:
        return rows
    return np.stack([_stacked(name, row) for row in rows])


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float | np.generic | list | np.ndarray) and (
        unit_of(value) is None and not np.any(value)
    )


def product_unit(a: Any, b: Any) -> Any:
    """The unit of a product, or None."""
    first, second = unit_of(a), unit_of(b)
    if _is_one(first) and _is_one(second):
        return None
    return unit_of((1 if first is None else 1 * first) * (1 if second is None else 1 * second))
