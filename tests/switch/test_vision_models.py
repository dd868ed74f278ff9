"""Vision and speech models repeat their bits. The published ones are downloaded once: 1.2 GB."""

from functools import cache

import pytest

import tilewise as tw
from builds.systems import ARM
from support import FMA_TARGETS, ROOT, run_python

pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")
pytest.importorskip("torchvision")
pytest.importorskip("timm")
from switch import published, vision_models

pytestmark = pytest.mark.stress
with_fma = pytest.mark.skipif(tw.target() not in FMA_TARGETS, reason="needs an FMA target")

MODELS = [*vision_models.NAMED, "mobilenet_v3_large", "efficientnet_b0", "convnext_tiny"]
# Of torchvision's other classifiers, those with the most varied operators.
OTHERS = "densenet121 inception_v3 regnet_y_400mf shufflenet_v2_x0_5 squeezenet1_1 swin_v2_t"


@cache
def checked(name):
    return vision_models.check(published.or_skip(vision_models.load, name))


def printing_digests(names):
    return f"from switch import vision_models; vision_models.print_digests({names})"


@pytest.mark.parametrize("name", [*MODELS, *OTHERS.split()])
def test_the_same_bits_and_no_larger_error(name):
    _, error = checked(name)
    assert error <= 2


@with_fma
@pytest.mark.skipif(not {"avx2", "avx512"} <= {*tw.targets()}, reason="needs AVX-512")
def test_pytorchs_own_kernels_on_avx2_change_no_bit():
    expected = [checked(name)[0] for name in MODELS]
    settings = {"TILEWISE_TARGET": "avx2", "ATEN_CPU_CAPABILITY": "avx2"}
    printed = run_python(printing_digests(MODELS), cwd=ROOT / "tests", **settings)
    assert printed.split() == ["avx2", *expected]


@with_fma
@pytest.mark.wheels
def test_resnet_on_arm_gives_this_machines_bits():
    expected, _ = checked("ResNet-50")
    source, packages = printing_digests(["ResNet-50"]), ARM.for_models()
    printed = ARM.python("-c", source, packages=packages, timeout=1800, HF_HUB_OFFLINE=1)
    assert printed.split() == ["neon", expected]
