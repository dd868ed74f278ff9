"""RoIAlign (He et al., ICCV 2017) as torchvision defines it, and rotated as mmcv does."""

import math
import reprlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewise._native import runtime
from tilewise._native.roi import (
    MAP_SIZE_LIMIT,
    OUTPUT_SIZE_LIMIT,
    ROI_LIMIT,
    SAMPLING_RATIO_LIMIT,
    RoiCall,
)
from tilewise._operands.arrays import (
    Array,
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
from tilewise._operands.inputs import as_float
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import Allocator, describes, unallocated
from tilewise._tiling.roi import plan_roi_align

OutputSize: TypeAlias = int | Sequence[int]


class Sampling(NamedTuple):
    scale: float
    ratio: int  # 0 is adaptive
    aligned: bool
    rotated: bool
    clockwise: bool


def checked_output_size(output_size: Any) -> tuple[int, int]:
    is_pair = not isinstance(output_size, int) and np.iterable(output_size)
    sizes = tuple(islice(output_size, 3)) if is_pair else (output_size, output_size)
    if len(sizes) != 2:
        raise ValueError(
            f"output_size must be an integer or (height, width), got {reprlib.repr(output_size)}"
        )
    rows, columns = (checked_integer("output_size", n, 1, OUTPUT_SIZE_LIMIT) for n in sizes)
    return rows, columns


def checked_sampling(
    spatial_scale: Any, sampling_ratio: int, aligned: bool, clockwise: bool | None = None
) -> Sampling:
    """Only rotated boxes have a `clockwise`."""
    if getattr(spatial_scale, "ndim", None) == 0 and hasattr(spatial_scale, "item"):
        spatial_scale = spatial_scale.item()
    if not isinstance(spatial_scale, Real):
        raise TypeError(f"spatial_scale must be a number, got {reprlib.repr(spatial_scale)}")
    if not math.isfinite(as_float("spatial_scale", spatial_scale)):
        raise ValueError(f"spatial_scale must be finite, got {reprlib.repr(spatial_scale)}")
    ratio = checked_integer("sampling_ratio", sampling_ratio, -sys.maxsize, sys.maxsize)
    if ratio > SAMPLING_RATIO_LIMIT:
        raise ValueError(f"sampling_ratio must be at most {SAMPLING_RATIO_LIMIT}, got {ratio}")
    rotated = clockwise is not None
    return Sampling(float(spatial_scale), max(ratio, 0), bool(aligned), rotated, bool(clockwise))


def pooled_shape(
    input_shape: Sequence[int],
    rois_shape: Sequence[int],
    bins: Sequence[int],
    rotated: bool,
    layout: Layout,
    name: str = "input",
) -> tuple[int, ...]:
    """Check the shapes of a feature map and boxes, and return that of their bins."""
    _, channels = images_and_channels(name, input_shape, layout)
    if len(rois_shape) != 2 or rois_shape[1] != 5 + rotated:
        columns = "x, y, width, height, angle" if rotated else "x1, y1, x2, y2"
        raise ValueError(
            f"rois must have shape [K, {5 + rotated}], for image, {columns}; "
            f"got {tuple(rois_shape)}"
        )
    if layout == "NCHW":
        return rois_shape[0], channels, *bins
    return rois_shape[0], *bins, channels


def _check_limits(name: str, shape: Sequence[int], boxes: Array, layout: Layout) -> None:
    if max(shape[0], shape[2], shape[3 if layout == "NCHW" else 1]) > MAP_SIZE_LIMIT:
        raise ValueError(
            f"{name} must have at most {MAP_SIZE_LIMIT} images, rows and columns, got {shape}"
        )
    if len(boxes) > ROI_LIMIT:
        raise ValueError(f"rois must hold at most {ROI_LIMIT} boxes, got {len(boxes)}")


def _forward_call(
    input: object,
    rois: object,
    output_size: OutputSize,
    sampling: Sampling,
    layout: Layout,
    out: object,
    allocate: Allocator,
) -> tuple[RoiCall, Array]:
    features, boxes = as_float_array("input", input), as_real_array("rois", rois)
    bins, dtype = checked_output_size(output_size), native(features.dtype)
    shape = pooled_shape(features.shape, boxes.shape, bins, sampling.rotated, layout)
    _check_limits("input", features.shape, boxes, layout)
    result = allocate(shape, dtype) if out is None else as_output("out", out, shape, dtype)
    if out is not None:
        features = apart_from(result, features)  # the boxes are all read before anything is written
    return RoiCall(False, features, boxes, result, layout == "NHWC", *sampling), result


def _backward_call(
    grad_output: object,
    rois: object,
    input_shape: Sequence[int],
    sampling: Sampling,
    layout: Layout,
    allocate: Allocator,
) -> tuple[RoiCall, Array]:
    grad, boxes = as_float_array("grad_output", grad_output), as_real_array("rois", rois)
    sizes = checked_input_shape(input_shape)
    images_and_channels("grad_output", grad.shape, layout)
    bins = grad.shape[2:] if layout == "NCHW" else grad.shape[1:3]
    shape = pooled_shape(sizes, boxes.shape, bins, sampling.rotated, layout, "input_shape")
    if grad.shape != shape:
        raise ValueError(
            f"grad_output must have shape {shape}, to match input_shape and rois, got {grad.shape}"
        )
    for size in bins:
        checked_integer("grad_output's height and width", size, 1, OUTPUT_SIZE_LIMIT)
    _check_limits("input_shape", sizes, boxes, layout)
    result = allocate(sizes, native(grad.dtype))
    return RoiCall(True, result, boxes, grad, layout == "NHWC", *sampling), result


def forward(
    input: object,
    rois: object,
    output_size: OutputSize,
    sampling: Sampling,
    layout: Layout = "NCHW",
    out: object = None,
) -> Any:
    call, result = _forward_call(input, rois, output_size, sampling, layout, out, np.empty)
    call.run(plan_roi_align(call.sizes, runtime.machine()))
    return returned_like(input, result) if out is None else out


def backward(
    grad_output: object,
    rois: object,
    input_shape: Sequence[int],
    sampling: Sampling,
    layout: Layout = "NCHW",
) -> Any:
    call, result = _backward_call(grad_output, rois, input_shape, sampling, layout, np.empty)
    call.run(plan_roi_align(call.sizes, runtime.machine()))
    return returned_like(grad_output, result)


@breaks_graph
def roi_align(
    input: Any,
    rois: Any,
    output_size: OutputSize,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    layout: Layout = "NCHW",
    out: Any = None,
) -> Any:
    """Cut each box into `output_size` bins, and average bilinear samples in each.

    `input` is [N, C, H, W], or [N, H, W, C] for layout "NHWC". `rois` is [K, 5]: an image's index,
    and x1, y1, x2, y2, which `spatial_scale` turns into cells; `aligned` then subtracts half a
    cell. A bin has `sampling_ratio` samples a side, or if that is not positive about one for each
    cell. The result is [K, C, h, w], or [K, h, w, C].
    """
    sampling = checked_sampling(spatial_scale, sampling_ratio, aligned)
    return forward(input, rois, output_size, sampling, layout, out)


@breaks_graph
def roi_align_backward(
    grad_output: Any,
    rois: Any,
    input_shape: Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    layout: Layout = "NCHW",
) -> Any:
    """Return the gradient of `roi_align` with respect to its input, in `grad_output`'s dtype."""
    sampling = checked_sampling(spatial_scale, sampling_ratio, aligned)
    return backward(grad_output, rois, input_shape, sampling, layout)


@breaks_graph
def roi_align_rotated(
    input: Any,
    rois: Any,
    output_size: OutputSize,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
    *,
    layout: Layout = "NCHW",
    out: Any = None,
) -> Any:
    """`roi_align` for boxes that are turned about their centres.

    `rois` is [K, 6]: an image's index, the centre's x and y, width, height, and an angle in
    radians, which is counterclockwise with y pointing down, unless `clockwise`.
    """
    sampling = checked_sampling(spatial_scale, sampling_ratio, aligned, bool(clockwise))
    return forward(input, rois, output_size, sampling, layout, out)


@breaks_graph
def roi_align_rotated_backward(
    grad_output: Any,
    rois: Any,
    input_shape: Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
    *,
    layout: Layout = "NCHW",
) -> Any:
    """Return the gradient of `roi_align_rotated` with respect to its input."""
    sampling = checked_sampling(spatial_scale, sampling_ratio, aligned, bool(clockwise))
    return backward(grad_output, rois, input_shape, sampling, layout)


def _describe(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    bound = signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    first, rois, size, *options = bound.args
    sampling, layout = checked_sampling(*options), bound.kwargs["layout"]
    if "out" not in bound.kwargs:
        call, _ = _backward_call(first, rois, size, sampling, layout, unallocated)
        plan = plan_roi_align(call.sizes, runtime.machine())
        return backward_text(plan.cores, plan.slabs)
    call, _ = _forward_call(first, rois, size, sampling, layout, bound.kwargs["out"], unallocated)
    plan = plan_roi_align(call.sizes, runtime.machine())
    reading = "read in place"
    if plan.slabs.packed_bytes:
        run = min(1 << plan.run_bits, call.sizes.features.width)
        reading = f"packed as needed, {run} cells at a time, in {plan.slabs.packed_bytes:,} bytes"
    return f"{slabs_text(plan.cores, plan.slabs)}, {reading}"


for _function in roi_align, roi_align_backward, roi_align_rotated, roi_align_rotated_backward:
    describes(_function)(partial(_describe, _function))
