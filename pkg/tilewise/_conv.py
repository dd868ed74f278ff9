"""Convolution: `conv`, `conv_transpose` and `pack_conv`."""

from __future__ import annotations  # so that `help` shows ArrayLike by name, not its long union

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tilewise._gemm import Activation
from tilewise._labels import Axis
from tilewise._native.conv import ConvCall, ConvPanels
from tilewise._operands import meaning
from tilewise._operands.arrays import FLOAT64, Array, DType, are_bare, as_real_array, cast
from tilewise._operands.feature_maps import Layout
from tilewise._operands.labels import axes_of, follow
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run_for
from tilewise._tiling.conv import ConvPlan, Form, WindowKind, plan_conv

_KERNELS: dict[int, str] = {
    Form.CHANNELS: "micro-tiles of {mr} pixels x {nr} channels",
    Form.PIXELS: "micro-tiles of {mr} channels x {nr} pixels",
    Form.DEPTHWISE: "depthwise, with a channel in each lane",
}


class PackedConv:
    """A copy of a convolution's weight, laid out to be read quickly. `pack_conv` makes one.

    It can stand for `weight` at any stride, padding, dilation and layout, and threads may share it.
    It pickles as its plain weight, so a pickle loads on any CPU.

    Parameters
    ----------
    weight : array_like
        The weight to copy, as for `pack_conv`.
    groups : int, default 1
        The groups of the convolution.
    transposed : bool, default False
        Whether it is for `conv_transpose`.

    Attributes
    ----------
    shape : tuple of int
        The shape of the original weight.
    dtype : numpy.dtype
        The dtype of the original weight.
    groups : int
        As given.
    transposed : bool
        As given.

    Examples
    --------
    >>> tw.PackedConv(np.ones((8, 3, 5, 5), np.float32))
    PackedConv(shape=(8, 3, 5, 5), dtype=float32, groups=1, transposed=False)
    """

    __slots__ = ("_axes", "_panels")

    @breaks_graph
    def __init__(self, weight: ArrayLike, groups: int = 1, transposed: bool = False) -> None:
        if not isinstance(transposed, bool | np.bool_):
            raise TypeError(f"transposed must be True or False, got {type(transposed).__name__}")
        weight = meaning.computed(weight)
        self._panels = ConvPanels(as_real_array("weight", weight), groups, bool(transposed))
        self._axes = axes_of(weight)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._panels.shape

    @property
    def dtype(self) -> DType:
        return self._panels.dtype

    @property
    def groups(self) -> int:
        return self._panels.groups

    @property
    def transposed(self) -> bool:
        return self._panels.transposed

    def __repr__(self) -> str:
        return (
            f"PackedConv(shape={self.shape}, dtype={self.dtype}, groups={self.groups}, "
            f"transposed={self.transposed})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = cast(self._panels.unpacked(), self.dtype), self.groups, self.transposed
        return PackedConv, arguments, (None, {"_axes": self._axes})

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise TypeError("a PackedConv can only stand for the weight of a convolution")

    def _panels_for(self, x: Array) -> ConvPanels:
        """Panels hold the type of the sum, so a float64 result needs them wider."""
        if x.itemsize < 4 or x.dtype.type is np.float32 or self.dtype == FLOAT64:
            return self._panels
        return ConvPanels(cast(self._panels.unpacked(), FLOAT64), self.groups, self.transposed)


def pack_conv(weight: ArrayLike, *, groups: int = 1, transposed: bool = False) -> PackedConv:
    """Copy a convolution's weight into the layout that is read fastest.

    Use it for a weight that meets many inputs. The results keep their bits.

    Parameters
    ----------
    weight : array_like
        Floats, in the shape that `conv` or `conv_transpose` takes. Later changes to it do not
        affect the copy.
    groups : int, default 1
        The groups of the convolution. Its calls must give the same.
    transposed : bool, default False
        Whether it is for `conv_transpose`.

    Returns
    -------
    PackedConv
        The copy. It holds 16-bit floats as float32, and pads each group that has several output
        channels to a multiple of 16, or of 8 in float64. With an `x` that makes the result float64,
        a narrower weight is packed again on every call.

    Raises
    ------
    TypeError
        If `weight` does not hold floats.
    ValueError
        If `weight` does not have 3, 4 or 5 dimensions, or `groups` does not divide the first.

    Examples
    --------
    >>> weight = tw.pack_conv(np.ones((8, 3, 5, 5), np.float32))
    >>> tw.conv(np.ones((1, 3, 32, 32), np.float32), weight, stride=2, padding=2).shape
    (1, 8, 16, 16)
    """
    return PackedConv(weight, groups, transposed)


def conv(
    x: ArrayLike,
    weight: ArrayLike | PackedConv,
    bias: ArrayLike | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["same", "valid"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    activation: Activation | None = None,
    layout: Layout = "NCHW",
    out: Any = None,
) -> Any:
    """Convolve along one, two or three axes, like PyTorch's `conv1d`, `conv2d` and `conv3d`.

    As there, the kernel is not flipped. An output has the bits of `matmul` on its patch, ordered by
    tap and then by channel, with the padding as zeros. So it depends on that patch alone: not on
    the batch, the layout, the threads, or whether an image is tiled or a signal streamed.

    Parameters
    ----------
    x : array_like, shape (N, C, *size), or (N, *size, C) if `layout` is "NHWC"
        The input. A single image may lack the first axis.
    weight : array_like or PackedConv, shape (O, C / groups, *kernel)
        It has this shape in either layout, and decides the number of spatial axes.
    bias : array_like, shape (O,), optional
        Added to each output channel. Its dtype does not affect the result's.
    stride : int or sequence of int, default 1
        The step from one patch to the next. Like the next two, it may differ for each axis.
    padding : int, sequence of int, "same" or "valid", default 0
        The zeros at both ends of an axis. "valid" is 0. "same" keeps the size, with an odd zero at
        the far end, and needs a stride of 1.
    dilation : int or sequence of int, default 1
        The step from one tap to the next.
    groups : int, default 1
        The channels form this many separate convolutions. With C groups it is depthwise.
    activation : {"relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"}, optional
        Applied last, as in `matmul`.
    layout : {"NCHW", "NHWC"}, default "NCHW"
        Whether the channels of `x` and of the result come first or last, for any number of axes.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.

    Returns
    -------
    ndarray, shape (N, O, *new_size) or (N, *new_size, O)
        Along each axis, `(size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1` outputs,
        in `numpy.result_type(x, weight)`. The 16-bit floats are summed in float32 and rounded once.

    Raises
    ------
    TypeError
        If neither `x` nor `weight` holds floats, or if `out` has the wrong dtype.
    ValueError
        If the shapes, `stride`, `padding`, `dilation` or `groups` are impossible.

    See Also
    --------
    conv_transpose, pack_conv

    Examples
    --------
    >>> signal = np.array([[[1.0, 2.0, 4.0, 8.0]]])
    >>> tw.conv(signal, [[[-1.0, 1.0]]])
    array([[[1., 2., 4.]]])
    >>> image, weight = np.ones((1, 32, 32, 3)), np.ones((8, 3, 3, 3))
    >>> tw.conv(image, weight, stride=2, padding=1, layout="NHWC").shape
    (1, 16, 16, 8)
    """
    return _convolve(
        x, weight, bias, out, stride, padding, dilation, groups, None, layout, activation
    )


def conv_transpose(
    x: ArrayLike,
    weight: ArrayLike | PackedConv,
    bias: ArrayLike | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    layout: Layout = "NCHW",
    out: Any = None,
) -> Any:
    """Apply the transpose of a convolution, like PyTorch's `conv_transpose1d`, `2d` and `3d`.

    Tap t takes input i to the output at `i * stride + t * dilation - padding`. An output has the
    bits of `matmul` on the inputs that reach it, ordered by place in `x` and then by channel.
    Places beyond the edge of `x` count as zeros.

    Parameters
    ----------
    x : array_like, shape (N, C, *size), or (N, *size, C) if `layout` is "NHWC"
        The input. A single image may lack the first axis.
    weight : array_like or PackedConv, shape (C, O / groups, *kernel)
        It has this shape in either layout, and decides the number of spatial axes.
    bias : array_like, shape (O,), optional
        Added to each output channel. Its dtype does not affect the result's.
    stride : int or sequence of int, default 1
        The step in the result from one input to the next. Like the next three, it may differ for
        each axis.
    padding : int or sequence of int, default 0
        The outputs that are dropped at both ends of an axis.
    output_padding : int or sequence of int, default 0
        The outputs that are added at the far end. It must be less than `stride` or `dilation`.
    dilation : int or sequence of int, default 1
        The step in the result from one tap to the next.
    groups : int, default 1
        The channels form this many separate convolutions.
    layout : {"NCHW", "NHWC"}, default "NCHW"
        Whether the channels of `x` and of the result come first or last, for any number of axes.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.

    Returns
    -------
    ndarray, shape (N, O, *new_size) or (N, *new_size, O)
        Along each axis, `(size - 1) * stride - 2 * padding + dilation * (kernel - 1) +
        output_padding + 1` outputs, in the dtype that `conv` would give.

    Raises
    ------
    TypeError
        If neither `x` nor `weight` holds floats, or if `out` has the wrong dtype.
    ValueError
        If the shapes, `stride`, either padding, `dilation` or `groups` are impossible.

    See Also
    --------
    conv, pack_conv

    Examples
    --------
    >>> tw.conv_transpose([[[2.0, 4.0]]], [[[0.5, 1.0, 0.5]]], stride=2)
    array([[[1., 2., 3., 4., 2.]]])
    """
    if output_padding is None:
        raise TypeError("output_padding must be an integer, or one for each spatial axis, got None")
    return _convolve(
        x, weight, bias, out, stride, padding, dilation, groups, output_padding, layout, None
    )


@breaks_graph
def _convolve(x: Any, weight: Any, bias: Any, out: Any, *options: Any) -> Any:
    """The options are the rest of `ConvCall`'s arguments."""
    image, is_packed = as_real_array("x", x), isinstance(weight, PackedConv)
    kernel = weight._panels_for(image) if is_packed else as_real_array("weight", weight)
    addend = None if bias is None else as_real_array("bias", bias)
    call = ConvCall(image, kernel, addend, *options)
    if not are_bare((x, bias)) and (of_weight := weight._axes if is_packed else axes_of(weight)):
        image, addend = _follow_labels(x, image, bias, addend, of_weight, *options[3:6])
        call = ConvCall(image, kernel, addend, *options)
    return run_for(x, plan_conv, call, out)


def _follow_labels(
    x: Any,
    image: Array,
    bias: Any,
    addend: Array | None,
    of_weight: Sequence[Axis],
    groups: int,
    output_padding: object,
    layout: Layout,
) -> tuple[Array, Array | None]:
    """Channels take the weight's order. With groups, only its first axis has them all."""
    inputs, outputs = (1, 0) if output_padding is None else (0, 1)
    if groups == 1 or inputs == 0:
        channels = -1 if layout == "NHWC" else 1 - len(of_weight)
        image = follow(image, axes_of(x), of_weight, {channels: inputs}, "x and weight")
    if addend is not None and (groups == 1 or outputs == 0):
        addend = follow(addend, axes_of(bias), of_weight, {0: outputs}, "weight and bias")
    return image, addend


def _describe(call: ConvCall, plan: ConvPlan) -> str:
    if 0 in call.shape:
        return "the result is empty"
    sizes, cuts, scratch = call.sizes, plan.cuts, plan.scratch
    taps = sizes.axes.depth.taps * sizes.axes.height.taps * sizes.axes.width.taps
    pixels = cuts.images.tile * cuts.depth.tile * cuts.height.tile * cuts.width.tile
    channels = min(plan.groups, sizes.groups) * plan.block
    weights = "packed ahead" if sizes.packed_ahead else "read in place"
    lines = [
        f"{sizes.groups} group(s) of {sizes.outputs} channel(s), each a sum over {taps} tap(s) of "
        f"{sizes.inputs} channel(s) in float{8 * sizes.shape.real_size}",
        f"threads: {plan.cores}, taking {plan.shares} share(s)",
        f"tiles: {pixels} pixels x {channels} channels",
        f"kernel: {_KERNELS[plan.form].format(mr=sizes.shape.mr, nr=sizes.shape.nr)}",
        f"x: {'read in place' if plan.window == WindowKind.NONE else 'copied a window at a time'}",
        f"weight: {'packed a block at a time' if scratch.weights else weights}",
        f"scratch: {scratch.window + scratch.weights + scratch.sums} bytes a core",
    ]
    return "\n  ".join(lines)


describe_with(_describe, ConvCall, conv, conv_transpose)
