"""What overrides share: dtypes, shapes, and the tensors that they write to."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tilewise._native import switch
from tilewise.torch._switch.registry import Unsupported

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
HALVES = frozenset({torch.float16, torch.bfloat16})


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype is torch.float64 else torch.float32


def broadcasts(shape: Sequence[int], full: Sequence[int]) -> bool:
    if len(shape) > len(full):
        return False
    for axis in range(-len(shape), 0):
        if shape[axis] != full[axis] and shape[axis] != 1:
            return False
    return True


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return switch.empty(tuple(shape), dtype)


def empty_like(x: Tensor) -> Tensor:
    """With the strides of an elementwise result."""
    return empty(x.shape, x.dtype) if x.is_contiguous() else torch.empty_like(x)


def check_out(out: Tensor, shape: Sequence[int], dtype: torch.dtype) -> None:
    """An `out` that needs a cast, a warning or an error is PyTorch's to deal with."""
    if out.dtype is not dtype or (out.shape != shape and out.numel()):
        raise Unsupported
    if not out.is_contiguous() and 0 in out.stride():
        raise Unsupported


def delivered(result: Tensor, out: Tensor | None) -> Tensor:
    """The result, or `out` with a copy of it."""
    if out is None:
        return result
    check_out(out, result.shape, result.dtype)
    if out.shape != result.shape:
        out.resize_(result.numel()).as_strided_(result.shape, result.stride())
    return out.copy_(result)
