"""Overrides of the elementwise functions."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewise._function_table import FUNCTIONS
from tilewise._native.elementwise import ElementwiseCall
from tilewise._plans import run
from tilewise._tiling.elementwise import plan_elementwise
from tilewise.torch._operators.results import (
    FLOATS,
    HALVES,
    accepted,
    computed,
    delivered,
    working_dtype,
)
from tilewise.torch._switch.registry import Unsupported, overrides, overrides_composite

GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
_TORCH_NAMES = {"ndtri": "special_ndtri", "log_ndtr": "special_log_ndtr"}
_WIDE_FLOATS = FLOATS - HALVES  # all that PyTorch takes for those two


def apply_function(name: str, operands: tuple[Any, ...], out: Tensor | None = None) -> Tensor:
    """Of tensors of one float, and Python floats. A new result has the layout of the first tensor
    that has its shape."""
    call = accepted(ElementwiseCall, name, operands)
    if out is None:
        x = operands[0]
        if len(operands) > 1:
            x = next((x for x in operands if getattr(x, "shape", None) == call.shape), None)
        is_plain = x is None or x.is_contiguous()
        return computed(plan_elementwise, call, None if is_plain else torch.empty_like(x))
    if not out.numel():
        return delivered(apply_function(name, operands), out)
    accepted(call.write_to, out)
    if call.is_staged:  # PyTorch has an error for a partial overlap
        raise Unsupported
    run(plan_elementwise, call)
    return out


def _apply(name: str, x: Tensor, out: Tensor | None = None) -> Tensor:
    if x.dtype not in (_WIDE_FLOATS if name in _TORCH_NAMES else FLOATS):
        raise Unsupported
    return apply_function(name, (x,), out)


def _apply_in_place(name: str, x: Tensor) -> Tensor:
    return _apply(name, x, x)


# Some, such as erfcinv, have no operator in PyTorch, and the switch passes over them.
for _function in FUNCTIONS:
    if _function.arity == 1 and _function.name not in ("ndtr", "softplus", *GELUS.values()):
        _operator = f"aten::{_TORCH_NAMES.get(_function.name, _function.name)}"
        overrides(_operator, f"{_operator}.out")(partial(_apply, _function.name))
        overrides(f"{_operator}_")(partial(_apply_in_place, _function.name))


@overrides("aten::gelu", "aten::gelu.out")
def gelu(x: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    if approximate not in GELUS:
        raise Unsupported
    return _apply(GELUS[approximate], x, out)


@overrides("aten::gelu_")
def gelu_(x: Tensor, *, approximate: str = "none") -> Tensor:
    return gelu(x, approximate=approximate, out=x)


@overrides_composite("aten::special_ndtr")
@overrides_composite("aten::special_ndtr.out")
def ndtr(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Above autograd, only a copy into `out` is counted as a write."""
    return delivered(_apply("ndtr", x), out)


@overrides("aten::softplus", "aten::softplus.out")
def softplus(x: Tensor, beta: Any = 1, threshold: Any = 20, *, out: Tensor | None = None) -> Tensor:
    if x.dtype not in FLOATS or isinstance(beta + threshold, complex):
        raise Unsupported
    if beta == 1 and threshold >= (40 if x.dtype is torch.float64 else 20):  # there it rounds to x
        return _apply("softplus", x, out)
    wide = x.to(working_dtype(x.dtype))
    scaled = wide * beta
    result = torch.where(scaled > threshold, wide, _apply("softplus", scaled) / beta)
    return delivered(result.to(x.dtype), out)
