"""Overrides of the elementwise functions."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewise._function_table import FUNCTIONS
from tilewise._native.elementwise import ElementwiseCall
from tilewise._plans import run
from tilewise._tiling.elementwise import plan_elementwise
from tilewise.torch._operators.results import FLOATS, HALVES, accepted, computed, delivered
from tilewise.torch._switch.registry import Unsupported, overrides, overrides_composite

_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}
_TORCH_NAMES = {"ndtri": "special_ndtri", "log_ndtr": "special_log_ndtr"}
_WIDE_FLOATS = FLOATS - HALVES  # all that PyTorch takes for those two


def _apply(name: str, x: Tensor, out: Tensor | None = None) -> Tensor:
    if x.dtype not in (_WIDE_FLOATS if name in _TORCH_NAMES else FLOATS):
        raise Unsupported
    call = accepted(ElementwiseCall, name, (x,))
    if out is None:
        return computed(plan_elementwise, call, None if x.is_contiguous() else torch.empty_like(x))
    if not out.numel():
        return delivered(_apply(name, x), out)
    accepted(call.write_to, out)
    if call.is_staged:  # PyTorch has an error for a partial overlap
        raise Unsupported
    run(plan_elementwise, call)
    return out


def _apply_in_place(name: str, x: Tensor) -> Tensor:
    return _apply(name, x, x)


# Some, such as erfcinv, have no operator in PyTorch, and the switch passes over them.
for _function in FUNCTIONS:
    if _function.arity == 1 and _function.name not in ("ndtr", *_GELUS.values()):
        _operator = f"aten::{_TORCH_NAMES.get(_function.name, _function.name)}"
        overrides(_operator, f"{_operator}.out")(partial(_apply, _function.name))
        overrides(f"{_operator}_")(partial(_apply_in_place, _function.name))


@overrides("aten::gelu", "aten::gelu.out")
def gelu(x: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    if approximate not in _GELUS:
        raise Unsupported
    return _apply(_GELUS[approximate], x, out)


@overrides("aten::gelu_")
def gelu_(x: Tensor, *, approximate: str = "none") -> Tensor:
    return gelu(x, approximate=approximate, out=x)


@overrides_composite("aten::special_ndtr")
@overrides_composite("aten::special_ndtr.out")
def ndtr(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Above autograd, only a copy into `out` is counted as a write."""
    return delivered(_apply("ndtr", x), out)


@overrides("aten::pow.Scalar")
def power_of_number(base: Any, exponent: Tensor) -> Tensor:
    """Rotary and sinusoidal frequencies. PyTorch's last bit depends on the place in the tensor."""
    if exponent.dtype is not torch.float32 or isinstance(base, complex):
        raise Unsupported
    if not 2.0**-126 < base < 2.0**127 or abs(base - 1) < 2.0**-23:
        raise Unsupported
    rounded = torch.tensor(base, dtype=torch.float32, device="cpu").double()
    # In float64 the product is good to 2⁻⁴⁴ wherever float32 can hold its exponential.
    return _apply("exp", exponent.double() * _apply("log", rounded)).float().contiguous()
