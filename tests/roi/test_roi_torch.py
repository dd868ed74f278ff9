"""RoIAlign's PyTorch layers, and torchvision's operator under the switch."""

import pickle
from unittest import mock

import numpy as np
import pytest

import tilewise as tw
from roi.scenes import each_kind, functions_for, random_rois
from support import run_python

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

import tilewise.torch as twt
from tilewise.torch._operators import vision


def tensors(rotated, count=6, dtype=torch.float32):
    rng, shape = np.random.default_rng(count), (2, 3, 6, 7)
    features = torch.tensor(rng.normal(size=shape), dtype=dtype, requires_grad=True)
    return features, torch.tensor(random_rois(rng, count, shape, rotated), dtype=dtype)


def layer_for(rotated):
    if rotated:
        return twt.RoIAlignRotated((2, 3), 0.75, 2, True, True)
    return twt.RoIAlign((2, 3), 0.75, 2, True)


@each_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("count", [0, 6])
def test_a_layer_gives_the_functions_bits(rotated, dtype, count):
    features, rois = tensors(rotated, count, dtype)
    forward, backward = functions_for(rois)
    options = (0.75, 2, True) + (True,) * rotated
    output = layer_for(rotated)(features.contiguous(memory_format=torch.channels_last), rois)
    assert torch.equal(output, forward(features.detach(), rois, (2, 3), *options))
    output.backward(output.detach())
    assert torch.equal(features.grad, backward(output.detach(), rois, features.shape, *options))


@each_kind
def test_first_and_second_derivatives(rotated):
    features, rois = tensors(rotated, 3, torch.float64)
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(layer_for(rotated), (features, rois), fast_mode=True)


def test_a_list_of_boxes():
    features, rois = tensors(False)
    boxes = [rois[rois[:, 0] == image, 1:] for image in range(2)]
    in_order = rois[rois[:, 0].argsort(stable=True)]
    assert torch.equal(twt.roi_align(features, boxes, 2), twt.roi_align(features, in_order, 2))
    assert twt.roi_align(features, [], 2).shape == (0, 3, 2, 2)


def test_a_scale_and_sizes_may_have_no_dimensions():
    features, rois = tensors(False)
    expected = twt.roi_align(features, rois, 2, 0.5, 3)
    assert torch.equal(twt.roi_align(features, rois, *map(torch.tensor, (2, 0.5, 3))), expected)
    assert torch.equal(tw.roi_align(features.detach(), rois, *map(np.array, (2, 0.5, 3))), expected)
    with pytest.raises(TypeError, match="spatial_scale must be a number"):
        tw.roi_align(features.detach(), rois, 2, memoryview(np.array(0.5)))


def test_16_bit_boxes_of_many_images():
    features = torch.arange(300.0).reshape(-1, 1, 1, 1)
    boxes = [torch.zeros(1, 4, dtype=torch.bfloat16)] * 300
    assert torch.equal(twt.roi_align(features, boxes, 1), features)


@each_kind
def test_autocast_keeps_the_precision_of_boxes(rotated):
    images, rois = tensors(rotated)
    convolution, layer = torch.nn.Conv2d(3, 8, 1), layer_for(rotated)
    with torch.autocast("cpu"):
        features = convolution(images)
        output = layer(features, rois)
    output.sum().backward()
    assert torch.equal(output, layer(features.float(), rois).bfloat16())
    assert convolution.weight.grad.abs().sum() > 0


@each_kind
def test_the_operators_pass_opcheck(rotated):
    features, rois = tensors(rotated)
    name, options = "roi_align" + "_rotated" * rotated, (0.5, 2, True) + (False,) * rotated
    torch.library.opcheck(getattr(torch.ops.tilewise, name), (features, rois, (2, 3), *options))
    torch.library.opcheck(
        getattr(torch.ops.tilewise, f"{name}_backward"),
        (torch.rand(6, 3, 2, 3), rois, features.shape, *options),
    )


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.stress)]
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_as_one_graph(backend, dynamic):
    layer = twt.RoIAlignRotated(2, 0.5)

    def pooled(features, rois, size, scale):
        listed = twt.roi_align(2 * features, [rois[:2, 1:5], rois[2:, 1:5]], size, scale)
        return listed.sum((2, 3)) + layer(features, rois).sum((2, 3))

    torch.compiler.reset()
    compiled = torch.compile(pooled, fullgraph=True, backend=backend, dynamic=dynamic)
    for count, size, scale in [(6, 3, 1.0), (9, 5, 0.5)]:
        features, rois = tensors(True, count)
        results = [function(features, rois, size, scale) for function in (pooled, compiled)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(r.sum(), features) for r in results))


