"""Overrides of torchvision's operators.

A box that names no image raises here, since torchvision's kernel would read out of bounds.
"""

from typing import Any

import torch
from torch import Tensor

from tilewise._native import switch
from tilewise._native.maps import SuppressionCall
from tilewise._native.roi import RoiCall
from tilewise._operands.feature_maps import checked_input_shape
from tilewise._roi import checked_output_size, checked_sampling
from tilewise._tiling.roi import plan_roi_align
from tilewise.torch._operators.results import accepted, computed
from tilewise.torch._switch.registry import Unsupported, overrides


def _run(backward: bool, first: Tensor, rois: Tensor, size: Any, *options: Any) -> Tensor:
    if rois.dtype is not first.dtype:
        raise Unsupported
    size = accepted(checked_input_shape if backward else checked_output_size, size)
    sampling = accepted(checked_sampling, *options)
    call = accepted(RoiCall, backward, first, rois, size, "NCHW", *sampling)
    return computed(plan_roi_align, call)


@overrides("torchvision::roi_align")
def roi_align(
    input: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool
) -> Tensor:
    return _run(False, input, rois, (rows, columns), scale, ratio, aligned)


@overrides("torchvision::_roi_align_backward")
def roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *others: Any) -> Tensor:
    bins, input_shape, options = others[:2], others[2:6], others[6:]
    if grad.shape[2:] != bins:
        raise Unsupported
    return _run(True, grad, rois, input_shape, scale, *options)


@overrides("torchvision::nms")
def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """Whether torchvision's own kernel fuses a product into the overlap is up to its compiler."""
    if boxes.dtype not in (torch.float32, torch.float64) or scores.dtype is not boxes.dtype:
        raise Unsupported
    if boxes.ndim != 2 or scores.shape != boxes.shape[:1]:
        raise Unsupported
    order = scores.argsort(stable=True, descending=True)
    call = accepted(SuppressionCall, boxes.index_select(0, order), threshold)
    is_kept: Tensor = switch.into_new_tensor(call).run(None)
    return order[is_kept]
