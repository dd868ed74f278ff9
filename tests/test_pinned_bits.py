"""A released function keeps its bits, on every target with FMA.

The digests in `released/digests.json` come from the build that first released each function. Never
replace one unless its bits were wrong. `python tests/test_pinned_bits.py` adds those of new cases.
"""

import hashlib
import json
import math
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS, using_target

DIGESTS = Path(__file__).with_name("released") / "digests.json"


def hashed(shape, seed):
    """64 bits for each element, by SplitMix64: no library's generator or libm is involved."""
    z = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (z ^ z >> np.uint64(31)).reshape(shape)


def from_bits(bits, dtype):
    return bits.astype(f"u{dtype.itemsize}").view(dtype)


def floats(shape, dtype, seed, exponents=range(-3, 1), signed=True):
    """Values with every fraction bit in use, put together as integers so that nothing rounds."""
    info, z = ml_dtypes.finfo(dtype), hashed(shape, seed)
    exponent = (z >> 52 & 0x7FF) % len(exponents) + (exponents.start + info.maxexp - 1)
    sign = z >> 63 << info.bits - 1 if signed else 0
    return from_bits(sign | exponent << info.nmant | z & (1 << info.nmant) - 1, dtype)


def everywhere(dtype):
    """Every 16-bit value, or any bits at all plus the ranges where the functions vary."""
    if dtype.itemsize == 2:
        return from_bits(np.arange(1 << 16), dtype)
    info, steps = ml_dtypes.finfo(dtype), np.arange(4096, dtype=np.uint64)
    one = (info.maxexp - 1) << info.nmant
    near = hashed((1 << 14,), 4) >> 64 - info.nmant >> hashed((1 << 14,), 5) % info.nmant
    edges = [steps, one + steps, one - steps, one + near, one - near, near]
    return np.concatenate(
        [
            from_bits(hashed((1 << 16,), 1), dtype),
            floats((1 << 16,), dtype, 2, range(-8, 6)),
            floats((1 << 14,), dtype, 3, range(-64, 0), signed=False),
            from_bits(np.concatenate(edges), dtype),
            np.array([-0.0, 0.5, np.inf, -np.inf, np.nan], dtype),
        ]
    )


def unary(function, dtype):
    return function(everywhere(dtype))


def isclose(dtype):
    """Pairs from equal to far apart, so that many lie beside each tolerance."""
    a = everywhere(dtype)
    distance = hashed(a.shape, 6) >> 65 - 8 * dtype.itemsize >> hashed(a.shape, 7) % a.itemsize * 8
    b = from_bits(a.view(f"u{a.itemsize}") + (distance >> hashed(a.shape, 8) % 8), dtype)
    atol = floats(a.shape, dtype, 9, range(-12, 0), signed=False)
    return [
        tw.isclose(a, b),
        tw.isclose(a, b, 2.0**-6, 0.0, True),
        tw.isclose(a, b, 0.001, atol),
        tw.isclose(a, 0.1, 0.25),
    ]


def product(a_shape, b_shape, dtype, prepare=np.asarray, bias=False, activation=None):
    a, b = floats(a_shape, dtype, 10), prepare(floats(b_shape, dtype, 11))
    addend = floats(b_shape[-1:], dtype, 12) if bias else None
    return tw.matmul(a, b, bias=addend, activation=activation)


def mixed_product(dtype):
    return tw.matmul(floats((9, 300), np.dtype(np.float32), 13), floats((300, 21), dtype, 14))


def sgemm(dtype):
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


def scene(layout, dtype):
    """Boxes within 16 cells of the corner of a 13 × 15 map: a few of their samples fall outside."""
    features = floats((2, 4 * 19, 13, 15) if layout == "NCHW" else (2, 13, 15, 4 * 19), dtype, 18)
    boxes = floats((2, 60, 4), np.dtype(np.float64), 19, range(4, 5), signed=False) - 17
    return features, boxes


def border_forward(layout, dtype):
    features, boxes = scene(layout, dtype)
    return [
        *tw.border_align(features, boxes, 10, layout=layout, return_argmax=True),
        tw.border_align(features, boxes[:, :2], 3, layout=layout),
        tw.border_samples(features, boxes[:, :9], 7, layout=layout),
    ]


def border_backward(layout, dtype):
    features, boxes = scene(layout, dtype)
    shape = (2, 19, 60, 4) if layout == "NCHW" else (2, 60, 4, 19)
    grad, argmax = floats(shape, dtype, 20), (hashed(shape, 21) % 11).astype(np.int32)
    return tw.border_align_backward(grad, boxes, argmax, features.shape, 10, layout=layout)


LAYER = (67, 600), (600, 83)
CASES = {
    "acosh": partial(unary, tw.acosh),
    "ndtr": partial(unary, tw.ndtr),
    "ndtri": partial(unary, tw.ndtri),
    "isclose": isclose,
    "matmul": partial(product, *LAYER),
    "matmul packed": partial(product, *LAYER, prepare=tw.pack),
    "matmul transposed": partial(product, *LAYER, prepare=np.asfortranarray),
    "matmul bias": partial(product, *LAYER, bias=True),
    "matmul relu": partial(product, *LAYER, activation="relu"),
    "matmul packed bias relu": partial(
        product, *LAYER, prepare=tw.pack, bias=True, activation="relu"
    ),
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
    "sgemm": sgemm,
    "border_align NCHW": partial(border_forward, "NCHW"),
    "border_align NHWC": partial(border_forward, "NHWC"),
    "border_align_backward NCHW": partial(border_backward, "NCHW"),
    "border_align_backward NHWC": partial(border_backward, "NHWC"),
}


def digest(case, dtype):
    results, hasher = CASES[case](dtype), hashlib.sha256()
    for result in map(np.array, results if isinstance(results, list) else [results]):
        if result.dtype in FLOATS:
            with np.errstate(invalid="ignore"):  # NaN payloads are not promised
                result.view(f"i{result.itemsize}")[result != result] = -1
        hasher.update(f"{result.dtype}{result.shape}".encode() + result.tobytes())
    return hasher.hexdigest()[:16]


@pytest.mark.parametrize("fma_target", FMA_TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_released_bits(case, fma_target):
    with using_target(fma_target):
        found = {dtype.name: digest(case, dtype) for dtype in FLOATS}
    assert found == json.loads(DIGESTS.read_text())[case]


if __name__ == "__main__":
    pinned = json.loads(DIGESTS.read_text())
    assert tw.target() in FMA_TARGETS
    for case in CASES:
        pinned.setdefault(case, {dtype.name: digest(case, dtype) for dtype in FLOATS})
    DIGESTS.write_text(json.dumps(pinned, indent=2) + "\n")
