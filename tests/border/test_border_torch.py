"""`tilewise.torch` behaves as an operator of PyTorch's own."""

import re
import sys

import numpy as np
import pytest

import tilewise as tw
from border.oracle import scene
from support import ROOT, run

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as tilewise_torch

border_align, BorderAlign = tilewise_torch.border_align, tilewise_torch.BorderAlign


def tensors(dtype=torch.float32, **sizes):
    features, boxes = scene(0, np.float64, **sizes)
    return torch.tensor(features, dtype=dtype, requires_grad=True), torch.tensor(boxes).float()


@pytest.mark.parametrize("pool_size", [1, 2])
def test_mmcv_reference_values(pool_size, mmcv_values):
    features = torch.tensor(mmcv_values["input"], dtype=torch.float32, requires_grad=True)
    boxes = torch.tensor(mmcv_values["boxes"], dtype=torch.float32, requires_grad=True)
    output = BorderAlign(pool_size)(features, boxes)
    output.sum().backward()
    assert output.tolist() == mmcv_values["output"][str(pool_size)]
    assert features.grad.tolist() == mmcv_values["grad_input"][str(pool_size)]
    assert boxes.grad is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_autograd_gives_the_bits_of_the_array_functions(dtype, memory_format):
    features, boxes = tensors(dtype)
    output = border_align(features.contiguous(memory_format=memory_format), boxes, 3)
    grad = torch.randn(output.shape[::-1], dtype=dtype).permute(3, 2, 1, 0)
    output.backward(grad)
    expected, argmax = tw.border_align(features.detach(), boxes, 3, return_argmax=True)
    assert output.dtype == dtype
    assert torch.equal(output, expected)
    assert torch.equal(
        features.grad, tw.border_align_backward(grad, boxes, argmax, features.shape, 3)
    )


def test_gradcheck():
    features, boxes = tensors(torch.float64, channels=2, height=3, width=4, count=3)
    assert torch.autograd.gradcheck(lambda x: border_align(x, boxes, 3), features)


def test_opcheck():
    features, boxes = tensors()
    operators = torch.ops.tilewise
    torch.library.opcheck(operators.border_align, (features, boxes, 3))
    torch.library.opcheck(operators.border_align, (features.detach(), boxes, 3, False))
    output, argmax = operators.border_align(features.detach(), boxes, 3)
    torch.library.opcheck(
        operators.border_align_backward, (output, boxes, argmax, features.shape, 3)
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    features, boxes = tensors()
    with mode():
        output = border_align(features, boxes, 3)
    assert not output.requires_grad
    assert torch.equal(output, border_align(features, boxes, 3))


def test_the_output_may_be_changed_in_place():
    features, boxes = tensors()
    (expected,) = torch.autograd.grad(border_align(features, boxes, 3).relu().sum(), features)
    border_align(features, boxes, 3).relu_().sum().backward()
    assert torch.equal(features.grad, expected)


def test_autocast_keeps_the_precision_of_boxes():
    images, boxes = tensors()
    convolution = torch.nn.Conv2d(20, 8, 1)
    with torch.autocast("cpu"):
        features = convolution(images)
        output = border_align(features, boxes, 3)
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    assert torch.equal(output, tw.border_align(features.detach().float(), boxes, 3).bfloat16())
    assert convolution.weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.stress)]
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_as_one_graph(backend, dynamic):
    def loss(features, boxes, pool_size):
        return border_align(2 * features, boxes, pool_size) + BorderAlign(2)(features, boxes)

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend=backend, dynamic=dynamic)
    for count, pool_size in [(6, 3), (9, 5)]:
        features, boxes = tensors(count=count)
        results = [function(features, boxes, pool_size) for function in (loss, compiled)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(r.sum(), features) for r in results))


def test_no_boxes():
    features, boxes = tensors(count=0)
    border_align(features, boxes, 3).sum().backward()
    assert torch.equal(features.grad, torch.zeros_like(features))


def test_errors_name_the_cause():
    features, boxes = tensors()
    with pytest.raises(ValueError, match=r"input must be on the CPU.*meta"):
        border_align(features.to("meta"), boxes, 3)
    with pytest.raises(ValueError, match=r"boxes must be on the CPU.*meta"):
        border_align(features, boxes.to("meta"), 3)
    with pytest.raises(TypeError, match=r"boxes must be a torch\.Tensor"):
        border_align(features, boxes.numpy(), 3)
    with pytest.raises(ValueError, match="divisible by 4"):
        border_align(features[:, 1:], boxes, 3)
    with pytest.raises(TypeError, match="pool_size"):
        border_align(features, boxes, 2.5)
    with pytest.raises(ValueError, match="pool_size"):
        BorderAlign(0)


def test_the_layer_prints_as_mmcv_does():
    assert repr(BorderAlign(pool_size=10)) == "BorderAlign(pool_size=10)"


@pytest.mark.stress
def test_the_example_learns_and_draws(tmp_path):
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    example = ROOT / "examples" / "train_border_head.py"
    printed = run(sys.executable, example, "--steps", 80, "--picture", tmp_path / "points.png")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] / 2
    assert (tmp_path / "points.png").read_bytes().startswith(b"\x89PNG")


def test_a_forward_mode_derivative_is_an_error():
    features, boxes = tensors()
    features = features.detach()
    forward_ad = torch.autograd.forward_ad

    def pooled(x):
        return border_align(x, boxes, 3)

    def nested(x):
        one = torch.ones(())
        return torch.func.jvp(lambda scale: scale * pooled(x), (one,), (one,))[1]

    for function in (pooled, nested, lambda x: torch.ops.tilewise.border_align(x, boxes, 3)[0]):
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            torch.func.jvp(function, (features,), (features,))
    output = pooled(features.requires_grad_())
    with forward_ad.dual_level():
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            pooled(forward_ad.make_dual(features, features))
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            output.backward(forward_ad.make_dual(output.detach(), output.detach()))


def test_a_second_derivative_is_an_error():
    features, boxes = tensors()
    loss = border_align(features, boxes, 3).square().sum()
    (grad,) = torch.autograd.grad(loss, features, create_graph=True)
    with pytest.raises(RuntimeError, match="no derivative"):
        grad.sum().backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "capture", [torch.jit.trace, lambda *args: torch.export.export(*args).module()]
)
def test_backward_through_a_graph_captured_without_gradients(capture):
    features, boxes = tensors()
    layer = BorderAlign(3)
    captured = capture(layer, (features.detach(), boxes))
    grads = [torch.autograd.grad(f(features, boxes).sum(), features)[0] for f in (layer, captured)]
    assert torch.equal(*grads)
