"""The tensors that overrides write to."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tilewise.torch._switch import Unsupported

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
HALVES = frozenset({torch.float16, torch.bfloat16})

# A third of the cost of `torch.empty`, and deaf to the default device.
_empty_strided = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    strides, step = [], 1
    for size in shape[::-1]:
        strides.append(step)
        step *= size or 1
    result: Tensor = _empty_strided(tuple(shape), tuple(strides[::-1]), dtype)
    return result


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
