"""Overrides of the norms, pooling and resizing of feature maps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewise._native.calls import Call
from tilewise._native.maps import BatchNormCall, GroupNormCall, PoolCall, ResizeCall
from tilewise._plans import Planner
from tilewise._tiling.maps import plan_norm, plan_resample
from tilewise.torch._operators.results import (
    FLOATS,
    HALVES,
    accepted,
    computed,
    computed_in_layout,
    delivered,
    empty,
    has_channels_last,
    working_dtype,
)
from tilewise.torch._switch.registry import Unsupported, overrides, overrides_composite

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _laid_out_like(x: Tensor, planner: Planner, call: Call) -> Tensor:
    """The call's result, with its channels last if PyTorch takes those of `x` to be."""
    return computed_in_layout(planner, call, x.ndim in _CHANNELS_LAST and has_channels_last(x))


def _parameters_dtype(x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    """They all have the dtype of `x`, or are all float32 beside 16-bit floats."""
    dtypes = {given.dtype for given in parameters if given is not None}
    dtype = dtypes.pop() if dtypes else x.dtype
    if dtypes or x.dtype not in FLOATS or not x.numel():
        raise Unsupported
    if dtype is not x.dtype and dtype is not working_dtype(x.dtype):
        raise Unsupported
    return dtype


@overrides_composite("aten::batch_norm")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = True,
) -> Tensor:
    """In training it measures the whole batch, so it stays PyTorch's and `audit` names it."""
    if training:
        raise Unsupported
    _parameters_dtype(x, weight, bias, mean, variance)
    call = accepted(BatchNormCall, x, weight, bias, mean, variance, eps)
    if x.is_contiguous():
        return computed(plan_norm, call)
    if x.ndim in _CHANNELS_LAST and x.is_contiguous(memory_format=_CHANNELS_LAST[x.ndim]):
        return computed_in_layout(plan_norm, call, True)
    return _laid_out_like(x, plan_norm, call)