@each_kind
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_export_and_pickles(rotated):
    layer, example = layer_for(rotated), tuple(x.detach() for x in tensors(rotated))
    exported = torch.export.export(
        layer, example, dynamic_shapes=[None, {0: torch.export.Dim("k")}]
    )
    features, rois = tensors(rotated, 9)
    expected = torch.autograd.grad(layer(features, rois).square().sum(), features)[0]
    for copy in (
        exported.module(),
        torch.jit.trace(layer, example),
        pickle.loads(pickle.dumps(layer)),
    ):
        loss = copy(features, rois).square().sum()
        assert torch.equal(torch.autograd.grad(loss, features)[0], expected)


def test_errors_name_the_cause():
    features, rois = tensors(False)
    with pytest.raises(ValueError, match=r"input must be on the CPU.*meta"):
        twt.roi_align(features.to("meta"), rois, 2)
    with pytest.raises(TypeError, match=r"boxes must be a torch\.Tensor"):
        twt.roi_align(features, rois.numpy(), 2)
    with pytest.raises(ValueError, match=r"each of boxes must have shape \[L, 4\]"):
        twt.roi_align(features, [rois], 2)
    with pytest.raises(ValueError, match=r"rois must have shape \[K, 6\]"):
        twt.roi_align_rotated(features, rois, 2, 1.0)
    with pytest.raises(ValueError, match="output_size"):
        twt.RoIAlign(0, 1.0, 2)


def test_the_layers_print_as_their_models_do():
    options = "spatial_scale=0.5, sampling_ratio=2, aligned"
    assert repr(twt.RoIAlign(7, 0.5, 2)) == f"RoIAlign(output_size=7, {options}=False)"
    assert repr(twt.RoIAlignRotated(7, 0.5, 2)) == (
        f"RoIAlignRotated(output_size=(7, 7), {options}=True, clockwise=False)"
    )


@pytest.mark.stress
def test_the_layers_need_nothing_private_of_dynamo():
    run_python("""
        import sys, torch
        del torch._C._dynamo
        sys.modules["torch._dynamo"] = None
        from tilewise.torch import BorderAlign, RoIAlign
        features = torch.ones(1, 4, 3, 3, requires_grad=True)
        RoIAlign(1, 1.0, 2)(features, torch.tensor([[0.0, 0, 0, 2, 2]])).sum().backward()
        BorderAlign(2)(features, torch.tensor([[[0.0, 0, 2, 2]]])).sum().backward()
        assert features.grad.sum() == 8
    """)


def test_the_switch_serves_torchvision():
    ops = pytest.importorskip("torchvision").ops
    features, rois = tensors(False, 30)
    stray = torch.tensor([[2.0, 0, 0, 1, 1]])
    with twt.enabled():
        output = ops.roi_align(features, rois, (2, 3), 0.75, 2, True)
        output.backward(output.detach())
        with pytest.raises(ValueError, match="index of one of 2 image"):
            ops.roi_align(features, stray, 2)
        with pytest.raises(RuntimeError, match="same type"):
            ops.roi_align(features, rois.double(), 2)
    assert torch.equal(output, layer_for(False)(features, rois))
    gradient = tw.roi_align_backward(output.detach(), rois, features.shape, 0.75, 2, True)
    assert torch.equal(features.grad, gradient)
    theirs = ops.roi_align(features, rois, (2, 3), 0.75, 2, True)
    assert not torch.equal(theirs, output)
    torch.testing.assert_close(theirs, output)


@pytest.mark.stress
def test_a_detector_trains_unchanged():
    """In float64, since a float32's last bit can change a proposal or the sign before a ReLU."""
    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=3)
    model, images = model.double(), [torch.rand(3, 200, 260).double()]
    boxes = torch.tensor([[20, 30, 150, 170]]).double()
    targets = [{"boxes": boxes, "labels": torch.tensor([1])}]

    def step():
        torch.manual_seed(1)
        loss = model(images, targets)["loss_classifier"]
        return loss, torch.autograd.grad(loss, model.backbone.fpn.layer_blocks[0][0].weight)

    expected = step()
    with twt.enabled(), mock.patch.object(vision, "_run", wraps=vision._run) as spy:
        torch.testing.assert_close(step(), expected, rtol=1e-7, atol=1e-10)
    assert {call.args[0] for call in spy.call_args_list} == {False, True}
