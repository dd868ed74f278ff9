"""Runs each kernel of an installed tilewise, with nothing but its run-time dependencies."""

import math
import pickle
from statistics import NormalDist

import numpy as np

import tilewise as tw

ran = set()


def check(name, *arguments, expected, **options):
    result = getattr(tw, name)(*arguments, **options)
    assert np.allclose(result, expected, rtol=1e-6, atol=0), (name, result, expected)
    ran.add(name)


normal, x = NormalDist(), 0.3
for name in ["exp", "expm1", "log", "log1p", "tanh", "asinh", "atanh", "sin", "cos", "erf", "erfc"]:
    check(name, x, expected=getattr(math, name)(x))
check("acosh", np.full(100_000, 2, np.float32), expected=math.acosh(2))
check("ndtr", x, expected=normal.cdf(x))
check("ndtri", x, expected=normal.inv_cdf(x))
check("log_ndtr", x, expected=math.log(normal.cdf(x)))
check("ndtri_exp", math.log(x), expected=normal.inv_cdf(x))
check("erfinv", math.erf(x), expected=x)
check("erfcinv", math.erfc(x), expected=x)
check("sigmoid", x, expected=1 / (1 + math.exp(-x)))
check("silu", x, expected=x / (1 + math.exp(-x)))
check("gelu", x, expected=x * normal.cdf(x))
check("gelu_tanh", x, expected=x / 2 * (1 + math.tanh(0.7978845608 * (x + 0.044715 * x**3))))

check("isclose", [1.0, 1.0], [1.000001, 1.1], expected=[True, False])
check("allclose", [1.0, 1.0], [1.000001, 1.1], expected=False)
assert tw.compare([1.0, 2.0], [1.0, 3.0]).first_mismatch == (1,)
tw.assert_close({"a": [np.float32(x)]}, {"a": [x]})

ones = np.ones((300, 300), np.float32)
check("sgemm", 2.0, ones, ones, expected=600)
check("matmul", ones, pickle.loads(pickle.dumps(tw.pack(ones))), expected=300)
check("matmul", ones, pickle.loads(pickle.dumps(tw.quantize(ones))), expected=300)
check("conv", [[1.0, 2.0, 4.0]], tw.pack_conv([[[-1.0, 1.0]]]), expected=[1, 2])
check("conv_transpose", [[1.0, 2.0]], [[[1.0, 3.0]]], stride=2, expected=[1, 3, 2, 6])

row = np.array([0, math.log(3)])
check("sum", ones, expected=300)
check("mean", row, expected=row[1] / 2)
check("var", [1, 5], expected=4)
check("norm", [3, 4], expected=5)
check("logsumexp", row, expected=math.log(4))
check("cumsum", [1, 2], expected=[1, 3])
check("pow", [4, 9], 1.5, expected=[8, 27])
check("log2", [0.5, 8], expected=[-1, 3])
check("softplus", row, expected=np.log([2, 4]))
check("softmax", row, expected=[0.25, 0.75])
check("log_softmax", row, expected=np.log([0.25, 0.75]))
check("layer_norm", row, eps=0, expected=[-1, 1])
check("rms_norm", row, eps=0, expected=[0, math.sqrt(2)])
check("group_norm", [row], 1, eps=0, expected=[[-1, 1]])
check("attention", [[1.0]], row[:, None], [[4.0], [8.0]], expected=[[7]])

cells, box = np.arange(16.0).reshape(1, 4, 2, 2), [[[0, 0, 1, 1]]]
check("border_align", cells, box, 1, expected=[1, 6, 11, 15])
check("border_samples", cells, box, 1, expected=[[0, 1], [4, 6], [11, 10], [15, 13]])
gradient, winners = np.ones((1, 1, 1, 4)), np.zeros((1, 1, 1, 4), int)
starts = np.isin(cells, [0, 4, 11, 15])
check("border_align_backward", gradient, box, winners, cells.shape, 1, expected=starts)
means = cells.mean((2, 3), keepdims=True)
for name, rois in ("roi_align", [[0, 0, 0, 1, 1]]), ("roi_align_rotated", [[0, 1, 1, 1, 1, 2]]):
    check(name, cells, rois, 1, expected=means)
    check(f"{name}_backward", means, rois, cells.shape, expected=means / 4)

controls = ("get_", "set_", "show_", "target", "config", "num_threads")
kernels = {name for name in tw.__all__ if name.islower() and not name.startswith(controls)}
assert kernels == ran | {"compare", "assert_close", "pack", "pack_conv", "quantize"}, kernels - ran
tw.show_config()
print(tw.__file__)
