"""Carry an elementwise function through pandas, xarray, Dask and masked arrays.

The first three are handed the function as if it were a NumPy ufunc, so that labels are aligned,
missing values kept and work deferred by each library's own rules. None of them is imported here.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewise._arrays import as_output

_LIBRARIES = frozenset({"pandas", "xarray", "dask"})
_PLAIN = frozenset({np.ndarray, float, int, type(None)})


def any_container(values: Sequence[object]) -> bool:
    """Whether any value holds more than numbers: labels, a mask or a deferred computation."""
    return any(type(x) not in _PLAIN and (_takes_ufuncs(x) or _is_masked(x)) for x in values)


def all_true(truths: Any) -> bool:
    """Whether every element of a container is true, leaving out masked and missing ones."""
    if hasattr(type(truths), "data_vars"):  # an xarray Dataset
        return all(map(all_true, truths.data_vars.values()))
    everywhere: Any = np.all(truths)
    if _is_lazy(everywhere):
        everywhere = everywhere.compute()
    return _is_masked(everywhere) or bool(everywhere)


def apply(function: Callable[..., Any], operands: Sequence[Any], out: Any, **options: Any) -> Any:
    """Call `function(*operands, out=out, **options)` on the plain arrays inside the operands."""
    if _takes_ufuncs(out):
        raise TypeError(f"out must be an array or a tensor, got {type(out).__name__}")
    if not any(map(_takes_ufuncs, operands)):
        return _apply_masked(function, operands, out, options)
    if out is None:
        return _Ufunc(function, operands, options).dispatch(operands)
    if any(map(_is_lazy, operands)):
        raise TypeError("out must be None when an operand is lazy; use dask.array.store")
    if sum(map(_takes_ufuncs, operands)) == 1:
        plain = [np.asarray(x) if _takes_ufuncs(x) else x for x in operands]
        return function(*plain, out=out, **options)
    aligned = np.asarray(apply(function, operands, None, **options))
    np.copyto(as_output("out", out, aligned.shape, aligned.dtype), aligned)
    return out


class _Ufunc:
    """As much of `numpy.ufunc` as the containers' `__array_ufunc__` methods use.

    Python numbers are bound here and not passed as inputs: a container might turn them into
    float64 arrays, which promote differently.
    """

    nout = 1
    signature = None

    def __init__(
        self, function: Callable[..., Any], operands: Sequence[Any], options: dict[str, Any]
    ) -> None:
        self.__name__ = function.__name__
        self.function = function
        self.options = options
        self.numbers = [x if type(x) in (bool, int, float) else None for x in operands]
        self.nin = self.numbers.count(None)

    def __call__(self, *inputs: Any) -> Any:
        arrays = iter(inputs)
        operands = [next(arrays) if number is None else number for number in self.numbers]
        return self.function(*operands, **self.options)

    def dispatch(self, operands: Sequence[Any]) -> Any:
        """Offer the call to each container in turn, as NumPy does."""
        inputs: list[Any] = [
            x if any_container([x]) or np.isscalar(x) else np.asarray(x)
            for x, number in zip(operands, self.numbers, strict=True)
            if number is None
        ]
        if _are_two_nullable_frames(inputs):
            return self._by_column(*inputs)
        for container in filter(_takes_ufuncs, inputs):
            result = container.__array_ufunc__(self, "__call__", *inputs)
            if result is not NotImplemented:
                return result
        types = " and ".join(type(x).__name__ for x in inputs)
        raise TypeError(f"{self.__name__} cannot combine {types}; convert them to one kind")

    def _by_column(self, left: Any, right: Any) -> Any:
        left, right = left.align(right)
        columns = [self(left.iloc[:, j], right.iloc[:, j]) for j in range(left.shape[1])]
        return sys.modules["pandas"].concat(columns, axis=1).set_axis(left.columns, axis=1)


def _apply_masked(
    function: Callable[..., Any], operands: Sequence[Any], out: Any, options: dict[str, Any]
) -> Any:
    plain = [x.data if _is_masked(x) else x for x in operands]
    values = function(*plain, out=out.data if _is_masked(out) else out, **options)
    if out is not None and not _is_masked(out):
        return out

    masked = [x for x in operands if _is_masked(x)]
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
        result.fill_value = masked[0].fill_value
    return result


def _takes_ufuncs(value: object) -> bool:
    # The method's module, not the class's, so that a third party's subclass counts.
    method = getattr(type(value), "__array_ufunc__", None)
    return getattr(method, "__module__", "").partition(".")[0] in _LIBRARIES


def _is_masked(value: object) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def _is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def _are_two_nullable_frames(inputs: Sequence[Any]) -> bool:
    """pandas would hand these to a ufunc as arrays of Python objects."""
    pandas = sys.modules.get("pandas")
    return (
        pandas is not None
        and len(inputs) == 2
        and all(isinstance(x, pandas.DataFrame) for x in inputs)
        and any(not isinstance(dtype, np.dtype) for x in inputs for dtype in x.dtypes)
    )
