"""Calls of every public function. A case's name starts with that of its function.

Each digest comes from the build that first released the function. Never change a case, and never
replace a digest unless its bits were wrong.
"""

import dataclasses
import itertools
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import tilewise as tw
from tilewise._check.inputs import (
    FLOAT32,
    FLOAT64,
    Array,
    Dtype,
    Shape,
    everywhere,
    floats,
    from_bits,
    hashed,
)
from tilewise._check.pinning import Case, Pinned, Results

Function = Callable[..., Any]


def unary(function: Function, dtype: Dtype) -> Results:
    return function(everywhere(dtype))


@cache
def near_pairs(dtype: Dtype) -> tuple[Array, Array]:
    """Pairs from equal to far apart, so that many lie beside each tolerance."""
    a = everywhere(dtype)
    distance = hashed(a.shape, 6) >> 65 - 8 * dtype.itemsize >> hashed(a.shape, 7) % a.itemsize * 8
    b = from_bits(a.view(f"u{a.itemsize}") + (distance >> hashed(a.shape, 8) % 8), dtype)
    return a, b


def isclose(dtype: Dtype) -> Results:
    a, b = near_pairs(dtype)
    atol = floats(a.shape, dtype, 9, range(-12, 0), signed=False)
    return [
        tw.isclose(a, b),
        tw.isclose(a, b, 2.0**-6, 0.0, True),
        tw.isclose(a, b, 0.001, atol),
        tw.isclose(a, 0.1, 0.25),
    ]


def allclose(dtype: Dtype) -> Results:
    a, b = near_pairs(dtype)
    return np.array([tw.allclose(a[i : i + 3], b[i : i + 3], 2.0**-6) for i in range(0, 60000, 97)])


def long_allclose(dtype: Dtype) -> Results:
    """One mismatch, which each thread in turn has to find."""
    a = floats((9000,), dtype, 39)
    others = [np.where(np.arange(a.size) == place, -a, a) for place in range(0, a.size + 1, 1000)]
    return [tw.allclose(a, b) for b in others]


def assert_close(dtype: Dtype) -> Results:
    a, b = near_pairs(dtype)
    failures = []
    for start in range(0, 60000, 2000):
        try:
            tw.assert_close(a[start : start + 1], b[start : start + 1], rtol=2.0**-6, atol=0.0)
        except AssertionError:
            failures.append(start)
    tw.assert_close(a, a, equal_nan=True)
    return np.array(failures, np.int64)


def compare(dtype: Dtype) -> Results:
    a, b = near_pairs(dtype)
    x = floats((50, 70), dtype, 22)
    found = [
        tw.compare(a, b),
        tw.compare(a, b, 2.0**-6, 0.0, True),
        tw.compare(x, floats((70,), dtype, 23), 0.5),
        tw.compare(x, floats((70, 50), FLOAT32, 24).T),
    ]
    return [np.array(field) for each in found for field in dataclasses.astuple(each)]


def product(
    a_shape: Shape,
    b_shape: Shape,
    dtype: Dtype,
    prepare: Function = np.asarray,
    bias: bool = False,
    activation: Any = None,
) -> Results:
    a, b = floats(a_shape, dtype, 10), prepare(floats(b_shape, dtype, 11))
    addend = floats(b_shape[-1:], dtype, 12) if bias else None
    return tw.matmul(a, b, bias=addend, activation=activation)


def mixed_product(dtype: Dtype) -> Results:
    return tw.matmul(floats((9, 300), FLOAT32, 13), floats((300, 21), dtype, 14))


def sgemm(dtype: Dtype) -> Results:
    a, b, c = (
        floats((37, 300), dtype, 15),
        floats((37, 300), dtype, 16),
        floats((37, 37), dtype, 17),
    )
    return [
        tw.sgemm(0.3, a, b, trans_b=True),
        tw.sgemm(-1.7, a, b, 0.6, c, trans_b=True),
        tw.sgemm(1.0, a, b, trans_a=True),
        tw.sgemm(0.0, a, b.T, 0.6, c),
    ]


