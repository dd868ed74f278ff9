"""Checks and descriptions that BorderAlign and RoIAlign share."""

import reprlib
import sys
from collections.abc import Sequence
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from tilewise._operands.arrays import checked_integer
from tilewise._tiling.slabs import Slabs

Layout: TypeAlias = Literal["NCHW", "NHWC"]


def checked_input_shape(input_shape: Sequence[int]) -> tuple[int, ...]:
    if not np.iterable(input_shape):
        raise TypeError(f"input_shape must be a sequence of 4 integers, got {input_shape!r}")
    first = tuple(islice(input_shape, 5))
    if len(first) != 4:
        raise ValueError(f"input_shape must have 4 dimensions, got {reprlib.repr(input_shape)}")
    return tuple(checked_integer("each of input_shape", n, 0, sys.maxsize) for n in first)


def slabs_text(cores: int, slabs: Slabs) -> str:
    return f"{cores} core(s); {slabs.total} slab(s) of {slabs.channels} channels"


def backward_text(cores: int, slabs: Slabs) -> str:
    return (
        f"{slabs_text(cores, slabs)}, each summed in box order, "
        f"in {slabs.bands} band(s) of {slabs.packed_bytes:,} bytes"
    )
