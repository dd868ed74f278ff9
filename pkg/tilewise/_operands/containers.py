"""Carry an elementwise function through masked arrays and whatever overrides NumPy's ufuncs.

Such a container is handed the function as if it were a ufunc, so that labels are aligned, missing
values kept and work deferred by its library's own rules. No library is imported here.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tilewise._native.runtime import call_in_default_float_mode
from tilewise._operands import labels
from tilewise._operands.arrays import NUMBERS, as_array, as_output
from tilewise._operands.meaning import computed, is_lazy, is_masked_array, overrides, unit_of


def is_container(value: object) -> bool:
    return _takes_ufuncs(value) or is_masked_array(value)


def _takes_ufuncs(value: object) -> bool:
    # A library of units knows each ufunc by name, and would have NumPy compute it.
    return overrides(value, "__array_ufunc__") and (_aligns(value) or unit_of(value) is None)


def _aligns(value: object) -> bool:
    """Whether it has labels or chunks, which only its own library can match with another's."""
    # The method's module, not the class's, so that a third party's subclass counts.
    method = getattr(type(value), "__array_ufunc__", None)
    return str(getattr(method, "__module__", "")).partition(".")[0] in ("pandas", "xarray", "dask")


def all_true(truths: Any) -> bool:
    """Whether every element of a container is true, leaving out masked and missing ones."""
    if hasattr(type(truths), "data_vars"):  # an xarray Dataset
        return all(map(all_true, truths.data_vars.values()))
    if hasattr(type(truths), "isna"):  # pandas
        return bool(truths.to_numpy(dtype=bool, na_value=True).all())
    everywhere = computed(np.all(truths))
    return bool(getattr(everywhere, "mask", False) or everywhere)


def apply(function: Callable[..., Any], operands: dict[str, Any], out: Any, **options: Any) -> Any:
    """Call `function(*operands.values(), out=out, **options)` on the arrays inside the operands."""
    values = operands.values()
    aligning = sum(map(_aligns, values))
    if out is None and aligning:
        return _Ufunc(function, operands, options).offer(operands, _aligns)
    if out is None and any(map(_takes_ufuncs, values)):
        with suppress(TypeError, AttributeError):  # some libraries take only NumPy's own ufuncs
            return _Ufunc(function, operands, options).offer(operands, _takes_ufuncs)
    if any(map(is_lazy, values)):
        raise TypeError("out must be None when an operand is lazy; use dask.array.store")
    if aligning > 1:
        aligned = as_array("the result", apply(function, operands, None, **options))
        np.copyto(as_output("out", out, aligned.shape, aligned.dtype), aligned)
        return out
    plain = [as_array(name, x) if _takes_ufuncs(x) else x for name, x in operands.items()]
    return _apply_masked(function, plain, out, options)


class _Ufunc:
    """As much of `numpy.ufunc` as the containers' `__array_ufunc__` methods use.

    Python numbers are bound here and not passed as inputs: a container might turn them into
    float64 arrays, which promote differently.
    """

    nout = 1
    signature = None

    def __init__(self, function: Any, operands: dict[str, Any], options: dict[str, Any]) -> None:
        # Given a name that it knows, such as "pow", pandas would run its own operator instead.
        self.__name__, self.function, self.options = f"tw_{function.__name__}", function, options
        self.numbers = [x if type(x) in NUMBERS else None for x in operands.values()]
        self.nin = self.numbers.count(None)

    def __repr__(self) -> str:
        return str(self.function.__name__)

    def __call__(self, *inputs: Any) -> Any:
        arrays = iter(inputs)
        operands = [next(arrays) if number is None else number for number in self.numbers]
        return self.function(*operands, **self.options)

    def offer(self, operands: dict[str, Any], may_answer: Callable[[Any], bool]) -> Any:
        """Offer the call to each container in turn, as NumPy does."""
        inputs: list[Any] = [
            x if may_answer(x) or is_masked_array(x) or np.isscalar(x) else as_array(name, x)
            for name, x in operands.items()
            if type(x) not in NUMBERS
        ]
        if labels.needs_columns(inputs):
            return labels.by_column(self, inputs)
        for x in filter(may_answer, inputs):
            result = call_in_default_float_mode(x.__array_ufunc__, self, "__call__", *inputs)
            if result is not NotImplemented:
                return _with_nulls(result, inputs)
        got = " and ".join(f"{type(x).__name__}[{getattr(x, 'dtype', '...')}]" for x in inputs)
        raise TypeError(f"{self} takes numbers in one library's containers, got {got}")


def _with_nulls(result: Any, inputs: list[Any]) -> Any:
    """pandas hands a ufunc NaN for Arrow's nulls, and a comparison would turn those into False."""
    if type(result).__name__ == "ArrowExtensionArray":
        for x in inputs:
            if hasattr(type(x), "isna"):
                result[np.broadcast_to(x.isna(), result.shape)] = None
    return result


def _apply_masked(function: Any, operands: list[Any], out: Any, options: dict[str, Any]) -> Any:
    plain = [x.data if is_masked_array(x) else x for x in operands]
    values = function(*plain, out=out.data if is_masked_array(out) else out, **options)
    masked = list(filter(is_masked_array, operands))
    if not (masked if out is None else is_masked_array(out)):
        return values

    mask: Any = np.ma.nomask
    for x in masked:
        if x.mask is not np.ma.nomask:
            mask = np.broadcast_to(x.mask, np.shape(values)) | mask
    if out is not None:
        out.mask = mask
        return out
    if np.ndim(values) == 0:
        return np.ma.masked if mask else values
    result = np.ma.MaskedArray(values, mask, hard_mask=masked[0].hardmask)
    if result.dtype == masked[0].dtype and result.dtype.kind == "f":
        with np.errstate(over="ignore"):  # NumPy's default does not fit float16
            result.fill_value = masked[0].fill_value
    return result
