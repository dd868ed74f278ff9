"""Matches the labelled axes of pandas and xarray operands, where no ufunc does it for us."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tilewise._labels import Axis
from tilewise._operands.arrays import Array
from tilewise._operands.meaning import is_lazy


def axes_of(value: Any) -> Sequence[Axis]:
    """One for each dimension of a labelled array, and none for anything else."""
    kind = type(value)
    if kind is np.ndarray:
        return ()
    if hasattr(kind, "indexes"):
        return [Axis(name, value.indexes.get(name)) for name in value.dims]
    if hasattr(kind, "axes") and hasattr(kind, "reindex") and not is_lazy(value):
        return [Axis(None, index) for index in value.axes]
    return ()


def follow(
    array: Array, own: Sequence[Axis], other: Sequence[Axis], meeting: dict[int, int], names: str
) -> Array:
    """Reorder `array`, whose axes are `own`, so that its labels meet their equals in `other`.

    `meeting` maps each axis of `array` to the axis of the other operand that it meets.
    """
    for axis, other_axis in meeting.items() if own and other else ():
        if (ordered := _in_order(array, axis, own[axis], other[other_axis])) is None:
            _warn(f"{names} have different labels, and are matched by position")
        else:
            array = ordered
    return array


def _in_order(array: Array, axis: int, own: Axis, other: Axis) -> Array | None:
    """None if the two axes do not have the same labels."""
    mine, theirs = own.labels, other.labels
    if own.name is not None and other.name is not None and own.name != other.name:
        return None
    if mine is None or theirs is None or len(mine) != len(theirs) or mine.equals(theirs):
        return array  # unequal lengths broadcast, or are an error of shape
    if not (mine.is_unique and theirs.is_unique and mine.nlevels == theirs.nlevels):
        return None
    order = mine.get_indexer(theirs)
    return array.take(order, axis) if order.min() >= 0 else None


def arranged_like(array: Array, own: Sequence[Axis], other: Sequence[Axis]) -> Array | None:
    """`array` laid out to meet `other` element by element, or None if their labels differ."""
    names, wanted = [axis.name for axis in own], [axis.name for axis in other]
    if None not in names and set(names) <= set(wanted):
        present = [names.index(name) for name in wanted if name in names]
        spread = tuple(slice(None) if name in names else None for name in wanted)
        array = array.transpose(present)[(*spread, ...)]
        own = [own[names.index(name)] if name in names else Axis(name, None) for name in wanted]
    for axis in range(-len(own), 0):
        mine, theirs = own[axis].labels, other[axis].labels
        ordered = _in_order(array, axis, own[axis], other[axis])
        if ordered is None or (
            mine is not None and theirs is not None and len(mine) != len(theirs)
        ):
            return None
        array = ordered
    return array


def _warn(message: str) -> None:
    """Warn from the caller's line, since Python shows a warning once for each line."""
    frames = traceback.walk_stack(sys._getframe())
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    depth = next((i for i, package in enumerate(packages) if package != "tilewise"), 0)
    warnings.warn(message, stacklevel=depth + 1)


def all_have_partners(operands: Iterable[Any]) -> bool:
    """Whether aligning the operands of an elementwise function would leave no element alone."""
    seen: dict[object, Any] = {}
    for operand in operands:
        # Axes without names meet from the last, so a Series meets the columns of a DataFrame.
        axes = [*reversed(axes_of(operand))]
        if hasattr(type(operand), "data_vars"):
            axes.append(Axis(..., set(operand.data_vars)))
        for position, (name, labels) in enumerate(axes):
            if labels is not None:
                first = seen.setdefault(position if name is None else name, labels)
                if len(first.symmetric_difference(labels)):
                    return False
    return True


def _is_pandas(value: object, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def needs_columns(inputs: Sequence[Any]) -> bool:
    """pandas refuses a frame beside a Series, and makes a mixed one objects beside anything."""
    frames = [x for x in inputs if _is_pandas(x, "DataFrame")]
    others = [x for x in inputs if not (_is_pandas(x, "DataFrame") or _is_pandas(x, "Series"))]
    if (
        not frames
        or len(inputs) == 1
        or not all(np.isscalar(x) or isinstance(x, np.ndarray) for x in others)
    ):
        return False
    has_series = len(frames) + len(others) < len(inputs)
    kinds = [{t.kind if isinstance(t, np.dtype) else "nullable" for t in x.dtypes} for x in frames]
    return has_series or any("nullable" in kind or {"b"} < kind for kind in kinds)


def by_column(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Apply an elementwise function to each column of aligned frames. A Series is a row."""
    pandas = sys.modules["pandas"]
    joined = next(x for x in inputs if isinstance(x, pandas.DataFrame))
    for x in inputs:
        if isinstance(x, pandas.DataFrame | pandas.Series):
            joined, _ = joined.align(x, axis=1 if x.ndim == 1 else None)

    def columns(x: Any) -> Iterable[Any]:
        if isinstance(x, pandas.DataFrame):
            return (column for _, column in x.reindex_like(joined).items())
        if isinstance(x, pandas.Series):
            row = x.reindex(joined.columns)
            return (pandas.Series(value, joined.index, row.dtype) for value in row.array)
        return iter(np.broadcast_to(x, joined.shape).T)

    results = list(map(function, *map(columns, inputs)))
    if not results:
        return joined.astype(bool)
    return pandas.concat(results, axis=1).set_axis(joined.columns, axis=1)
