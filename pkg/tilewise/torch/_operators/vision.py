"""Overrides of torchvision's operators.

A box that names no image raises here, since torchvision's kernel would read out of bounds.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tilewise import _roi
from tilewise._operands.tensors import as_tensor, view
from tilewise.torch._operators.results import FLOATS
from tilewise.torch._switch.registry import Unsupported, overrides


def _sampling(
    first: Tensor, rois: Tensor, bins: Sequence[int], scale: float, *options: Any
) -> _roi.Sampling:
    if first.dtype not in FLOATS or rois.dtype is not first.dtype:
        raise Unsupported
    try:
        _roi.pooled_shape(first.shape, rois.shape, _roi.checked_output_size(bins), False, "NCHW")
        return _roi.checked_sampling(scale, *options)
    except ValueError:
        raise Unsupported from None


@overrides("torchvision::roi_align")
def roi_align(
    input: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool
) -> Any:
    sampling = _sampling(input, rois, (rows, columns), scale, ratio, aligned)
    return as_tensor(_roi.forward(view(input), view(rois), (rows, columns), sampling))


@overrides("torchvision::_roi_align_backward")
def roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *others: Any) -> Any:
    bins, input_shape, options = others[:2], others[2:6], others[6:]
    sampling = _sampling(grad, rois, bins, scale, *options)
    if grad.shape != (len(rois), input_shape[1], *bins):
        raise Unsupported
    return as_tensor(_roi.backward(view(grad), view(rois), input_shape, sampling))
