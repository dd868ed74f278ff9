"""Vision models under the PyTorch switch and compiled, and the operators around their convolutions.

The models have random weights, and take one float32 image of 224 × 224.
"""

import copy
import io
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, SelfTimed, Work, at_least
from bench.cases.models import switched_on

Operator = Callable[[Any, Any], Any]  # takes `torch.nn.functional` and a batch of maps
WARM_SECONDS = 0.015
COMPILING_CALLS = 4  # that trace a model, pack its weights and record its steps


def in_onnx_runtime(model: Any, image: Any) -> Call:
    import onnxruntime
    import torch

    exported: Any = io.BytesIO()
    model = copy.deepcopy(model)  # exporting asks to write to the weights, which unpacks them
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (image,), exported, input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tw.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    return partial(session.run, None, {"image": image.contiguous().numpy()})


def best_seconds(call: Callable[[], Any]) -> float:
    """Of a few calls, since the first ones after the switch goes on meet cold caches."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < WARM_SECONDS:
        seconds.append(timeit.timeit(call, number=1))
    return min(seconds)


def beside_eager(call: Callable[[], Any], **peers: Callable[[], Call]) -> Work:
    def agrees(_: object) -> bool:
        ours, theirs = switched_on(call), call()
        return bool((ours - theirs).abs().max() <= 1e-3 * theirs.abs().max())

    ours = SelfTimed(partial(switched_on, best_seconds, call))
    return Work(ours, agrees, {"torch": lambda: SelfTimed(partial(best_seconds, call)), **peers})


def laid_out(x: Any, layout: str) -> Any:
    import torch

    return x.to(memory_format=torch.channels_last) if layout == "NHWC" else x


def model_and_image(name: str) -> tuple[Any, Any]:
    import torch

    torch.manual_seed(0)
    model, image = import_module("torchvision.models").get_model(name), torch.randn(1, 3, 224, 224)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model(image)  # in training, which gives the activations the sizes of a trained model's
    return model.eval(), image


def classification(name: str, layout: str) -> Work:
    import torch

    import tilewise.torch as twt

    model, image = (laid_out(each, layout) for each in model_and_image(name))
    twt.pack_weights(model)
    call = partial(torch.inference_mode()(model), image)
    if layout == "NHWC":  # ONNX Runtime chooses its own layout
        return beside_eager(call)
    return beside_eager(call, onnxruntime=partial(in_onnx_runtime, model, image))


def compiled(name: str) -> Work:
    import torch

    model, image = model_and_image(name)
    torch.set_num_threads(tw.get_num_threads())  # a later change would compile the model again
    torch.compiler.reset()  # or models of one class would count towards its limit of recompilations
    call = partial(torch.inference_mode()(torch.compile(model, backend="tilewise")), image)
    for _ in range(COMPILING_CALLS):
        call()
    expected = switched_on(torch.inference_mode()(model), image)
    peers = {"onnxruntime": partial(in_onnx_runtime, model, image)}
    return Work(call, partial(torch.equal, expected), peers)


def operator(function: Operator, shape: tuple[int, ...], layout: str) -> Work:
    import torch

    x = laid_out(torch.randn(shape, generator=torch.Generator().manual_seed(0)), layout)
    return beside_eager(partial(torch.inference_mode()(function), torch.nn.functional, x))


def suppression(count: int) -> Work:
    import torch

    values = torch.rand(count, 5, generator=torch.Generator().manual_seed(0))
    boxes = torch.cat([800 * values[:, :2], 800 * values[:, :2] + 200 * values[:, 2:4]], 1)
    return beside_eager(partial(import_module("torchvision.ops").nms, boxes, values[:, 4], 0.7))


def batch_norm(functional: Any, x: Any) -> Any:
    return functional.batch_norm(x, *[x.new_ones(x.shape[1])] * 4)


def resize(mode: str, factor: float, **options: bool) -> Operator:
    return lambda f, x: f.interpolate(x, scale_factor=factor, mode=mode, **options)


# Each with the goal of the switch over eager PyTorch, and of the compiled model over ONNX Runtime.
MODELS = {
    "ResNet-50": ("resnet50", 1.1, 0.95),
    "MobileNetV3-Large": ("mobilenet_v3_large", 1.3, 0.8),
    "EfficientNet-B0": ("efficientnet_b0", 1.3, 0.8),
}
OPERATORS: dict[str, tuple[Operator, tuple[int, ...]]] = {
    "batch norm": (batch_norm, (1, 256, 56, 56)),
    "batch norm of small maps": (batch_norm, (1, 960, 7, 7)),
    "group norm": (lambda f, x: f.group_norm(x, 32), (1, 320, 64, 64)),
    "instance norm": (lambda f, x: f.instance_norm(x), (1, 64, 64, 64)),
    "max pool": (lambda f, x: f.max_pool2d(x, 3, 2, 1), (1, 64, 112, 112)),
    "average pool": (lambda f, x: f.avg_pool2d(x, 2), (1, 128, 56, 56)),
    "adaptive pool": (lambda f, x: f.adaptive_avg_pool2d(x, 7), (1, 512, 20, 20)),
    "global pool": (lambda f, x: f.adaptive_avg_pool2d(x, 1), (1, 672, 14, 14)),
    "nearest": (resize("nearest", 2), (1, 256, 25, 34)),
    "bilinear": (resize("bilinear", 2), (1, 64, 56, 56)),
    "bicubic": (resize("bicubic", 1.5), (1, 3, 224, 224)),
    "antialiased": (resize("bilinear", 0.35, antialias=True), (1, 3, 480, 640)),
}
WHOLE = Group("Vision models, weights packed")
COMPILED = Group("Vision models, compiled")
AROUND = Group("Norms, pooling and resizing of maps")
CASES = [
    *(
        Case(
            f"{title} {layout}",
            partial(classification, name, layout),
            WHOLE,
            goals=[at_least(goal, of="torch")],
            threads=BOTH,
        )
        for title, (name, goal, _) in MODELS.items()
        for layout in ("NCHW", "NHWC")
    ),
    *(
        Case(
            f"{title} compiled",
            partial(compiled, name),
            COMPILED,
            goals=[at_least(goal, of="onnxruntime")],
            threads=BOTH,
        )
        for title, (name, _, goal) in MODELS.items()
    ),
    *(
        Case(f"{title} {layout}", partial(operator, function, shape, layout), AROUND)
        for title, (function, shape) in OPERATORS.items()
        for layout in ("NCHW", "NHWC")
    ),
    Case("nms of 4000 boxes", partial(suppression, 4000), AROUND),
]