def scene(layout: Any, dtype: Dtype) -> tuple[Array, Array]:
    """Boxes within 16 cells of the corner of a 13 × 15 map: a few of their samples fall outside."""
    features = floats((2, 4 * 19, 13, 15) if layout == "NCHW" else (2, 13, 15, 4 * 19), dtype, 18)
    boxes = floats((2, 60, 4), FLOAT64, 19, range(4, 5), signed=False) - 17
    return features, boxes


def border_forward(layout: Any, dtype: Dtype) -> Results:
    features, boxes = scene(layout, dtype)
    return [
        *tw.border_align(features, boxes, 10, layout=layout, return_argmax=True),
        tw.border_align(features, boxes[:, :2], 3, layout=layout),
        tw.border_samples(features, boxes[:, :9], 7, layout=layout),
    ]


def border_backward(layout: Any, dtype: Dtype) -> Results:
    features, boxes = scene(layout, dtype)
    shape = (2, 19, 60, 4) if layout == "NCHW" else (2, 60, 4, 19)
    grad, argmax = floats(shape, dtype, 20), (hashed(shape, 21) % 11).astype(np.int32)
    return tw.border_align_backward(grad, boxes, argmax, features.shape, 10, layout=layout)


def border_samples(dtype: Dtype) -> Results:
    features, boxes = scene("NCHW", dtype)
    return tw.border_samples(features, boxes, 4)


def rois(rotated: bool) -> Array:
    """Boxes of all sizes on two images of 13 × 15, some of them partly outside."""
    corners = floats((40, 2), FLOAT64, 25, range(4, 5), signed=False) - 18
    sides = floats((40, 2), FLOAT64, 26, range(-1, 4), signed=False)
    angles = floats((40, 1), FLOAT64, 27, range(-2, 3))
    columns = [corners, sides, angles] if rotated else [corners, corners + sides]
    return np.hstack([hashed((40, 1), 28) % 2, *columns])


def roi(function: Function, dtype: Dtype) -> Results:
    rotated, results = "rotated" in function.__name__, []
    # The scale, the sampling ratio, `aligned` and `clockwise`.
    samplings = (1.0, 0, False, False), (0.7, 2, True, True), (1.3, 3, False, True)
    for layout, sampling in itertools.product(("NCHW", "NHWC"), samplings):
        shape, bins = ((2, 19, 13, 15), (40, 19, 3, 5))
        if layout == "NHWC":
            shape, bins = (2, 13, 15, 19), (40, 3, 5, 19)
        first, size = (bins, shape) if "backward" in function.__name__ else (shape, (3, 5))
        arguments = floats(first, dtype, 29), rois(rotated), size, *sampling[: 3 + rotated]
        results.append(function(*arguments, layout=layout))
    return results


# Lengths on both sides of a vector, of the chains of a sum and of its blocks.
ROW_LENGTHS = [*range(1, 20), 31, 32, 33, 63, 64, 65, 130, 384, 1023, 1024, 1025, 5000, 70001]


@cache
def rows(dtype: Dtype) -> list[Array]:
    return [floats((37 if n < 1000 else 3, n), dtype, n, range(-4, 3)) for n in ROW_LENGTHS]


def along_an_axis(function: Function, dtype: Dtype) -> Results:
    block = floats((5, 67, 35), dtype, 30)
    return [
        *(function(x) for x in rows(dtype)),
        *(function(np.ascontiguousarray(x.T), 0) for x in rows(dtype)),
        *(function(block, axis) for axis in range(3)),
    ]


def statistic(function: Function, dtype: Dtype) -> Results:
    block = floats((5, 67, 35), dtype, 60)
    several = [] if function is tw.cumsum else [(0, 2), (1, 2), None]
    return [
        *(function(x, 1) for x in rows(dtype)[::3]),
        *(function(block, axes) for axes in [0, 1, 2, *several]),
    ]


