"""RoIAlign (He et al., ICCV 2017) as torchvision defines it, and rotated as mmcv does."""

import math
import reprlib
import sys
from collections.abc import Sequence
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewise._native.roi import OUTPUT_SIZE_LIMIT, SAMPLING_RATIO_LIMIT, RoiCall
from tilewise._operands.arrays import as_array, as_real_array, checked_integer
from tilewise._operands.feature_maps import Layout, backward_text, checked_input_shape, slabs_text
from tilewise._operands.inputs import as_float
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run_for
from tilewise._tiling.roi import RoiPlan, plan_roi_align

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


def _forward_call(
    input: object, rois: object, output_size: OutputSize, sampling: Sampling, layout: Layout
) -> RoiCall:
    features, boxes = as_array("input", input), as_real_array("rois", rois)
    return RoiCall(False, features, boxes, checked_output_size(output_size), layout, *sampling)


def _backward_call(
    grad_output: object, rois: object, shape: Sequence[int], sampling: Sampling, layout: Layout
) -> RoiCall:
    grad, boxes = as_array("grad_output", grad_output), as_real_array("rois", rois)
    return RoiCall(True, grad, boxes, checked_input_shape(shape), layout, *sampling)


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
    call = _forward_call(input, rois, output_size, sampling, layout)
    return run_for(input, plan_roi_align, call, out)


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
    call = _backward_call(grad_output, rois, input_shape, sampling, layout)
    return run_for(grad_output, plan_roi_align, call)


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
    call = _forward_call(input, rois, output_size, sampling, layout)
    return run_for(input, plan_roi_align, call, out)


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
    call = _backward_call(grad_output, rois, input_shape, sampling, layout)
    return run_for(grad_output, plan_roi_align, call)


def _describe_forward(call: RoiCall, plan: RoiPlan) -> str:
    reading = "read in place"
    if plan.slabs.packed_bytes:
        run = min(1 << plan.run_bits, call.sizes.features.width)
        reading = f"packed as needed, {run} cells at a time, in {plan.slabs.packed_bytes:,} bytes"
    return f"{slabs_text(plan.cores, plan.slabs)}, {reading}"


def _describe_backward(call: RoiCall, plan: RoiPlan) -> str:
    return backward_text(plan.cores, plan.slabs)


describe_with(_describe_forward, RoiCall, roi_align, roi_align_rotated)
describe_with(_describe_backward, RoiCall, roi_align_backward, roi_align_rotated_backward)
