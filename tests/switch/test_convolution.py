"""Convolution under the switch. test_operator_samples.py runs PyTorch's own samples of it too."""

import copy
import itertools

import numpy as np
import pytest

import tilewise as tw

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt
from tilewise.torch._switch import packing

nn = torch.nn
LAYERS = {
    "1-D": lambda: nn.Conv1d(6, 9, 5, 2, 2),
    "2-D": lambda: nn.Conv2d(6, 20, 3, padding=2, dilation=2, bias=False),
    "pointwise": lambda: nn.Conv2d(6, 1, 1),
    "same": lambda: nn.Conv2d(6, 4, 3, padding="same", padding_mode="reflect", groups=2),
    "depthwise": lambda: nn.Conv2d(6, 6, 3, 2, 1, groups=6),
    "3-D": lambda: nn.Conv3d(6, 5, 2),
    "transposed 1-D": lambda: nn.ConvTranspose1d(6, 4, 8, 4, 2),
    "transposed 2-D": lambda: nn.ConvTranspose2d(6, 9, 3, 2, 1, 1, groups=3),
    "transposed 3-D": lambda: nn.ConvTranspose3d(6, 2, 2, 2),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def input_of(layer):
    return torch.randn(3, 6, *[7, 6, 5][: layer.weight.ndim - 2], dtype=layer.weight.dtype)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


@every_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@torch.no_grad()
def test_the_bits_ignore_the_batch_the_layout_and_packing(make, dtype):
    layer = make().to(dtype)
    x = input_of(layer)
    assert twt.audit(layer, x) == []
    theirs = copy.deepcopy(layer).double()(x.double())
    twt.enable()
    ours = layer(x)
    assert (ours - theirs).abs().max() <= 8 * torch.finfo(dtype).eps * theirs.abs().max()
    assert torch.equal(layer(x[1]), ours[1])
    assert torch.equal(layer(channels_last(x)), ours)
    twt.pack_weights(layer)
    assert torch.equal(layer(x), ours)


def test_the_bits_are_those_of_conv():
    layer = nn.Conv2d(40, 9, 3, padding=1).requires_grad_(False)
    x = torch.randn(2, 40, 6, 7)
    twt.enable()
    assert torch.equal(layer(x), tw.conv(x, layer.weight, layer.bias, padding=1))


@every_layer
@torch.no_grad()
def test_the_result_has_the_strides_that_pytorch_gives(make):
    layer = make()
    x, weight = input_of(layer), layer.weight.data
    inputs = x, channels_last(x), channels_last(x)[:2, :, 1:], x.transpose(-1, 2)
    for x, layer.weight.data in itertools.product(inputs, (weight, channels_last(weight))):
        expected = layer(x)
        with twt.enabled():
            actual = layer(x)
        assert actual.squeeze().stride() == expected.squeeze().stride()


@every_layer
def test_a_packed_copy_is_read_until_the_weight_changes(make, monkeypatch):
    pack = packing.ConvPanels
    monkeypatch.setattr(packing, "ConvPanels", lambda x, *use: pack(np.zeros_like(x), *use))
    layer = make()
    layer.bias, x = None, input_of(layer)
    twt.pack_weights(layer)
    twt.enable()
    with torch.no_grad():
        assert not layer(x).any()
        layer.weight.mul_(2)
        assert layer(x).any()


@torch.no_grad()
def test_a_packed_weight_in_another_use_is_read_as_it_is():
    layer, x = nn.Conv2d(6, 6, 3), torch.randn(1, 6, 5, 5)
    twt.enable()
    expected = nn.functional.conv_transpose2d(x, layer.weight)
    twt.pack_weights(layer)
    assert torch.equal(nn.functional.conv_transpose2d(x, layer.weight), expected)


@every_layer
def test_gradients(make):
    layer = make().double()
    x = input_of(layer).requires_grad_()

    def gradients():
        return torch.autograd.grad(layer(x).square().sum(), [x, *layer.parameters()])

    expected = gradients()
    twt.pack_weights(layer)
    twt.enable()
    torch.testing.assert_close(gradients(), expected)


def test_autocast():
    layer, x = nn.Conv2d(6, 4, 3), torch.randn(1, 6, 5, 5)
    with twt.enabled(), torch.no_grad():
        with torch.autocast("cpu", torch.bfloat16):
            result = layer(x)
        assert torch.equal(result, layer.bfloat16()(x.bfloat16()))


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_a_traced_layer_has_the_same_bits():
    layer, x = nn.Conv2d(40, 4, 3), torch.randn(2, 40, 5, 5)
    traced = torch.jit.trace(layer, x)  # which records `_convolution`
    twt.enable()
    assert torch.equal(traced(x), layer(x))
    assert twt.audit(traced, x) == []