def power(dtype: Dtype) -> Results:
    x = everywhere(dtype)[::5]
    y = floats(x.shape, dtype, 61, range(-4, 5))
    return [tw.pow(x, y), tw.pow(y, x), *(tw.pow(x, power) for power in (2, 0.5, -1, 3, 2.25))]


def norm(function: Function, parameters: int, dtype: Dtype) -> Results:
    results = []
    for x in rows(dtype):
        given = floats((parameters, x.shape[1]), dtype, 31)
        results += [function(x), function(x, *given, eps=0.01)]
    return results


def group_norm(dtype: Dtype) -> Results:
    results = []
    for shape, groups in ((2, 38, 5, 7), 19), ((3, 6, 700), 2), ((5, 20), 4), ((1, 3, 2, 3, 4), 3):
        x, (weight, bias) = floats(shape, dtype, 40), floats((2, shape[1]), dtype, 41)
        last = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        results.append(tw.group_norm(x, groups))
        results.append(tw.group_norm(last, groups, weight, bias, 0.01, layout="NHWC"))
    return results


def attention(queries: int, keys: int, dtype: Dtype) -> Results:
    q = floats((2, 4, queries, 24), dtype, 32)
    k, v = floats((2, 2, keys, 24), dtype, 33), floats((2, 2, keys, 19), dtype, 34)
    return [
        tw.attention(q, k, v),
        tw.attention(q, k, v, causal=True, scale=0.3),
        tw.attention(q, k, v, mask=hashed((2, 1, queries, keys), 35) % 3 > 0),
        tw.attention(q, k, v, mask=floats((queries, keys), dtype, 36)),
    ]


def packed_products(dtype: Dtype) -> Results:
    """Each way to read packed panels, which may be narrower than the other operand."""
    packed = tw.pack(floats((300, 83), dtype, 37))
    shapes = [(m, 300) for m in (1, 2, 3, 4, 5, 16, 40)]
    return [floats(shape, kind, 38) @ packed for shape in shapes for kind in (dtype, FLOAT32)]


def quantized_products(dtype: Dtype) -> Results:
    """Each height of tile, and blocks that are ordinary, subnormal and huge."""
    q, bias = tw.quantize(floats((300, 83), dtype, 70)), floats((83,), dtype, 71)
    kind = FLOAT32 if dtype == FLOAT64 else dtype
    inputs = [floats((m, 300), kind, 72) for m in (1, 2, 3, 4, 5, 16, 70)]
    inputs += [
        floats((40, 300), FLOAT32, 73, each) for each in (range(-127, -124), range(110, 120))
    ]
    products = [tw.matmul(a, q, bias=bias, activation="relu") for a in inputs]
    return [q.dequantize(), *products, *(a @ q for a in inputs)]


def convolution(transposed: bool, packs: bool, dtype: Dtype) -> Results:
    """Each way to fill the lanes, in both layouts, with sums of one chain and of several."""
    function: Function = tw.conv_transpose if transposed else tw.conv
    layers: list[tuple[int, int, int, Shape, Shape, dict[str, Any]]] = [
        (1, 70, 37, (7, 9), (3, 3), {"padding": 1}),
        (1, 300, 5, (6, 23), (1, 1), {}),
        (3, 4, 2, (90,), (7,), {"stride": 3, "dilation": 2}),
        (19, 1, 1, (9, 20), (5, 5), {"stride": 2, "padding": 2}),
        (1, 3, 18, (4, 5, 6), (2, 3, 3), {"stride": (1, 2, 2), "padding": 1}),
    ]
    results = []
    for groups, inputs, outputs, size, kernel, options in layers:
        first, second = (inputs, outputs) if transposed else (outputs, inputs)
        weight: Any = floats((groups * first, second, *kernel), dtype, 60)
        x = floats((2, groups * inputs, *size), dtype, 61)
        bias, last = floats((groups * outputs,), dtype, 62), np.moveaxis(x, 1, -1).copy()
        if packs:
            weight = tw.pack_conv(weight, groups=groups, transposed=transposed)
        results.append(function(x, weight, bias, groups=groups, **options))
        results.append(function(last, weight, groups=groups, **options, layout="NHWC"))
    return results


