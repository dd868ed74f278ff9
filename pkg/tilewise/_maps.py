"""group_norm."""

import sys
from typing import Any

from tilewise._native.maps import GroupNormCall
from tilewise._operands.arrays import as_real_array, checked_integer
from tilewise._operands.feature_maps import Layout
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run_for
from tilewise._rows import as_parameter, checked_number
from tilewise._tiling.maps import NormPlan, plan_norm


@breaks_graph
def group_norm(
    x: Any,
    groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    layout: Layout = "NCHW",
    out: Any = None,
) -> Any:
    """Normalise each group of adjacent channels in each image, then scale and shift each channel.

    The result is `(x - mean) / sqrt(variance + eps) * weight + bias`, where the mean and the biased
    variance are those of all the pixels of a group's channels. With a group for each channel, this
    is instance norm. Like `layer_norm`, it is accurate over the whole range of the dtype.

    Parameters
    ----------
    x : array_like, shape (N, C, ...) or (N, ..., C)
        Real numbers, with any number of spatial axes.
    groups : int
        The number of groups, which must divide C.
    weight, bias : array_like, shape (C,), optional
        The scale and the shift, of any real dtype.
    eps : float, default 1e-5
        Added to the variance.
    layout : {"NCHW", "NHWC"}, default "NCHW"
        Whether the channels come before or after the spatial axes. It changes no bit.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype. It may be `x`.

    Returns
    -------
    ndarray
        It has the shape of `x`. Floats keep the dtype of `x`, and integers become float64.

    Raises
    ------
    TypeError
        If an operand is not real, or `groups` is not an integer.
    ValueError
        If `groups` does not divide C, `weight` or `bias` has the wrong shape, or `eps` is negative
        or not finite.

    Examples
    --------
    >>> x = np.array([[[1.0, 3.0], [10.0, 50.0]]])  # one signal, with two channels
    >>> tw.group_norm(x, 2, bias=[0, 5], eps=0.0)
    array([[[-1.,  1.],
            [ 4.,  6.]]])
    """
    axis = -1 if isinstance(layout, str) and layout == "NHWC" else 1
    call = GroupNormCall(
        as_real_array("x", x),
        checked_integer("groups", groups, 1, sys.maxsize),
        as_parameter("weight", weight, x, axis),
        as_parameter("bias", bias, x, axis),
        checked_number("eps", eps, 0),
        layout,
    )
    return run_for(x, plan_norm, call, out)


def _describe(call: GroupNormCall, plan: NormPlan) -> str:
    sizes = call.sizes
    return (
        f"{sizes.images:,} images of {sizes.channels:,} channels and "
        f"{sizes.runs * sizes.pixels:,} pixels, in float{8 * sizes.real_bytes}\n"
        f"  threads: {plan.cores}, taking {plan.shares} shares\n"
        f"  tiles: up to {plan.channels:,} channels of an image"
    )


describe_with(_describe, GroupNormCall, group_norm)
