"""Overrides of convolution. `conv2d`, `conv_transpose1d` and the like are built from these."""

from collections.abc import Sequence

from torch import Tensor

from tilewise._native.conv import ConvCall
from tilewise._tiling.conv import plan_conv
from tilewise.torch._operators.results import (
    accepted,
    computed_in_layout,
    has_channels_last,
)
from tilewise.torch._switch.packing import packed_for
from tilewise.torch._switch.registry import Unsupported, overrides


@overrides("aten::convolution", "aten::_convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *_cudnn_flags: bool,
) -> Tensor:
    dtype = x.dtype
    if weight.dtype is not dtype or (bias is not None and bias.dtype is not dtype):
        raise Unsupported
    if x.ndim != weight.ndim or not x.numel() or not weight.numel():
        raise Unsupported
    if not transposed and any(output_padding):
        raise Unsupported
    kernel = packed_for((groups, transposed), weight)
    extra = output_padding if transposed else None
    call = accepted(ConvCall, x, kernel, bias, stride, padding, dilation, groups, extra)
    return computed_in_layout(plan_conv, call, _gives_channels_last(x, weight))


def _gives_channels_last(x: Tensor, weight: Tensor) -> bool:
    """With one axis, PyTorch makes x contiguous before it looks."""
    return (x.ndim > 3 and has_channels_last(x)) or has_channels_last(weight)
