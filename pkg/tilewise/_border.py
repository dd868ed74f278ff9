"""BorderAlign, the pooling operator of BorderDet (Qiu et al., ECCV 2020), as mmcv defines it."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from tilewise._native import runtime
from tilewise._native.roi import POOL_SIZE_LIMIT, BorderCall
from tilewise._operands.arrays import (
    Array,
    as_array,
    as_output,
    as_real_array,
    checked_integer,
    native,
    returned_like,
)
from tilewise._operands.feature_maps import (
    Layout,
    apart_from,
    as_float_array,
    backward_text,
    checked_input_shape,
    images_and_channels,
    slabs_text,
)
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import Allocator, describes, unallocated
from tilewise._tiling.border import BorderPath, plan_backward, plan_forward


def checked_pool_size(pool_size: int) -> int:
    return checked_integer("pool_size", pool_size, 1, POOL_SIZE_LIMIT)


def pooled_shape(
    input_shape: Sequence[int], boxes_shape: Sequence[int], layout: Layout, name: str = "input"
) -> tuple[int, ...]:
    """Check that a feature map and boxes go together, and return the shape of their maxima."""
    images, channels = images_and_channels(name, input_shape, layout)
    if channels % 4:
        raise ValueError(
            f"{name} must have a number of channels divisible by 4, a block for each border; "
            f"got {channels} in {tuple(input_shape)} as {layout}"
        )
    if len(boxes_shape) != 3 or boxes_shape[2] != 4:
        raise ValueError(f"boxes must have shape [N, K, 4], got {tuple(boxes_shape)}")
    if boxes_shape[0] != images:
        raise ValueError(
            f"boxes must have the batch size of {name}, {images}, got {boxes_shape[0]}"
        )
    if layout == "NCHW":
        return images, channels // 4, boxes_shape[1], 4
    return images, boxes_shape[1], 4, channels // 4


def _forward_arguments(
    input: object, boxes: object, pool_size: int, layout: Layout
) -> tuple[Array, Array, int, tuple[int, ...]]:
    features, corners = as_float_array("input", input), as_real_array("boxes", boxes)
    shape = pooled_shape(features.shape, corners.shape, layout)
    return features, corners, checked_pool_size(pool_size), shape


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
    features, corners, pool_size, shape = _forward_arguments(input, boxes, pool_size, layout)
    dtype = native(features.dtype)
    result = np.empty(shape, dtype) if out is None else as_output("out", out, shape, dtype)
    argmax = np.empty(shape, np.int32) if return_argmax else None
    if out is not None:
        features, corners = apart_from(result, features), apart_from(result, corners)
    call = BorderCall("maxima", features, corners, result, argmax, pool_size, layout == "NHWC")
    call.run(plan_forward(call.sizes, runtime.machine()))
    output = returned_like(input, result) if out is None else out
    return output if argmax is None else (output, returned_like(input, argmax))


def _samples_call(
    input: object, boxes: object, pool_size: int, layout: Layout, allocate: Allocator
) -> tuple[BorderCall, Array]:
    features, corners, pool_size, shape = _forward_arguments(input, boxes, pool_size, layout)
    if layout == "NCHW":
        shape = (*shape, pool_size + 1)
    else:
        shape = (*shape[:2], pool_size + 1, features.shape[3])
    result = allocate(shape, native(features.dtype))
    call = BorderCall("samples", features, corners, result, None, pool_size, layout == "NHWC")
    return call, result


@breaks_graph
def border_samples(input: Any, boxes: Any, pool_size: int, *, layout: Layout = "NCHW") -> Any:
    """Return the samples of which `border_align` takes the maximum.

    The result is [N, C, K, 4, pool_size + 1], or [N, K, pool_size + 1, 4C] for layout "NHWC".
    """
    call, result = _samples_call(input, boxes, pool_size, layout, np.empty)
    call.run(plan_forward(call.sizes, runtime.machine()))
    return returned_like(input, result)


def _backward_arguments(
    grad_output: object,
    boxes: object,
    argmax: object,
    input_shape: Sequence[int],
    pool_size: int,
    layout: Layout,
) -> tuple[Array, Array, Array, tuple[int, ...], int]:
    grad, corners = as_float_array("grad_output", grad_output), as_real_array("boxes", boxes)
    winners = as_array("argmax", argmax)
    if winners.dtype.kind not in "iu":
        raise TypeError(f"argmax must hold integers, got {winners.dtype}")
    sizes = checked_input_shape(input_shape)
    shape = pooled_shape(sizes, corners.shape, layout, "input_shape")
    for name, array in (("grad_output", grad), ("argmax", winners)):
        if array.shape != shape:
            raise ValueError(
                f"{name} must have shape {shape}, to match input_shape and boxes, got {array.shape}"
            )
    return grad, corners, winners, sizes, checked_pool_size(pool_size)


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
    grad, corners, winners, shape, pool_size = _backward_arguments(
        grad_output, boxes, argmax, input_shape, pool_size, layout
    )
    result = np.empty(shape, native(grad.dtype))
    call = BorderCall("backward", result, corners, grad, winners, pool_size, layout == "NHWC")
    call.run(plan_backward(call.sizes, runtime.machine()))
    return returned_like(grad_output, result)


def _forward_text(call: BorderCall) -> str:
    plan = plan_forward(call.sizes, runtime.machine())
    size = f"{plan.slabs.packed_bytes:,} bytes"
    reading = {
        BorderPath.IN_PLACE: "read in place",
        BorderPath.BY_PLANE: "read in place, a plane at a time",
        BorderPath.PACKED: f"packed {plan.sharing.wave} at a time, {size} each",
        BorderPath.SLIDING: f"packed in sliding windows of {size}",
    }[plan.path]
    tiles = f"tiles of up to {plan.sharing.box_tile} boxes"
    return f"{slabs_text(plan.sharing.cores, plan.slabs)}, {reading}; {tiles}"


@describes(border_samples)
def _describe_samples(input: Any, boxes: Any, pool_size: int, *, layout: Layout = "NCHW") -> str:
    return _forward_text(_samples_call(input, boxes, pool_size, layout, unallocated)[0])


@describes(border_align)
def _describe_maxima(
    input: Any,
    boxes: Any,
    pool_size: int,
    *,
    layout: Layout = "NCHW",
    return_argmax: bool = False,
    out: Any = None,
) -> str:
    features, corners, pool_size, shape = _forward_arguments(input, boxes, pool_size, layout)
    dtype = native(features.dtype)
    result = unallocated(shape, dtype) if out is None else as_output("out", out, shape, dtype)
    call = BorderCall("maxima", features, corners, result, None, pool_size, layout == "NHWC")
    return _forward_text(call)


@describes(border_align_backward)
def _describe_backward(
    grad_output: Any,
    boxes: Any,
    argmax: Any,
    input_shape: Sequence[int],
    pool_size: int,
    *,
    layout: Layout = "NCHW",
) -> str:
    grad, corners, _, shape, pool_size = _backward_arguments(
        grad_output, boxes, argmax, input_shape, pool_size, layout
    )
    result = unallocated(shape, native(grad.dtype))
    call = BorderCall("backward", result, corners, grad, None, pool_size, layout == "NHWC")
    plan = plan_backward(call.sizes, runtime.machine())
    return backward_text(plan.sharing.cores, plan.slabs) + ", which slide" * bool(plan.depth)
