"""Overrides of `pow`, whose last bit in PyTorch depends on the CPU and the place in the tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilewise.torch._operators.functions import apply_function
from tilewise.torch._operators.results import FLOATS, delivered, working_dtype
from tilewise.torch._switch.registry import REWRAPPED, Unsupported, overrides
from tilewise.torch._switch.trust import is_simple_power


def _as_tensors(*operands: Any) -> tuple[Tensor, ...]:
    """A cast wraps or overflows as PyTorch's own would, where `torch.tensor` would raise."""
    dtype = torch.result_type(*operands)
    return tuple(
        x if isinstance(x, Tensor) else torch.from_numpy(np.array(x)).to(dtype) for x in operands
    )


_OF_TENSORS = "aten::pow.Tensor_Tensor", "aten::pow.Tensor_Tensor_out"
REWRAPPED.update(dict.fromkeys(_OF_TENSORS, _as_tensors))


@overrides(*_OF_TENSORS)
def power(base: Any, exponent: Any, *, out: Tensor | None = None) -> Tensor:
    dtype = torch.result_type(base, exponent)
    if dtype not in FLOATS:
        raise Unsupported
    base, exponent = (x.to(dtype) if isinstance(x, Tensor) else float(x) for x in (base, exponent))
    return apply_function("pow", (base, exponent), out)


@overrides("aten::pow.Tensor_Scalar", "aten::pow.Tensor_Scalar_out")
def power_by_number(base: Tensor, exponent: Any, *, out: Tensor | None = None) -> Tensor:
    dtype = base.dtype
    if isinstance(exponent, complex):
        raise Unsupported
    if exponent == 2 and dtype in FLOATS and out is None:  # every RMS norm's, so it must be quick
        return base * base
    if is_simple_power(exponent, {dtype}):
        raise Unsupported
    if abs(exponent) == 0.5 and dtype in FLOATS:  # as in PyTorch, -0 and -inf follow sqrt, not C
        roots = base.sqrt() if exponent > 0 else base.to(working_dtype(dtype)).rsqrt().to(dtype)
        return delivered(roots, out)
    return power(base, exponent, out=out)


@overrides("aten::pow_.Tensor", "aten::pow_.Scalar")
def power_in_place(base: Tensor, exponent: Any) -> Tensor:
    if not base.numel():  # as an `out`, it would be resized
        raise Unsupported
    return (power if isinstance(exponent, Tensor) else power_by_number)(base, exponent, out=base)


@overrides("aten::pow.Scalar", "aten::pow.Scalar_out")
def power_of_number(base: Any, exponent: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Rotary and sinusoidal frequencies in float32 keep the bits of a formula of their own."""
    if isinstance(base, complex):
        raise Unsupported
    is_usual = 2.0**-126 < base < 2.0**127 and abs(base - 1) >= 2.0**-23
    if exponent.dtype is not torch.float32 or not is_usual:
        return delivered(power(base, exponent).contiguous(), out)
    rounded = torch.tensor(base, dtype=torch.float32, device="cpu").double()
    # In float64 the product is good to 2⁻⁴⁴ wherever float32 can hold its exponential.
    product = exponent.double() * apply_function("log", (rounded,))
    return delivered(apply_function("exp", (product,)).float().contiguous(), out)
