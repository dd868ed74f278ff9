"""The cases that need PyTorch: a small model under the switch, and our layers with gradients."""

from functools import partial
from pathlib import Path

import torch

import tilewise.torch as twt
from tilewise._check.cases import rois, scene
from tilewise._check.inputs import FLOAT32, FLOATS, Array, Dtype, Shape, floats
from tilewise._check.pinning import Pinned, Results


def as_tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def as_array(tensor: torch.Tensor) -> Array:
    dtype = next(dtype for dtype in FLOATS if tensor.dtype == getattr(torch, dtype.name))
    return tensor.detach().view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype)


def tensors(dtype: Dtype, *shapes: Shape) -> list[torch.Tensor]:
    return [as_tensor(floats(shape, dtype, 40 + i)) for i, shape in enumerate(shapes)]


def encoder_layer(dtype: Dtype) -> Results:
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, activation="gelu", batch_first=True)
    state = layer.state_dict()
    values = tensors(dtype, *(tuple(weight.shape) for weight in state.values()))
    layer.load_state_dict(dict(zip(state, values, strict=True)), assign=True)
    with twt.enabled(), torch.no_grad():
        return as_array(layer.eval()(*tensors(dtype, (2, 9, 32))))


def with_gradient(layer: torch.nn.Module, boxes: Array, dtype: Dtype) -> Results:
    features = as_tensor(scene("NCHW", dtype)[0]).requires_grad_()
    output = layer(features, torch.from_numpy(boxes))
    (gradient,) = torch.autograd.grad(output, features, tensors(dtype, tuple(output.shape)))
    return [as_array(output), as_array(gradient)]


LAYERS = Pinned(
    Path(__file__).with_name("torch_digests.json"),
    {
        "encoder layer": encoder_layer,
        "BorderAlign": partial(with_gradient, twt.BorderAlign(10), scene("NCHW", FLOAT32)[1]),
        "RoIAlign": partial(with_gradient, twt.RoIAlign((3, 5), 0.7, 2, True), rois(False)),
        "RoIAlignRotated": partial(with_gradient, twt.RoIAlignRotated(3, 0.7), rois(True)),
    },
)
