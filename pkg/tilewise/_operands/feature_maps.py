"""Checks and descriptions that BorderAlign and RoIAlign share."""

import reprlib
import sys
from collections.abc import Sequence
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from tilewise._native.runtime import holds_floats
from tilewise._operands.arrays import FLOAT_NAMES, Array, as_array, checked_integer
from tilewise._tiling.slabs import Slabs

Layout: TypeAlias = Literal["NCHW", "NHWC"]


def as_float_array(name: str, value: object) -> Array:
    array = as_array(name, value)
    if not holds_floats(array):
        raise TypeError(f"{name} must have dtype {FLOAT_NAMES}, got {array.dtype}")
    return array


def images_and_channels(name: str, shape: Sequence[int], layout: Layout) -> tuple[int, int]:
    if not isinstance(layout, str) or layout not in ("NCHW", "NHWC"):
        raise ValueError(f"layout must be 'NCHW' or 'NHWC', got {layout!r}")
    if len(shape) != 4:
        raise ValueError(f"{name} must have 4 dimensions, {layout}, got {tuple(shape)}")
    return shape[0], shape[1 if layout == "NCHW" else 3]


def checked_input_shape(input_shape: Sequence[int]) -> tuple[int, ...]:
    if not np.iterable(input_shape):
        raise TypeError(f"input_shape must be a sequence of 4 integers, got {input_shape!r}")
    first = tuple(islice(input_shape, 5))
    if len(first) > 4:
        raise ValueError(f"input_shape must have 4 dimensions, got {reprlib.repr(input_shape)}")
    return tuple(checked_integer("each of input_shape", n, 0, sys.maxsize) for n in first)


def apart_from(result: Array, operand: Array) -> Array:
    return operand.copy() if np.may_share_memory(operand, result) else operand


def slabs_text(cores: int, slabs: Slabs) -> str:
    return f"{cores} core(s); {slabs.total} slab(s) of {slabs.channels} channels"


def backward_text(cores: int, slabs: Slabs) -> str:
    return (
        f"{slabs_text(cores, slabs)}, each summed in box order, "
        f"in {slabs.bands} band(s) of {slabs.packed_bytes:,} bytes"
    )
