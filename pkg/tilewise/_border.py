"""BorderAlign, the pooling operator of BorderDet (Qiu et al., ECCV 2020), as mmcv defines it."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from tilewise._native.roi import POOL_SIZE_LIMIT, BorderCall
from tilewise._operands.arrays import as_array, as_real_array, checked_integer, returned_like
from tilewise._operands.feature_maps import Layout, backward_text, checked_input_shape, slabs_text
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run_for
from tilewise._tiling.border import BorderPath, BorderPlan, plan_backward, plan_forward


def checked_pool_size(pool_size: int) -> int:
    return checked_integer("pool_size", pool_size, 1, POOL_SIZE_LIMIT)


def _forward_call(
    keeps_samples: bool, input: Any, boxes: Any, pool_size: int, layout: Layout
) -> BorderCall:
    features, corners = as_array("input", input), as_real_array("boxes", boxes)
    return BorderCall(features, corners, checked_pool_size(pool_size), layout, keeps_samples)


@overload
def border_align(
    input: Any,
    boxes: Any,
    pool_size: int,
    *,
    layout: Layout = ...,
    return_argmax: Literal[True],
    out: Any = ...,
) -> tuple[Any, Any]: ...
@overload
def border_align(
    input: Any,
    boxes: Any,
    pool_size: int,
    *,
    layout: Layout = ...,
    return_argmax: bool = ...,
    out: Any = ...,
) -> Any: ...
@breaks_graph
def border_align(
    input: Any,
    boxes: Any,
    pool_size: int,
    *,
    layout: Layout = "NCHW",
    return_argmax: bool = False,
    out: Any = None,
) -> Any:
    """Pool the maximum of `pool_size` + 1 bilinear samples along each border of each box.

    `input` is [N, 4C, H, W], or [N, H, W, 4C] for layout "NHWC"; its four blocks of channels
    belong to the top, left, bottom and right border. `boxes` is [N, K, 4]: x1, y1, x2, y2 in
    cells, best clipped to W - 1 and H - 1. The result is [N, C, K, 4], or [N, K, 4, C].
    With `return_argmax` it comes with the int32 index of each winning sample.
    """
    call = _forward_call(False, input, boxes, pool_size, layout)
    if not return_argmax:
        return run_for(input, plan_forward, call, out)
    argmax = np.empty(call.shape, np.int32)
    call.write_argmax_to(argmax)
    return run_for(input, plan_forward, call, out), returned_like(input, argmax)


@breaks_graph
def border_samples(input: Any, boxes: Any, pool_size: int, *, layout: Layout = "NCHW") -> Any:
    """Return the samples of which `border_align` takes the maximum.

    The result is [N, C, K, 4, pool_size + 1], or [N, K, pool_size + 1, 4C] for layout "NHWC".
    """
    return run_for(input, plan_forward, _forward_call(True, input, boxes, pool_size, layout))


@breaks_graph
def border_align_backward(
    grad_output: Any,
    boxes: Any,
    argmax: Any,
    input_shape: Sequence[int],
    pool_size: int,
    *,
    layout: Layout = "NCHW",
) -> Any:
    """Return the gradient of `border_align` with respect to its input, in `grad_output`'s dtype.

    `argmax` is the one that `border_align` returned for these boxes, `pool_size` and layout.
    """
    grad, corners = as_array("grad_output", grad_output), as_real_array("boxes", boxes)
    shape, winners = checked_input_shape(input_shape), as_array("argmax", argmax)
    call = BorderCall(grad, corners, checked_pool_size(pool_size), layout, False, shape, winners)
    return run_for(grad_output, plan_backward, call)


def _describe_forward(call: BorderCall, plan: BorderPlan) -> str:
    size = f"{plan.slabs.packed_bytes:,} bytes"
    reading = {
        BorderPath.IN_PLACE: "read in place",
        BorderPath.BY_PLANE: "read in place, a plane at a time",
        BorderPath.PACKED: f"packed {plan.sharing.wave} at a time, {size} each",
        BorderPath.SLIDING: f"packed in sliding windows of {size}",
    }[plan.path]
    tiles = f"tiles of up to {plan.sharing.box_tile} boxes"
    return f"{slabs_text(plan.sharing.cores, plan.slabs)}, {reading}; {tiles}"


def _describe_backward(call: BorderCall, plan: BorderPlan) -> str:
    slides = plan.path == BorderPath.SLIDING
    return backward_text(plan.sharing.cores, plan.slabs) + ", which slide" * slides


describe_with(_describe_forward, BorderCall, border_align, border_samples)
describe_with(_describe_backward, BorderCall, border_align_backward)
