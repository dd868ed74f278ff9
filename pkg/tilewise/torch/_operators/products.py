"""Overrides of the matrix products. `matmul`, `einsum`, `mv` and the like are built from these."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilewise._native import runtime, switch
from tilewise._native.dlpack import view_tensor as view
from tilewise._native.gemm import BUILT_IN_ACTIVATIONS, Call
from tilewise._tiling.gemm import plan_gemm
from tilewise.torch._operators.results import (
    FLOATS,
    broadcasts,
    check_out,
    delivered,
    empty,
    working_dtype,
)
from tilewise.torch._switch.packing import operand_of
from tilewise.torch._switch.registry import SHORTCUTS, Unsupported, overrides, overrides_composite

_NO_ACTIVATION = BUILT_IN_ACTIVATIONS[None]
_LARGEST_FACTOR = torch.finfo(torch.float16).max
SHORTCUTS["aten::linear"] = switch.linear, operand_of


def _run(call: Call) -> None:
    call.run(plan_gemm(call.sizes, runtime.machine()))


@overrides_composite("aten::linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch adds the bias apart if `x` is not contiguous, which rounds 16-bit floats twice."""
    dtype = x.dtype
    if dtype not in FLOATS or weight.dtype is not dtype:
        raise Unsupported
    a, addend = view(x), None
    if not a.ndim or weight.ndim != 2 or a.shape[-1] != weight.shape[1]:
        raise Unsupported
    if bias is not None:
        addend = view(bias)
        if bias.dtype is not dtype or addend.shape != weight.shape[:1]:
            raise Unsupported
    result = empty((*a.shape[:-1], len(weight)), dtype)
    _run(Call(a, operand_of(weight, True), view(result), addend, 1.0, 1.0, _NO_ACTIVATION))
    return result


def _product(
    ranks: tuple[int, int],
    left: Tensor,
    right: Tensor,
    out: Tensor | None,
    term: Tensor | None = None,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    """alpha * left @ right + beta * term, for operands that must have these numbers of axes."""
    dtype = left.dtype
    if dtype not in FLOATS or right.dtype is not dtype:
        raise Unsupported
    a, b, addend = view(left), right, None
    if (a.ndim, b.ndim) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise Unsupported
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Unsupported
    shape = a.shape[:-1] + (tuple(b.shape[-1:]) if b.ndim > 1 else ())
    if term is not None:
        _check_term(term, shape, dtype, beta, alpha)
        addend = view(term)

    result = None
    if out is not None:
        check_out(out, shape, dtype)
        inputs = (a, view(b)) if addend is None or term is out else (a, view(b), addend)
        if out.shape == shape and not any(np.may_share_memory(view(out), x) for x in inputs):
            result, out = out, None
    if result is None:
        result = empty(shape, dtype)

    if b.ndim == 1 and addend is not None:  # the result counts as a column
        addend = addend[..., None]
    if b.ndim == 3 and len(b) and (len(b) == 1 or not b.stride(0)):  # a weight, expanded
        b = b[0]
    _run(Call(a, operand_of(b), view(result), addend, alpha, beta, _NO_ACTIVATION))
    return delivered(result, out)


def _check_term(
    term: Tensor, shape: tuple[int, ...], dtype: torch.dtype, beta: Any, alpha: Any
) -> None:
    if term.dtype is not dtype or not broadcasts(term.shape, shape):
        raise Unsupported
    for factor in (alpha, beta):
        if isinstance(factor, complex) or (
            abs(factor) > _LARGEST_FACTOR and abs(factor) > torch.finfo(dtype).max
        ):
            raise Unsupported


@overrides("aten::mm", "aten::mm.out")
def mm(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    return _product((2, 2), a, b, out)


@overrides("aten::bmm", "aten::bmm.out")
def bmm(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor:
    return _product((3, 3), a, b, out)


@overrides("aten::dot", "aten::vdot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    return _product((1, 1), a, b, None)


@overrides("aten::addmm", "aten::addmm.out")
def addmm(
    term: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    return _product((2, 2), a, b, out, term, beta, alpha)


@overrides("aten::addmv", "aten::addmv.out")
def addmv(
    term: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    return _product((2, 1), a, b, out, term, beta, alpha)


@overrides("aten::baddbmm", "aten::baddbmm.out")
def baddbmm(
    term: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """The driver has one addend for a whole stack, so the term is added in a second pass.

    That holds for a stack of one too, or a matrix's bits would depend on its batch.
    """
    if a.ndim != 3 or b.ndim != 3 or a.dtype not in FLOATS or b.dtype is not a.dtype:
        raise Unsupported
    _check_term(term, (*a.shape[:2], b.shape[2]), a.dtype, beta, alpha)
    wide = working_dtype(a.dtype)
    result = bmm(a.to(wide), b.to(wide))
    if alpha != 1:
        result.mul_(alpha) if alpha else result.zero_()
    if beta:
        result.add_(term if beta == 1 else term.to(wide) * beta)
    return delivered(result.to(a.dtype), out)


@overrides("aten::addbmm", "aten::addbmm.out")
def addbmm(
    term: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """One product, with the stack laid along the summed axis."""
    if a.ndim != 3 or b.ndim != 3 or a.shape[::2] != b.shape[:2]:
        raise Unsupported
    return _product((2, 2), a.transpose(0, 1).flatten(1), b.flatten(0, 1), out, term, beta, alpha)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def update(term: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
        if not term.numel():  # it must not be resized, as an empty `out` is
            raise Unsupported
        return function(term, a, b, **factors, out=term)

    return update


for _function in (addmm, addmv, baddbmm, addbmm):
    overrides(f"aten::{_function.__name__}_")(_in_place(_function))
