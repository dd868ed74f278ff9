"""BorderAlign for PyTorch, with the signatures of `mmcv.ops`."""

from collections.abc import Sequence
from typing import Any

import torch

from tilewise import _border
from tilewise.torch._layers.definition import check_cpu_tensor, define


def border_align(input: torch.Tensor, boxes: torch.Tensor, pool_size: int) -> torch.Tensor:
    """Compute `tilewise.border_align` with autograd, with the signature of `mmcv.ops`.

    Parameters
    ----------
    input : Tensor, shape (N, 4 * C, H, W)
        The feature maps. Only this argument gets a gradient.
    boxes : Tensor, shape (N, K, 4)
        x1, y1, x2, y2 in cells.
    pool_size : int
        The number of steps along a border.

    Returns
    -------
    Tensor, shape (N, C, K, 4)
        The maximum along each border, in the dtype of `input`, also under autocast.

    Raises
    ------
    TypeError, ValueError
        If an operand is not a CPU tensor, or as for `tilewise.border_align`.

    Examples
    --------
    >>> features = torch.rand(1, 8, 20, 30, requires_grad=True)
    >>> twt.border_align(features, torch.tensor([[[2.0, 3.0, 11.5, 9.0]]]), 10).shape
    torch.Size([1, 2, 1, 4])
    """
    check_cpu_tensor("input", input)
    check_cpu_tensor("boxes", boxes)
    if not torch.compiler.is_compiling():  # it may be symbolic then; the operator checks it too
        pool_size = _border.checked_pool_size(pool_size)
    keep_argmax = torch.is_grad_enabled() and input.requires_grad
    output: torch.Tensor = _forward(input, boxes.detach(), pool_size, keep_argmax)[0]
    return output


class BorderAlign(torch.nn.Module):
    """A layer that calls `border_align(input, boxes, pool_size)`.

    Parameters
    ----------
    pool_size : int
        The number of steps along a border. There are `pool_size + 1` samples.

    Examples
    --------
    >>> layer = twt.BorderAlign(pool_size=10)
    >>> layer(torch.rand(1, 8, 20, 30), torch.tensor([[[2.0, 3.0, 11.5, 9.0]]])).shape
    torch.Size([1, 2, 1, 4])
    """

    def __init__(self, pool_size: int) -> None:
        super().__init__()
        self.pool_size = _border.checked_pool_size(pool_size)

    def forward(self, input: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        return border_align(input, boxes, self.pool_size)

    def extra_repr(self) -> str:
        return f"pool_size={self.pool_size}"


def _forward_kernel(
    input: torch.Tensor, boxes: torch.Tensor, pool_size: int, keep_argmax: bool = True
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the output and the argmax, which is empty unless it is kept for a backward pass."""
    input, boxes = input.detach(), boxes.detach()
    if keep_argmax:
        return _border.border_align(input, boxes, pool_size, return_argmax=True)
    return _border.border_align(input, boxes, pool_size), input.new_empty(0, dtype=torch.int32)


def _forward_shapes(
    input: torch.Tensor, boxes: torch.Tensor, pool_size: int, keep_argmax: bool = True
) -> tuple[torch.Tensor, torch.Tensor]:
    shape = input.shape[0], input.shape[1] // 4, boxes.shape[1], 4
    return input.new_empty(shape), input.new_empty(shape if keep_argmax else 0, dtype=torch.int32)


def _backward_kernel(
    grad_output: torch.Tensor,
    boxes: torch.Tensor,
    argmax: torch.Tensor,
    input_shape: Sequence[int],
    pool_size: int,
) -> torch.Tensor:
    grad_input: torch.Tensor = _border.border_align_backward(
        grad_output.detach(), boxes.detach(), argmax, input_shape, pool_size
    )
    return grad_input


def _backward_shape(
    grad_output: torch.Tensor,
    boxes: torch.Tensor,
    argmax: torch.Tensor,
    input_shape: Sequence[int],
    pool_size: int,
) -> torch.Tensor:
    return grad_output.new_empty(input_shape)


def _save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
    input, boxes, ctx.pool_size, ctx.kept_argmax = inputs
    ctx.input_shape = input.shape
    # A graph that was traced without gradients keeps no argmax, so backward must find it again.
    ctx.save_for_backward(boxes, output[1] if ctx.kept_argmax else input)
    # Otherwise autograd would fill a tensor of zeros as the gradient of the argmax.
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, grad_output: torch.Tensor | None, _grad_argmax: None
) -> tuple[torch.Tensor | None, None, None, None]:
    if grad_output is None:
        return None, None, None, None
    boxes, saved = ctx.saved_tensors
    argmax = (
        saved if ctx.kept_argmax else _forward(saved.detach(), boxes.detach(), ctx.pool_size)[1]
    )
    return _backward(grad_output, boxes, argmax, ctx.input_shape, ctx.pool_size), None, None, None


_forward = define(
    "border_align(Tensor input, Tensor boxes, SymInt pool_size, bool keep_argmax=True)"
    " -> (Tensor, Tensor)",
    _forward_kernel,
    _forward_shapes,
    _save_for_backward,
    _differentiate,
)
_backward = define(
    "border_align_backward(Tensor grad_output, Tensor boxes, Tensor argmax, SymInt[] input_shape,"
    " SymInt pool_size) -> Tensor",
    _backward_kernel,
    _backward_shape,
)