UNARY = """
    acosh asinh atanh cos erf erfc erfcinv erfinv exp expm1 gelu gelu_tanh log log1p log2 log_ndtr
    ndtr ndtri ndtri_exp sigmoid silu sin softplus tanh
""".split()  # noqa: SIM905
LAYER = (67, 600), (600, 83)
CASES: dict[str, Case] = {
    **{name: partial(unary, getattr(tw, name)) for name in UNARY},
    "pow": power,
    "isclose": isclose,
    "allclose": allclose,
    "allclose long": long_allclose,
    "assert_close": assert_close,
    "compare": compare,
    "matmul": partial(product, *LAYER),
    "matmul packed": partial(product, *LAYER, prepare=tw.pack),
    "matmul transposed": partial(product, *LAYER, prepare=np.asfortranarray),
    "matmul bias": partial(product, *LAYER, bias=True),
    "matmul relu": partial(product, *LAYER, activation="relu"),
    "matmul packed bias relu": partial(
        product, *LAYER, prepare=tw.pack, bias=True, activation="relu"
    ),
    **{
        f"matmul bias {name}": partial(product, *LAYER, bias=True, activation=name)
        for name in ("gelu", "gelu_tanh", "silu", "tanh", "sigmoid")
    },
    "matmul small stack": partial(product, (50, 4, 4), (50, 4, 4)),
    "matmul broadcast stack": partial(product, (3, 1, 17, 270), (4, 270, 33)),
    "matmul one row": partial(product, (1000,), (1000, 130)),
    "matmul one packed row": partial(product, (1000,), (1000, 130), prepare=tw.pack),
    "matmul three rows": partial(product, (3, 1000), (1000, 130)),
    "matmul one column": partial(product, (130, 1000), (1000,)),
    "matmul three columns": partial(product, (130, 1000), (1000, 3)),
    "matmul outer": partial(product, (70, 1), (1, 90)),
    "matmul dot": partial(product, (5000,), (5000,)),
    "matmul float32 by": mixed_product,
    "pack": packed_products,
    "quantize": quantized_products,
    "sgemm": sgemm,
    "conv": partial(convolution, False, False),
    "conv_transpose": partial(convolution, True, False),
    "pack_conv": partial(convolution, False, True),
    "pack_conv transposed": partial(convolution, True, True),
    "border_align NCHW": partial(border_forward, "NCHW"),
    "border_align NHWC": partial(border_forward, "NHWC"),
    "border_align_backward NCHW": partial(border_backward, "NCHW"),
    "border_align_backward NHWC": partial(border_backward, "NHWC"),
    "border_samples": border_samples,
    "roi_align": partial(roi, tw.roi_align),
    "roi_align_backward": partial(roi, tw.roi_align_backward),
    "roi_align_rotated": partial(roi, tw.roi_align_rotated),
    "roi_align_rotated_backward": partial(roi, tw.roi_align_rotated_backward),
    "sum": partial(along_an_axis, tw.sum),
    **{
        name: partial(statistic, getattr(tw, name))
        for name in ("mean", "var", "norm", "logsumexp", "cumsum")
    },
    "softmax": partial(along_an_axis, tw.softmax),
    "log_softmax": partial(along_an_axis, tw.log_softmax),
    "layer_norm": partial(norm, tw.layer_norm, 2),
    "rms_norm": partial(norm, tw.rms_norm, 1),
    "group_norm": group_norm,
    "attention": partial(attention, 37, 300),
    "attention short": partial(attention, 9, 9),
    "attention one query": partial(attention, 1, 1100),
}
FUNCTIONS = Pinned(Path(__file__).with_name("digests.json"), CASES)
