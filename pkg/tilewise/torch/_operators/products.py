"""Overrides of the matrix products. `matmul`, `einsum`, `mv` and the like are built from these."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewise._native.gemm import ProductCall
from tilewise._tiling.gemm import plan_gemm
from tilewise.torch._operators.results import (
    FLOATS,
    accepted,
    broadcasts,
    computed,
    delivered,
    working_dtype,
)
from tilewise.torch._switch.packing import operand_of
from tilewise.torch._switch.registry import Unsupported, overrides, overrides_composite

_LARGEST_FACTOR = torch.finfo(torch.float16).max


@overrides_composite("aten::linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch adds the bias apart if `x` is not contiguous, which rounds 16-bit floats twice."""
    dtype = x.dtype
    if weight.dtype is not dtype or (bias is not None and bias.dtype is not dtype):
        raise Unsupported
    b = operand_of(weight, True)
    return computed(plan_gemm, accepted(ProductCall, x, b, bias, None, True))


def _product(
    ranks: tuple[int, int],
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    term: Tensor | None = None,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    """alpha * a @ b + beta * term. PyTorch's operators fix the ranks, and do not promote."""
    dtype = a.dtype
    if b.dtype is not dtype or (a.ndim, b.ndim) != ranks:
        raise Unsupported
    if term is not None:
        _check_term(term, dtype, beta, alpha)
    call = accepted(ProductCall, a, operand_of(b), None, None, False, term, alpha, beta)
    return computed(plan_gemm, call, out)


def _check_term(term: Tensor, dtype: torch.dtype, beta: Any, alpha: Any) -> None:
    if dtype not in FLOATS or term.dtype is not dtype:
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
    if a.shape[:1] != b.shape[:1]:  # it does not broadcast
        raise Unsupported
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
    _check_term(term, a.dtype, beta, alpha)
    if b.dtype is not a.dtype or not broadcasts(term.shape, (*a.shape[:2], *b.shape[2:])):
        raise Unsupported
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
