"""Carry an elementwise function through pandas, xarray, Dask and masked arrays.

The first three are handed the function as if it were a NumPy ufunc, so that labels are aligned,
missing values kept and work deferred by each library's own rules. None of them is imported here.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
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
    if is_lazy(everywhere):
        everywhere = everywhere.compute()
    return _is_masked(everywhere) or bool(everywhere)


def labels_match(operands: Sequence[Any]) -> bool:
    """Whether aligning the operands would leave every element with a partner."""
    seen: dict[object, Any] = {}
    for operand in filter(_takes_ufuncs, operands):
        for axis, labels in _labels(operand).items():
            if len(seen.setdefault(axis, labels).symmetric_difference(labels)):
                return False
    return True


def _labels(container: Any) -> dict[object, Any]:
    kind = type(container)
    if hasattr(kind, "data_vars"):
        return {**container.indexes, None: set(container.data_vars)}
    if hasattr(kind, "indexes"):
        return dict(container.indexes)
    return (
        dict(enumerate(container.axes)) if hasattr(kind, "axes") and not is_lazy(container) else {}
    )


def apply(function: Callable[..., Any], operands: Sequence[Any], out: Any, **options: Any) -> Any:
    """Call `function(*operands, out=out, **options)` on the plain arrays inside the operands."""
    if _takes_ufuncs(out):
        raise TypeError(f"out must be an array or a tensor, got {type(out).__name__}")
    if not any(map(_takes_ufuncs, operands)):
        return _apply_masked(function, operands, out, options)
    if out is None:
        return _Ufunc(function, operands, options).dispatch(operands)
    if any(map(is_lazy, operands)):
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

    def __repr__(self) -> str:
        return self.__name__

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
        if _has_mixed_frame(inputs):
            return self._by_column(inputs)
        for container in filter(_takes_ufuncs, inputs):
            result = container.__array_ufunc__(self, "__call__", *inputs)
            if result is not NotImplemented:
                return result
        got = " and ".join(f"{type(x).__name__}[{getattr(x, 'dtype', '...')}]" for x in inputs)
        raise TypeError(f"{self} takes real numbers in one library's containers, got {got}")

    def _by_column(self, inputs: Sequence[Any]) -> Any:
        frames = list(filter(_takes_ufuncs, inputs))
        joined = frames[0]
        for frame in frames[1:]:
            joined, _ = joined.align(frame)
        tables = [
            x.reindex_like(joined).iloc if _takes_ufuncs(x) else np.broadcast_to(x, joined.shape)
            for x in inputs
        ]
        columns = [self(*(table[:, j] for table in tables)) for j in range(joined.shape[1])]
        return sys.modules["pandas"].concat(columns, axis=1).set_axis(joined.columns, axis=1)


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
        with np.errstate(over="ignore"):  # NumPy's default does not fit float16
            result.fill_value = masked[0].fill_value
    return result


def _takes_ufuncs(value: object) -> bool:
    # The method's module, not the class's, so that a third party's subclass counts.
    method = getattr(type(value), "__array_ufunc__", None)
    return str(getattr(method, "__module__", "")).partition(".")[0] in _LIBRARIES


def _is_masked(value: object) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def _has_mixed_frame(inputs: Sequence[Any]) -> bool:
    """Beside another input, pandas would hand such a frame to a ufunc as Python objects."""
    pandas = sys.modules.get("pandas")
    containers = list(filter(_takes_ufuncs, inputs))
    return (
        pandas is not None
        and len(inputs) > 1
        and all(isinstance(x, pandas.DataFrame) for x in containers)
        and any(_mixes_types(frame.dtypes) for frame in containers)
    )


def _mixes_types(dtypes: Iterable[object]) -> bool:
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "nullable" for dtype in dtypes}
    return "nullable" in kinds or {"b"} < kinds
