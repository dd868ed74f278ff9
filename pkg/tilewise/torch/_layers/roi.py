"""RoIAlign for PyTorch, with the signatures of `torchvision.ops` and, rotated, of `mmcv.ops`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewise import _roi
from tilewise._roi import OutputSize
from tilewise.torch._layers.definition import check_cpu_tensor, define


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: OutputSize,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Compute `tilewise.roi_align` with autograd, with the signature of `torchvision.ops`.

    Parameters
    ----------
    input : Tensor, shape (N, C, H, W)
        The feature maps. Only this argument gets a gradient.
    boxes : Tensor of shape (K, 5), or list of Tensor
        For each box, the index of its image and then x1, y1, x2, y2. A list holds one (L, 4)
        tensor of corners for each image.
    output_size, spatial_scale, sampling_ratio, aligned
        As in `tilewise.roi_align`.

    Returns
    -------
    Tensor, shape (K, C, h, w)
        The mean of each bin, in the dtype of `input`, also under autocast.

    Raises
    ------
    TypeError, ValueError
        If an operand is not a CPU tensor, or as for `tilewise.roi_align`.

    Examples
    --------
    >>> features = torch.rand(1, 8, 20, 30, requires_grad=True)
    >>> twt.roi_align(features, [torch.tensor([[2.0, 3.0, 11.5, 9.0]])], 7).shape
    torch.Size([1, 8, 7, 7])
    """
    rois = _numbered(boxes) if isinstance(boxes, list | tuple) else boxes
    check_cpu_tensor("boxes", rois)
    return _pool(_upright, input, rois, output_size, spatial_scale, sampling_ratio, bool(aligned))


def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: OutputSize,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """Compute `tilewise.roi_align_rotated` with autograd, with the signature of `mmcv.ops`.

    Parameters
    ----------
    input : Tensor, shape (N, C, H, W)
        The feature maps. Only this argument gets a gradient.
    rois : Tensor, shape (K, 6)
        For each box, the index of its image, its centre, its width and height, and its angle.
    output_size, spatial_scale, sampling_ratio, aligned, clockwise
        As in `tilewise.roi_align_rotated`.

    Returns
    -------
    Tensor, shape (K, C, h, w)
        The mean of each bin, in the dtype of `input`, also under autocast.

    Raises
    ------
    TypeError, ValueError
        If an operand is not a CPU tensor, or as for `tilewise.roi_align_rotated`.

    Examples
    --------
    >>> rois = torch.tensor([[0, 12.0, 9.0, 8.0, 4.0, 0.3]])
    >>> twt.roi_align_rotated(torch.rand(1, 8, 20, 30), rois, 7, spatial_scale=1.0).shape
    torch.Size([1, 8, 7, 7])
    """
    check_cpu_tensor("rois", rois)
    options = spatial_scale, sampling_ratio, bool(aligned), bool(clockwise)
    return _pool(_rotated, input, rois, output_size, *options)


class _Layer(torch.nn.Module):
    def __init__(
        self, output_size: OutputSize, spatial_scale: float, sampling_ratio: int, aligned: bool
    ) -> None:
        super().__init__()
        _roi.checked_output_size(output_size)
        _roi.checked_sampling(spatial_scale, sampling_ratio, aligned)
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio)
        self.aligned = aligned

    def extra_repr(self) -> str:
        return (
            f"output_size={self.output_size}, spatial_scale={self.spatial_scale}, "
            f"sampling_ratio={self.sampling_ratio}, aligned={self.aligned}"
        )


class RoIAlign(_Layer):
    """A layer that calls `roi_align` on its two arguments, `input` and `rois`.

    Parameters
    ----------
    output_size, spatial_scale, sampling_ratio, aligned
        As in `tilewise.roi_align`.

    Examples
    --------
    >>> layer = twt.RoIAlign(7, spatial_scale=1 / 4, sampling_ratio=2)
    >>> layer(torch.rand(1, 8, 20, 30), [torch.tensor([[8.0, 12.0, 46.0, 36.0]])]).shape
    torch.Size([1, 8, 7, 7])
    """

    def __init__(
        self,
        output_size: OutputSize,
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio, aligned)

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        options = self.spatial_scale, self.sampling_ratio, self.aligned
        return roi_align(input, rois, self.output_size, *options)


