"""Vision and speech models, each with two small inputs.

`python -m switch.vision_models NAME...`, in `tests/`, checks the named ones. Any of torchvision's
classifiers can be named, and `all` stands for every one of them.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import transformers

import tilewise as tw
import tilewise.torch as twt
from support import FMA_TARGETS, using_target


class Subject(NamedTuple):
    model: torch.nn.Module
    inputs: torch.Tensor
    forward: Callable = lambda model, x: model(x)  # gives a tensor, or several, for each input


def uniform(*shape):
    """From -1 to 1, and the same on every CPU."""
    return torch.randint(-(2**20), 2**20, shape) / 2**20


def with_random_weights(model):
    """Unlike initial weights, these leave no layer at zero, and keep the signal near its size."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point() or "relative_coords" in name:
            continue
        values = uniform(*tensor.shape)
        if tensor.ndim > 1:
            tensor.copy_(values * (4 / tensor[0].numel()) ** 0.5)
        else:
            tensor.copy_(values / 4 + 1 if name.endswith(("weight", "_var")) else values / 8)
    return model


def classifier(name):
    import torchvision  # which the emulated Arm lacks

    side = {"maxvit_t": 224, "vit_h_14": 84}.get(name, 96)
    options = {"image_size": side} if name.startswith("vit") else {}
    if name in ("googlenet", "inception_v3"):
        options["init_weights"] = False
    model = torchvision.models.get_model(name, **options)
    torch.manual_seed(0)
    return Subject(with_random_weights(model), uniform(2, 3, side, side))


def mask_rcnn():
    import torchvision

    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=5,
        min_size=96,
        rpn_post_nms_top_n_test=30,
        box_detections_per_img=4,
    )
    torch.manual_seed(0)
    with_random_weights(model)
    # Smaller outputs, so that the scores do not all saturate and the boxes stay in the image.
    for layer in model.backbone.fpn.inner_blocks:
        layer[0].weight.data *= 2.0**-7

    def detect(model, x):
        found = model(list(x))
        assert all(len(each["boxes"]) == 4 for each in found)
        return [(each["boxes"], each["scores"], each["masks"]) for each in found]

    return Subject(model, uniform(2, 3, 60, 70).abs(), detect)


def resnet18():
    import timm

    return Subject(timm.create_model("resnet18.a1_in1k", pretrained=True), uniform(2, 3, 64, 64))


def published(loader, name, shape, forward=lambda model, x: model(x).logits):
    model = getattr(transformers, loader).from_pretrained(name, dtype="float32")
    torch.manual_seed(0)
    return Subject(model, uniform(2, *shape), forward)


def detr(model, x):
    output = model(x)
    return list(zip(output.logits, output.pred_boxes, strict=True))


def whisper(model, x):
    tokens = torch.tensor([50258, 50259, 50359]).expand(len(x), -1)
    return model(x, decoder_input_ids=tokens).logits


CLASSIFY = partial(published, "AutoModelForImageClassification")
NAMED = {
    "timm/resnet18": resnet18,
    "ResNet-50": partial(CLASSIFY, "microsoft/resnet-50", (3, 64, 64)),
    "ViT": partial(
        CLASSIFY,
        "google/vit-base-patch16-224",
        (3, 64, 80),
        lambda model, x: model(x, interpolate_pos_encoding=True).logits,
    ),
    "DETR": partial(
        published, "AutoModelForObjectDetection", "facebook/detr-resnet-50", (3, 96, 128), detr
    ),
    "whisper-tiny": partial(
        published, "AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", (80, 3000), whisper
    ),
    "wav2vec2": partial(published, "AutoModelForCTC", "facebook/wav2vec2-base-960h", (8000,)),
    "Mask R-CNN": mask_rcnn,
}


def load(name):
    torch.manual_seed(0)
    subject = NAMED[name]() if name in NAMED else classifier(name)
    subject.model.eval()
    return subject


@torch.inference_mode()
def outputs(subject, inputs):
    """For each input, a list of its results."""
    results = subject.forward(subject.model, inputs)
    return [list(each) if isinstance(each, tuple) else [each] for each in results]


def digest(results):
    flat = torch.cat([tensor.flatten() for tensor in results])
    return hashlib.sha256(flat.numpy()).hexdigest()


def error(results, exact):
    """The root of the summed squares, with each result scaled to a spread of 1."""
    scaled = [((x - y) / y.std()).flatten() for x, y in zip(results, exact, strict=True)]
    return float(torch.cat(scaled).norm())


def check(subject):
    """Returns the digest of the last input's results, and their error over PyTorch's."""
    model, inputs = subject.model, subject.inputs
    last = inputs[1:]
    with twt.enabled():
        torch.set_num_threads(1)
        (ours,) = outputs(subject, last)
        expected = digest(ours)
        assert twt.audit(outputs, subject, last) == []
        for name in set(FMA_TARGETS) - {tw.target()} if tw.target() in FMA_TARGETS else ():
            with using_target(name):
                assert digest(outputs(subject, last)[0]) == expected, name
        torch.set_num_threads(2)
        assert digest(outputs(subject, inputs)[1]) == expected, "in a batch, on two threads"
        twt.pack_weights(model)
        assert digest(outputs(subject, last)[0]) == expected, "packed"
        model.to(memory_format=torch.channels_last)
        channels_last = inputs.movedim(1, -1).contiguous().movedim(-1, 1)
        assert digest(outputs(subject, channels_last)[1]) == expected, "channels last"
    torch.set_num_threads(1)
    model.to(memory_format=torch.contiguous_format)
    (theirs,) = outputs(subject, last)
    model.double()
    (exact,) = outputs(subject, last.double())
    assert all(y.isfinite().all() and y.std() > 0 for y in exact)
    return expected, error(ours, exact) / error(theirs, exact)


def print_digests(names):
    print(tw.target())
    for name in names:
        subject = load(name)
        with twt.enabled():
            print(digest(outputs(subject, subject.inputs[1:])[0]))


if __name__ == "__main__":
    import torchvision

    everything = torchvision.models.list_models(torchvision.models)
    for name in everything if sys.argv[1:] == ["all"] else sys.argv[1:]:
        print(
            f"{name}: the same bits, with {check(load(name))[1]:.2f} of PyTorch's error", flush=True
        )
