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
    """Pool each box of a feature map into a grid of bins, by averaging bilinear samples.

    This is the RoIAlign of Mask R-CNN, as torchvision defines it. For a version with autograd, see
    `tilewise.torch.roi_align`.

    Parameters
    ----------
    input : array_like, shape (N, C, H, W)
        The feature maps, in any float dtype and with any strides.
    rois : array_like, shape (K, 5)
        For each box, the index of its image and then x1, y1, x2, y2, in any real dtype.
    output_size : int or (int, int)
        The number of bins (h, w). One integer stands for both.
    spatial_scale : float, default 1.0
        The factor that turns the boxes' coordinates into cells of the map.
    sampling_ratio : int, default -1
        The number of samples along each side of a bin. If it is not positive, there is about one
        for each cell.
    aligned : bool, default False
        Whether to subtract half a cell from the scaled coordinates.
    layout : {"NCHW", "NHWC"}, default "NCHW"
        With "NHWC", `input` is (N, H, W, C) and the result is (K, h, w, C).
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.

    Returns
    -------
    ndarray, shape (K, C, h, w)
        The mean of each bin, in the dtype of `input`.

    Raises
    ------
    TypeError
        If `input` does not hold floats.
    ValueError
        If a shape or an option is invalid, or a box names an image that does not exist.

    Examples
    --------
    Each cell of this map holds its own x, and the box is in pixels of an image four times as large.

    >>> features = np.tile(np.arange(8.0), (1, 1, 6, 1))
    >>> tw.roi_align(features, [[0, 4, 4, 28, 20]], (1, 3), spatial_scale=1 / 4, aligned=True)
    array([[[[1.5, 3.5, 5.5]]]])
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
    """Compute the gradient of `roi_align` with respect to its input.

    Parameters
    ----------
    grad_output : array_like, shape (K, C, h, w)
        The gradient with respect to the result. With the layout "NHWC", it is (K, h, w, C).
    rois : array_like, shape (K, 5)
        The boxes of the forward call. They get no gradient.
    input_shape : sequence of int
        The shape of the forward call's `input`.
    spatial_scale, sampling_ratio, aligned, layout
        As in the forward call.

    Returns
    -------
    ndarray
        The gradient, with the shape `input_shape` and the dtype of `grad_output`.

    Raises
    ------
    TypeError
        If `grad_output` does not hold floats.
    ValueError
        If a shape or an option is invalid, or a box names an image that does not exist.

    Examples
    --------
    >>> tw.roi_align_backward(np.ones((1, 1, 1, 1)), [[0, 0, 0, 1, 1]], (1, 1, 2, 2))[0, 0]
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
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
    """Compute `roi_align` for boxes that are rotated about their centres, as mmcv defines it.

    Parameters
    ----------
    input : array_like, shape (N, C, H, W)
        The feature maps, in any float dtype and with any strides.
    rois : array_like, shape (K, 6)
        For each box, the index of its image, the x and y of its centre, its width and height, and
        its angle in radians.
    output_size, spatial_scale, sampling_ratio, aligned
        As in `roi_align`, but `aligned` is true by default.
    clockwise : bool, default False
        Whether a positive angle turns the box clockwise, with y pointing down.
    layout, out
        As in `roi_align`.

    Returns
    -------
    ndarray, shape (K, C, h, w)
        The mean of each bin, in the dtype of `input`.

    Raises
    ------
    TypeError
        If `input` does not hold floats.
    ValueError
        If a shape or an option is invalid, or a box names an image that does not exist.

    Examples
    --------
    Each cell of this map holds its own x. Half a turn reverses the order of the bins.

    >>> features = np.tile(np.arange(8.0), (1, 1, 6, 1))
    >>> tw.roi_align_rotated(features, [[0, 4, 3, 6, 4, np.pi]], (1, 3))
    array([[[[5.5, 3.5, 1.5]]]])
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
    """Compute the gradient of `roi_align_rotated` with respect to its input.

    Parameters
    ----------
    grad_output : array_like, shape (K, C, h, w)
        The gradient with respect to the result. With the layout "NHWC", it is (K, h, w, C).
    rois : array_like, shape (K, 6)
        The boxes of the forward call. They get no gradient.
    input_shape : sequence of int
        The shape of the forward call's `input`.
    spatial_scale, sampling_ratio, aligned, clockwise, layout
        As in the forward call.

    Returns
    -------
    ndarray
        The gradient, with the shape `input_shape` and the dtype of `grad_output`.

    Raises
    ------
    TypeError
        If `grad_output` does not hold floats.
    ValueError
        If a shape or an option is invalid, or a box names an image that does not exist.

    Examples
    --------
    >>> rois = [[0, 1, 1, 1, 1, 0.3]]
    >>> tw.roi_align_rotated_backward(np.ones((1, 1, 1, 1)), rois, (1, 1, 2, 2))[0, 0]
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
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
