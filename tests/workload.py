"""One call of every kernel, large enough for threads, for tests of the process around them."""

import hashlib

import numpy as np

import tilewise as tw


def make_calls(scale=1.0):
    """A small `scale` makes the inputs, or the results, subnormal in float32."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 300, 300), np.float32)
    p = rng.random(1 << 18, np.float32)
    features = rng.standard_normal((2, 64, 20, 30), np.float32)
    boxes = rng.uniform(0, 19, (2, 900, 4))
    argmax = rng.integers(0, 6, (2, 16, 900, 4), np.int32)
    a, p, features = (np.float32(x * np.float64(scale)) for x in (a, p, features))
    gradient = np.resize(features, argmax.shape)
    doubles, packed, above_one = np.float64(a), tw.pack(b), 1 + np.abs(np.resize(b, 1 << 18))
    tails = np.float32(rng.uniform(-15, 0, 1 << 18))
    rois = np.column_stack([np.arange(99) % 2, rng.uniform(0, 19, (99, 5))])
    bins = np.resize(features, (99, 64, 3, 3))
    return {
        "sgemm": lambda: tw.sgemm(scale, b, b, 0.7, doubles),
        "matmul": lambda: tw.matmul(a, b, bias=doubles[0], activation="relu"),
        "packed": lambda: tw.matmul(a, packed),
        "quantized": lambda: tw.matmul(a, tw.quantize(b)),
        "conv": lambda: tw.conv(features, b[:40, :192].reshape(40, 64, 3, 1), padding=1),
        "border_align": lambda: tw.border_align(features, boxes, 5),
        "border_samples": lambda: tw.border_samples(features, boxes, 2),
        "backward": lambda: tw.border_align_backward(gradient, boxes, argmax, features.shape, 5),
        "roi_align": lambda: tw.roi_align(features, rois[:, :5], 3, 0.7),
        "roi_align_rotated": lambda: tw.roi_align_rotated(features, rois, 3, 0.7),
        "roi_align_backward": lambda: tw.roi_align_backward(bins, rois[:, :5], features.shape),
        "acosh": lambda: tw.acosh(above_one),
        "ndtri": lambda: tw.ndtri(p),
        "ndtr": lambda: tw.ndtr(tails),
        "sum": lambda: tw.sum(p),
        "softmax": lambda: tw.softmax(b),
        "layer_norm": lambda: tw.layer_norm(b, doubles[0]),
        "attention": lambda: tw.attention(b, b, a, causal=True),
        "isclose": lambda: tw.isclose(p, p[::-1], rtol=0.1, atol=scale / 7),
        "isclose to a number": lambda: tw.isclose(p, scale / 3, rtol=0.1, atol=0),
    }


def digests(calls=None):
    return {
        name: hashlib.sha256(call().tobytes()).hexdigest()
        for name, call in (calls or make_calls()).items()
    }
