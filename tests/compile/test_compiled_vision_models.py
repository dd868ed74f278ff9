"""Compiled vision and speech models give the bits that they have under the switch."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")
pytest.importorskip("torchvision")
pytest.importorskip("timm")
from compile.harness import CALLS, assert_same, compiled, counting_replays, switched
from switch import published, vision_models

pytestmark = pytest.mark.stress

QUICK = "resnet50 mobilenet_v3_large efficientnet_b0 timm/resnet18 ResNet-50 squeezenet1_1"
SLOW = [
    *("ViT", "DETR", "whisper-tiny", "wav2vec2", "Mask R-CNN", "convnext_tiny", "densenet121"),
    *("inception_v3", "regnet_y_400mf", "shufflenet_v2_x0_5", "swin_v2_t"),
]


@pytest.mark.parametrize(
    "name", [*QUICK.split(), *(pytest.param(x, marks=pytest.mark.before_release) for x in SLOW)]
)
def test_the_switchs_bits(name):
    subject = published.or_skip(vision_models.load, name)
    fast = subject._replace(model=compiled(subject.model))
    inputs = subject.inputs[:1].clone(), subject.inputs[1:].clone()
    expected = [switched(vision_models.outputs, subject, x) for x in inputs]
    with counting_replays() as replayed:
        for call in range(CALLS + 1):
            torch.set_num_threads(1 if call < 2 else 2)
            assert_same(vision_models.outputs(fast, inputs[call % 2]), expected[call % 2])
    assert replayed
