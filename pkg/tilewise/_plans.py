"""`show_plan`, and the register through which each family describes its calls."""

from collections.abc import Callable
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from tilewise._config import target
from tilewise._operands.arrays import Array, DType
from tilewise._operands.tensors import unclaimable

Describer = Callable[..., str]
Allocator = Callable[..., Array]  # `numpy.empty`, or `unallocated`

_describers: dict[Callable[..., Any], Describer] = {}


def describes(function: Callable[..., Any]) -> Callable[[Describer], Describer]:
    """Register a describer, which takes `function`'s arguments and returns its plan as text."""

    def register(describer: Describer) -> Describer:
        _describers[function] = describer
        return describer

    return register


def unallocated(shape: tuple[int, ...], dtype: DType, order: str = "C") -> Array:
    """Stands in for `numpy.empty` when only the strides matter. It must never be read."""
    inwards = 1 if order == "F" else -1
    strides = [*accumulate(shape[::inwards], mul, initial=dtype.itemsize)][:-1][::inwards]
    return np.lib.stride_tricks.as_strided(np.empty(1, f"u{dtype.itemsize}"), shape, strides).view(
        dtype
    )


def show_plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Print how `function(*args, **kwargs)` would be tiled, without running it.

    The text is for people, and may change.
    """
    if not callable(function) or function not in _describers:
        names = ", ".join(sorted(known.__name__ for known in _describers))
        raise ValueError(f"function must be one of tilewise's {names}; got {function!r}")
    args = tuple(map(unclaimable, args))
    kwargs = {name: unclaimable(value) for name, value in kwargs.items()}
    print(f"{function.__name__} on {target()}: {_describers[function](*args, **kwargs)}")