class RoIAlignRotated(_Layer):
    """A layer that calls `roi_align_rotated` on its two arguments, `input` and `rois`.

    Parameters
    ----------
    output_size, spatial_scale, sampling_ratio, aligned, clockwise
        As in `tilewise.roi_align_rotated`. As in mmcv, `output_size` is kept as a pair.

    Examples
    --------
    >>> layer = twt.RoIAlignRotated(7, spatial_scale=1.0)
    >>> layer(torch.rand(1, 8, 20, 30), torch.tensor([[0, 12.0, 9.0, 8.0, 4.0, 0.3]])).shape
    torch.Size([1, 8, 7, 7])
    """

    def __init__(
        self,
        output_size: OutputSize,
        spatial_scale: float,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        bins = _roi.checked_output_size(output_size)
        super().__init__(bins, spatial_scale, sampling_ratio, aligned)
        self.clockwise = clockwise

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        options = self.spatial_scale, self.sampling_ratio, self.aligned, self.clockwise
        return roi_align_rotated(input, rois, self.output_size, *options)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, clockwise={self.clockwise}"


def _numbered(boxes: Sequence[Tensor]) -> Tensor:
    """One [K, 5] tensor, of at least float32, since 16 bits cannot count many images."""
    rois = []
    for image, corners in enumerate(boxes):
        check_cpu_tensor("each of boxes", corners)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise ValueError(f"each of boxes must have shape [L, 4], got {tuple(corners.shape)}")
        corners = corners.to(torch.float32 if corners.element_size() < 4 else corners.dtype)
        rois.append(torch.cat([torch.full_like(corners[:, :1], image), corners], dim=1))
    return torch.cat(rois) if rois else torch.empty(0, 5, device="cpu")


def _pool(operator: Any, input: Tensor, rois: Any, output_size: Any, *options: Any) -> Tensor:
    check_cpu_tensor("input", input)
    if not torch.compiler.is_compiling():  # they may be symbolic then; the operator checks too
        output_size = _roi.checked_output_size(output_size)
        _roi.checked_sampling(*options)
    elif not isinstance(output_size, tuple | list):
        output_size = output_size, output_size
    output: Tensor = operator(input, rois.detach(), output_size, *options)
    return output


def _define_pair(name: str, options: str) -> Any:
    """Return the forward operator. It is linear, so it and backward are each other's derivative."""
    pool_arrays, spread_arrays = getattr(_roi, name), getattr(_roi, f"{name}_backward")

    def pool(input: Tensor, rois: Tensor, size: Sequence[int], *options: Any) -> Any:
        return pool_arrays(input.detach(), rois.detach(), size, *options)

    def spread(grad: Tensor, rois: Tensor, shape: Sequence[int], *options: Any) -> Any:
        return spread_arrays(grad.detach(), rois.detach(), shape, *options)

    def pooled_shape(input: Tensor, rois: Tensor, size: Sequence[int], *options: Any) -> Tensor:
        return input.new_empty((rois.shape[0], input.shape[1], *size))

    def spread_shape(grad: Tensor, rois: Tensor, shape: Sequence[int], *options: Any) -> Tensor:
        return grad.new_empty(shape)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        first, rois, _, *ctx.options = inputs
        ctx.shape = first.shape
        ctx.save_for_backward(rois)

    def differentiate_pool(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        others = [None] * (2 + len(ctx.options))
        return backward(grad, *ctx.saved_tensors, ctx.shape, *ctx.options), *others

    def differentiate_spread(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        others = [None] * (2 + len(ctx.options))
        return forward(grad, *ctx.saved_tensors, ctx.shape[2:], *ctx.options), *others

    forward = define(
        f"{name}(Tensor input, Tensor rois, SymInt[] output_size, {options}) -> Tensor",
        pool,
        pooled_shape,
        save,
        differentiate_pool,
    )
    backward = define(
        f"{name}_backward(Tensor grad_output, Tensor rois, SymInt[] input_shape, {options})"
        " -> Tensor",
        spread,
        spread_shape,
        save,
        differentiate_spread,
    )
    return forward


_OPTIONS = "float spatial_scale, SymInt sampling_ratio, bool aligned"
_upright = _define_pair("roi_align", _OPTIONS)
_rotated = _define_pair("roi_align_rotated", f"{_OPTIONS}, bool clockwise")
