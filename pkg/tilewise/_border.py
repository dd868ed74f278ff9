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
    """Pool the largest bilinear sample along each of the four borders of each box.

    This is the BorderAlign of BorderDet, as mmcv defines it. For a version with autograd, see
    `tilewise.torch.border_align`.

    Parameters
    ----------
    input : array_like, shape (N, 4 * C, H, W)
        The feature maps, in any float dtype and with any strides. The four blocks of C channels
        belong to the top, left, bottom and right border.
    boxes : array_like, shape (N, K, 4)
        x1, y1, x2, y2 in cells, with no half-cell shift, in any real dtype. Clip them to W - 1 and
        H - 1, because a sample outside the map counts as 0.
    pool_size : int
        The number of steps along a border, from 1 to 65,536. There are `pool_size + 1` samples.
    layout : {"NCHW", "NHWC"}, default "NCHW"
        With "NHWC", `input` is (N, H, W, 4 * C) and the results are (N, K, 4, C).
    return_argmax : bool, default False
        Whether to return `argmax` too, which `border_align_backward` needs.
    out : ndarray or Tensor, optional
        Where to write `output`. It must have exactly that shape and dtype.

    Returns
    -------
    output : ndarray, shape (N, C, K, 4)
        The maxima, in the dtype of `input`.
    argmax : ndarray of int32, shape (N, C, K, 4)
        The index of each largest sample. It is returned only with `return_argmax`.

    Raises
    ------
    TypeError
        If `input` does not hold floats.
    ValueError
        If a shape, `pool_size` or `layout` is invalid.

    Examples
    --------
    Each cell of this map holds its own x. The results are for the top, left, bottom and right.

    >>> features = np.tile(np.arange(8.0), (1, 4, 6, 1))
    >>> tw.border_align(features, [[[1.5, 1, 7, 4]]], pool_size=2)
    array([[[[7. , 1.5, 7. , 7. ]]]])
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

    Parameters
    ----------
    input, boxes, pool_size, layout
        As in `border_align`.

    Returns
    -------
    ndarray, shape (N, C, K, 4, pool_size + 1)
        The samples. With the layout "NHWC", the shape is (N, K, pool_size + 1, 4 * C).

    Raises
    ------
    TypeError
        If `input` does not hold floats.
    ValueError
        If a shape, `pool_size` or `layout` is invalid.

    Examples
    --------
    >>> features = np.tile(np.arange(8.0), (1, 4, 6, 1))  # each cell holds its x
    >>> tw.border_samples(features, [[[1, 1, 7, 4]]], pool_size=2)[0, 0, 0]
    array([[1., 4., 7.],
           [1., 1., 1.],
           [7., 4., 1.],
           [7., 7., 7.]])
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
    """Compute the gradient of `border_align` with respect to its input.

    Parameters
    ----------
    grad_output : array_like, shape (N, C, K, 4)
        The gradient with respect to the result. With the layout "NHWC", it is (N, K, 4, C).
    boxes : array_like, shape (N, K, 4)
        The boxes of the forward call. They get no gradient.
    argmax : ndarray of int32
        The indices that the forward call returned.
    input_shape : sequence of int
        The shape of the forward call's `input`.
    pool_size, layout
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
        If a shape or an option is invalid, or an index is not between 0 and `pool_size`.

    Examples
    --------
    >>> features, boxes = np.tile(np.arange(8.0), (1, 4, 6, 1)), [[[1, 1, 7, 4]]]
    >>> output, argmax = tw.border_align(features, boxes, 2, return_argmax=True)
    >>> grad = tw.border_align_backward(np.ones_like(output), boxes, argmax, features.shape, 2)
    >>> grad[0, 0, 1]  # the top border's largest sample was at x = 7
    array([0., 0., 0., 0., 0., 0., 0., 1.])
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
