"""Single convolutions with packed weights, beside eager PyTorch and ONNX Runtime.

The targets are over PyTorch. ONNX Runtime holds the weights as constants, and so packs them once.
It takes channels first only, and a model would spare it the conversions at both ends of a layer.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Work
from bench.cases.rows import Array, is_close, normal, tensor
from bench.support import onnx_operator
from tilewise._operands.feature_maps import Layout


class Layer(NamedTuple):
    kind: str
    inputs: int
    outputs: int
    size: tuple[int, ...]
    kernel: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1
    images: int = 1

    @property
    def transposed(self) -> bool:
        return self.kind.startswith("transposed")

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}

    @property
    def weight_shape(self) -> tuple[int, ...]:
        first, second = self[1:3] if self.transposed else self[2:0:-1]
        return first, second // self.groups, *[self.kernel] * len(self.size)

    @property
    def flops(self) -> int:
        reach = self.dilation * (self.kernel - 1) - 2 * self.padding
        sizes = [n if self.transposed else (n - reach - 1) // self.stride + 1 for n in self.size]
        return 2 * self.images * math.prod(sizes) * math.prod(self.weight_shape)


def one_channel(layer: Layer, x: Array, weight: Array) -> Array:
    """The first output channel of the first image, in float64, a tap at a time."""
    stride, padding, dilation = layer[5:8]
    image, reach = x[0, : layer.inputs // layer.groups].astype(float), dilation * (layer.kernel - 1)
    kernel = weight[0]
    if layer.transposed:
        spaced = np.zeros((len(image), *[(n - 1) * stride + 1 for n in layer.size]))
        spaced[:, *[slice(None, None, stride)] * len(layer.size)] = image
        kernel = np.flip(weight[: len(image), 0], tuple(range(1, image.ndim)))
        image, stride, padding = spaced, 1, reach - padding
    image = np.pad(image, [(0, 0), *[(padding, padding)] * len(layer.size)])
    terms = []
    for tap in np.ndindex(kernel.shape[1:]):
        cells = [slice(t * dilation, t * dilation - reach or None, stride) for t in tap]
        terms.append(np.einsum("c,c...", kernel[:, *tap], image[:, *cells]))
    return np.asarray(np.sum(terms, 0))


def convolution(layer: Layer, layout: Layout, packs: bool = True) -> Work:
    rank, is_last = len(layer.size), layout == "NHWC"
    shapes = (layer.images, layer.inputs, *layer.size), layer.weight_shape, (layer.outputs,)
    x, weight, bias = normal("float32", *shapes)
    weight /= math.sqrt(weight.size / layer.outputs)
    given = np.moveaxis(x, 1, -1).copy() if is_last else x

    def check(result: Array) -> bool:
        channel = result[0, ..., 0] if is_last else result[0, 0]
        return is_close(channel, one_channel(layer, x, weight) + bias[0])

    def with_torch() -> Call:
        import torch

        function = getattr(torch, f"conv{'_transpose' * layer.transposed}{rank}d")
        image, kernel = tensor(given), tensor(weight)
        if is_last:
            image, kernel = image.movedim(-1, 1), kernel.movedim(1, -1).contiguous().movedim(-1, 1)
        return partial(function, image, kernel, tensor(bias), **layer.options)

    def with_onnx() -> Call:
        return onnx_operator(
            "ConvTranspose" if layer.transposed else "Conv",
            {"x": x, "weight": weight, "bias": bias},
            17,
            constants=("weight", "bias"),
            strides=[layer.stride] * rank,
            pads=[layer.padding] * 2 * rank,
            dilations=[layer.dilation] * rank,
            group=layer.groups,
        )

    packed = tw.pack_conv(weight, groups=layer.groups, transposed=layer.transposed)
    function = tw.conv_transpose if layer.transposed else tw.conv
    ours = partial(
        function, given, packed if packs else weight, bias, **layer.options, layout=layout
    )
    return Work(ours, check, {"torch": with_torch}, {"onnxruntime": with_onnx})


LAYERS = [
    Layer("1x1", 64, 256, (56, 56), 1),
    Layer("1x1", 1024, 256, (14, 14), 1),
    Layer("1x1", 512, 2048, (7, 7), 1),
    Layer("1x1", 16, 96, (112, 112), 1),
    Layer("1x1", 144, 24, (56, 56), 1),
    Layer("1x1", 960, 240, (1, 1), 1),
    Layer("3x3", 64, 64, (56, 56), 3, 1, 1),
    Layer("3x3", 256, 256, (14, 14), 3, 1, 1),
    Layer("3x3", 512, 512, (7, 7), 3, 1, 1),
    Layer("3x3 batch", 128, 128, (28, 28), 3, 1, 1, images=8),
    Layer("7x7 strided", 3, 64, (224, 224), 7, 2, 3),
    Layer("3x3 strided", 3, 32, (224, 224), 3, 2, 1),
    Layer("3x3 strided", 128, 128, (56, 56), 3, 2, 1),
    Layer("1x1 strided", 256, 512, (56, 56), 1, 2),
    Layer("16x16 strided", 3, 768, (224, 224), 16, 16),
    Layer("3x3 dilated", 256, 256, (33, 33), 3, 1, 6, 6),
    Layer("3x3 grouped", 128, 128, (56, 56), 3, 1, 1, groups=32),
    Layer("3x3 grouped", 512, 512, (14, 14), 3, 1, 1, groups=32),
    Layer("3x3 depthwise", 32, 32, (112, 112), 3, 1, 1, groups=32),
    Layer("3x3 depthwise strided", 96, 96, (112, 112), 3, 2, 1, groups=96),
    Layer("5x5 depthwise", 672, 672, (14, 14), 5, 1, 2, groups=672),
    Layer("7x7 depthwise", 96, 96, (56, 56), 7, 1, 3, groups=96),
    Layer("3x3 odd", 37, 53, (45, 45), 3, 1, 1),
    Layer("3x3 odd", 64, 3, (128, 128), 3, 1, 1),
    Layer("1-D", 80, 384, (3000,), 3, 1, 1),
    Layer("1-D strided", 1, 512, (16000,), 10, 5),
    Layer("1-D strided", 512, 512, (799,), 3, 2),
    Layer("3-D", 32, 32, (8, 28, 28), 3, 1, 1),
    Layer("transposed 2x2", 256, 256, (14, 14), 2, 2, images=8),
    Layer("transposed 4x4", 128, 64, (32, 32), 4, 2, 1),
    Layer("transposed 1-D", 256, 128, (400,), 16, 8, 4),
]
LAYOUTS: list[Layout] = ["NCHW", "NHWC"]
PACKED = Group("Convolutions", mean=1.1, floor=0.8)
UNPACKED = Group("Convolutions with unpacked weights")


def case(layer: Layer, layout: Layout, packs: bool) -> Case:
    size = "x".join(map(str, layer.size))
    return Case(
        f"conv {layer.kind} {layer.inputs} to {layer.outputs} on {size} {layout}"
        + " unpacked" * (not packs),
        partial(convolution, layer, layout, packs),
        PACKED if packs else UNPACKED,
        threads=BOTH,
        flops=layer.flops,
        tracked=packs and layer.size == (56, 56) and layer.stride == 1,
    )


CASES = [
    *(case(layer, layout, True) for layer in LAYERS for layout in LAYOUTS),
    *(case(layer, "NCHW", False) for layer in LAYERS if layer.size in ((1, 1), (7, 7), (400,))),
]
