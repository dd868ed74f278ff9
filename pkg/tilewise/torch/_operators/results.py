"""What overrides share: running a native call on tensors, and the tensors that it writes to."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from tilewise._native import switch
from tilewise._native.calls import Call
from tilewise._plans import Planner, run
from tilewise.torch._switch.registry import Unsupported

Result = TypeVar("Result")

FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
HALVES = frozenset({torch.float16, torch.bfloat16})


def accepted(native: Callable[..., Result], *arguments: Any) -> Result:
    """`native(*arguments)`, such as the making of a call. What it refuses is left to PyTorch."""
    try:
        return native(*arguments)
    except (TypeError, ValueError):
        raise Unsupported from None


def computed(planner: Planner, call: Call, out: Tensor | None = None) -> Tensor:
    """The call's result, in `out` or in a new contiguous tensor."""
    if out is None:
        result: Tensor = run(planner, switch.into_new_tensor(call))
        return result
    if not out.numel():
        return delivered(computed(planner, call), out)
    accepted(call.write_to, out)
    run(planner, call)
    return out


def computed_in_layout(planner: Planner, call: Call, channels_last: bool) -> Tensor:
    """The call's result in a new tensor, which is contiguous or has its channels last."""
    result: Tensor = run(planner, switch.into_new_tensor(call, channels_last))
    return result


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


def has_channels_last(x: Tensor) -> bool:
    """Whether PyTorch takes these strides to ask for such a result."""
    strides = x.stride()
    least = strides[1]
    if not 0 < least <= strides[-1]:
        return False
    shape = x.shape
    least *= shape[1]
    for axis in range(len(strides) - 1, 1, -1):
        if strides[axis] < least:
            return False
        least = strides[axis] * shape[axis]
    return strides[0] >= least != strides[1]


def delivered(result: Tensor, out: Tensor | None) -> Tensor:
    """The result, or `out` with a copy of it. An empty `out` is resized, as in PyTorch."""
    if out is None:
        return result
    # An `out` that needs a cast, a warning or an error is PyTorch's to deal with.
    if out.dtype is not result.dtype or (out.shape != result.shape and out.numel()):
        raise Unsupported
    if not out.is_contiguous() and 0 in out.stride():
        raise Unsupported
    if out.shape != result.shape:
        out.resize_(result.numel()).as_strided_(result.shape, result.stride())
    return out.copy_(result)