@overrides("aten::native_batch_norm")
def batch_norm_with_statistics(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Outside training, the statistics are empty."""
    result, dtype = batch_norm(x, *arguments), _parameters_dtype(x, *arguments[:4])
    return result, empty((0,), dtype), empty((0,), dtype)


@overrides("aten::_native_batch_norm_legit_no_training")
def exported_batch_norm(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    return batch_norm_with_statistics(x, *arguments[:4], False, *arguments[4:])


@overrides("aten::native_group_norm")
def group_norm_with_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    images: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    dtype = _parameters_dtype(x, weight, bias)
    if x.shape[:2] != (images, channels) or x.numel() != images * channels * pixels:
        raise Unsupported
    if not (0 < groups <= channels and eps >= 0):
        raise Unsupported
    means, scales = (empty((images, groups), working_dtype(x.dtype)) for _ in range(2))
    call = accepted(GroupNormCall, x, groups, weight, bias, eps, "NCHW", means, scales)
    return _laid_out_like(x, plan_norm, call), means.to(dtype), scales.to(dtype)


@overrides_composite("aten::instance_norm")
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    measures: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    if not measures:
        return batch_norm(x.contiguous(), weight, bias, mean, variance, False, momentum, eps)
    _parameters_dtype(x, weight, bias)
    if mean is not None or variance is not None:  # it would update them from the whole batch
        raise Unsupported
    if x.ndim < 2 or not eps >= 0:
        raise Unsupported
    call = accepted(GroupNormCall, x.contiguous(), x.shape[1], weight, bias, eps)
    return computed(plan_norm, call)


@overrides("aten::_weight_norm_interface")
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """Scales each slice of `direction` along its first or its last axis to the given length."""
    dtype = direction.dtype
    if dtype not in FLOATS or length.dtype is not dtype or not direction.numel():
        raise Unsupported
    if not direction.ndim or dim not in (0, direction.ndim - 1):
        raise Unsupported
    count = direction.shape[dim]
    if length.numel() != count:
        raise Unsupported
    slices = direction.reshape((-1, count) if dim else (count, -1))
    norms = torch.linalg.vector_norm(slices, 2, 0 if dim else 1, True, dtype=working_dtype(dtype))
    weight = (slices * (length.reshape(norms.shape) / norms)).to(dtype)
    return weight.contiguous().view(direction.shape), norms.view(length.shape)


def _pooled(
    axes: int, keeps_layout: bool, kind: Callable[..., Call], x: Tensor, *options: Any
) -> Tensor:
    """Pooling takes a batch, or one image with no axis for the batch."""
    if x.dtype not in FLOATS or not x.numel() or x.ndim - axes not in (1, 2):
        raise Unsupported
    if x.ndim == axes + 1:
        return _pooled(axes, False, kind, x[None], *options).squeeze_(0)
    call = accepted(kind, x, *options)
    return _laid_out_like(x, plan_resample, call) if keeps_layout else computed(plan_resample, call)


def _max_pool(
    axes: int,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Tensor:
    """PyTorch's own is exact, but slow, since it also finds the place of each maximum."""
    if axes == 3 and x.ndim == 4 and not x.is_contiguous():  # its strides have a rule of their own
        raise Unsupported
    return _pooled(axes, True, PoolCall, x, kernel, stride, padding, dilation, ceil_mode)


def _average_pool(
    axes: int,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    if axes == 3:  # PyTorch then has errors for 16-bit floats, and for a map smaller than a window
        sides = zip(x.shape[-3:], [*kernel] * 3, strict=False)
        if x.dtype in HALVES or any(side < window for side, window in sides):
            raise Unsupported
    options = kernel, stride, padding, None, ceil_mode, counts_padding, divisor
    return delivered(_pooled(axes, axes == 2, PoolCall, x, *options), out)


def _adaptive_average_pool(
    axes: int, x: Tensor, size: Sequence[int], *, out: Tensor | None = None
) -> Tensor:
    return delivered(_pooled(axes, axes == 2, ResizeCall, x, "area", size), out)


for _axes in (2, 3):
    _average, _adaptive = f"avg_pool{_axes}d", f"adaptive_avg_pool{_axes}d"
    overrides_composite(f"aten::max_pool{_axes}d")(partial(_max_pool, _axes))
    overrides(f"aten::{_average}", f"aten::{_average}.out")(partial(_average_pool, _axes))
    overrides(f"aten::_{_adaptive}", f"aten::{_adaptive}.out")(
        partial(_adaptive_average_pool, _axes)
    )


def _resize(
    method: str, axes: int, x: Tensor, size: Sequence[int], *rest: Any, out: Tensor | None = None
) -> Tensor:
    """The rest are `align_corners`, which the nearest methods lack, and a zoom for each axis."""
    if x.dtype not in FLOATS or not x.numel() or x.ndim != axes + 2:
        raise Unsupported
    options = (False, rest) if method.startswith("nearest") else (rest[0], rest[1:])
    call = accepted(ResizeCall, x, method, size, *options)
    return delivered(_laid_out_like(x, plan_resample, call), out)


for _name, _method, _axes in [
    *((f"upsample_nearest{axes}d", "nearest", axes) for axes in (1, 2, 3)),
    *((f"_upsample_nearest_exact{axes}d", "nearest_exact", axes) for axes in (1, 2, 3)),
    ("upsample_linear1d", "linear", 1),
    ("upsample_bilinear2d", "linear", 2),
    ("upsample_trilinear3d", "linear", 3),
    ("upsample_bicubic2d", "cubic", 2),
    ("_upsample_bilinear2d_aa", "linear_antialiased", 2),
    ("_upsample_bicubic2d_aa", "cubic_antialiased", 2),
]:
    overrides(f"aten::{_name}", f"aten::{_name}.out")(partial(_resize, _method, _axes))
