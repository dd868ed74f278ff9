"""Overrides of sums, means, vector norms, softmax and the normalising layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from tilewise._native.dlpack import view_tensor
from tilewise._native.rows import RowCall
from tilewise._rows import plan_passes
from tilewise._tiling.rows import plan_rows
from tilewise.torch._operators.results import (
    FLOATS,
    HALVES,
    accepted,
    computed,
    delivered,
    empty,
    working_dtype,
)
from tilewise.torch._switch.registry import PREPARED, Unsupported, overrides, overrides_composite


def reduce_axes(
    function: str,
    x: Tensor,
    dim: Sequence[int] | None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
) -> Tensor:
    own, result_dtype = x.dtype, None
    if (dtype or own) not in FLOATS or own.is_complex:
        raise Unsupported
    if dtype is not None and dtype is not own:
        # The kernels widen 16-bit floats as they read. A sum's terms are rounded to a 16-bit dtype
        # first, as in PyTorch, but not a mean's.
        if function == "mean" and dtype in HALVES:
            x = x if own in HALVES else x.float()
        elif own not in HALVES or dtype in HALVES:
            x = x.to(dtype)
        result_dtype = view_tensor(empty((), dtype)).dtype
    if not x.ndim:  # in PyTorch, a scalar has one axis
        x, keepdim = x[None], False
    call = accepted(RowCall, function, x, dim or None, keepdim, None, None, 0.0, result_dtype, ddof)
    return computed(plan_rows if dim and len(dim) == 1 else plan_passes, call, out)


overrides("aten::sum.dim_IntList", "aten::sum.IntList_out")(partial(reduce_axes, "sum"))
overrides("aten::mean.dim", "aten::mean.out")(partial(reduce_axes, "mean"))


@overrides("aten::linalg_vector_norm", "aten::linalg_vector_norm.out")
def vector_norm(
    x: Tensor,
    order: Any = 2,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if x.dtype not in FLOATS or isinstance(order, complex) or order not in (1, 2):
        raise Unsupported
    if dtype is not None and torch.promote_types(x.dtype, dtype) is not dtype:
        raise Unsupported
    if order == 1:
        return reduce_axes("sum", x.abs(), dim, keepdim, dtype=dtype, out=out)
    return reduce_axes("norm", x, dim, keepdim, dtype=dtype, out=out)


def _softmax(
    function: str, x: Tensor, dim: int, half_to_float: bool, *, out: Tensor | None = None
) -> Tensor:
    if x.dtype not in FLOATS or half_to_float:
        raise Unsupported
    if not x.ndim:
        return delivered(_softmax(function, x[None], dim, False).squeeze_(), out)
    # The result is contiguous, and whole vectors need x to be like it, or to have whole rows.
    if dim not in (-1, x.ndim - 1) or x.stride(-1) != 1:
        x = x.contiguous()
    return computed(plan_rows, accepted(RowCall, function, x, dim), out)


overrides("aten::_softmax", "aten::_softmax.out")(partial(_softmax, "softmax"))
overrides("aten::_log_softmax", "aten::_log_softmax.out")(partial(_softmax, "log_softmax"))


def _normalise(
    function: str,
    x: Tensor,
    row_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    means: Tensor | None = None,
    scales: Tensor | None = None,
) -> Tensor:
    dtype = x.dtype
    theirs = weight.dtype if weight is not None else dtype if bias is None else bias.dtype
    if dtype not in FLOATS or (theirs is not dtype and theirs is not working_dtype(dtype)):
        raise Unsupported
    if not x.numel() or (bias is not None and bias.dtype is not theirs):
        raise Unsupported
    if len(row_shape) == 1:
        call = accepted(RowCall, function, x, -1, False, weight, bias, eps, None, 0, means, scales)
        if x.shape[-1] != row_shape[0]:
            raise Unsupported
        return computed(plan_rows, call)
    axes, row = len(row_shape), tuple(row_shape)
    if not axes or x.shape[-axes:] != row:
        raise Unsupported
    if any(given is not None and given.shape != row for given in (weight, bias)):
        raise Unsupported
    weight, bias, means, scales = (
        None if given is None else given.flatten(-axes) for given in (weight, bias, means, scales)
    )
    rows = x.flatten(-axes)
    result = _normalise(function, rows, rows.shape[-1:], weight, bias, eps, means, scales)
    return result.view(x.shape)


@overrides_composite("aten::layer_norm")
def layer_norm(
    x: Tensor,
    row_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    return _normalise("layer_norm", x, row_shape, weight, bias, eps)


@overrides("aten::native_layer_norm")
def layer_norm_with_statistics(
    x: Tensor, row_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    shape = (*x.shape[: -len(row_shape)], *[1] * len(row_shape))
    means, scales = (empty(shape, working_dtype(x.dtype)) for _ in range(2))
    result = _normalise("layer_norm", x, row_shape, weight, bias, eps, means, scales)
    dtype = next(given.dtype for given in (weight, bias, x) if given is not None)
    return result, means.to(dtype), scales.to(dtype)


def _huge(dtype: torch.dtype) -> float:
    """PyTorch's gradients cube the reciprocal of a row's size, which soon underflows past this."""
    return 2.0**256 if dtype is torch.float64 else 2.0**32


@overrides("aten::native_layer_norm_backward")
def layer_norm_backward(
    grad: Tensor, x: Tensor, row_shape: Sequence[int], means: Tensor, scales: Tensor, *rest: Any
) -> tuple[Tensor | None, ...]:
    """Shrinks huge rows by a power of two, so that PyTorch's kernel can take them."""
    is_huge = (scales > 0) & (scales < 1 / _huge(x.dtype))
    if not is_huge.any():
        raise Unsupported
    zoom = torch.where(is_huge, scales / scales.frexp().mantissa, 1)
    of_x, of_weight, of_bias = torch.ops.aten.native_layer_norm_backward(
        grad, (x * zoom).to(x.dtype), row_shape, means * zoom, scales / zoom, *rest
    )
    return of_x if of_x is None else of_x.mul_(zoom), of_weight, of_bias


def _shrink_huge_rows(x: Tensor, row_shape: Sequence[int], *rest: Any) -> Tensor:
    """For PyTorch's `rms_norm`, by a power of two, to a size beside which eps is still nothing."""
    values, huge = x.detach(), _huge(x.dtype)
    if x.dtype not in FLOATS or not x.numel() or not 0 < len(row_shape) <= x.ndim:
        return x
    if all(abs(end.item()) <= huge for end in values.aminmax()):
        return x
    peaks = values.abs().amax([*range(-len(row_shape), 0)], keepdim=True)
    zoom = peaks.frexp().mantissa * huge / peaks
    return x * torch.where((peaks > huge) & peaks.isfinite(), zoom, 1)


PREPARED["aten::rms_norm"] = _shrink_huge_rows


@overrides_composite("aten::rms_norm")
def rms_norm(
    x: Tensor, row_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if eps is None:
        eps = torch.finfo(working_dtype(x.dtype)).eps
    result = _normalise("rms_norm", x, row_shape, weight, None, eps)
    return result.contiguous(memory_format=suggest_memory_format(x))
