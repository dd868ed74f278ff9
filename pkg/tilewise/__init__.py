"""Fast, accurate CPU kernels that give the same bits whatever the threads, batch or layout.

The functions take NumPy arrays, lists and CPU tensors, and compute in float16, bfloat16, float32
or float64. To run a whole PyTorch model on them, see `tilewise.torch`.

- Matrix multiply: `matmul`, `pack`, `quantize` and `sgemm`.
- Convolution: `conv`, `conv_transpose` and `pack_conv`.
- Along an axis: `sum`, `softmax`, `log_softmax`, `layer_norm`, `rms_norm` and `attention`.
- Statistics: `mean`, `var`, `norm`, `logsumexp` and `cumsum`.
- Over the channels of feature maps: `group_norm`.
- Elementwise: `exp`, `log`, `pow`, `tanh`, `gelu`, `erf`, `ndtr`, `ndtri` and their relatives.
- Comparing arrays: `isclose`, `allclose`, `compare` and `assert_close`.
- Pooling over boxes: `roi_align`, `roi_align_rotated` and `border_align`, and their gradients.
- Threads and diagnostics: `num_threads`, `set_num_threads`, `show_config` and `show_plan`.

Examples
--------
The examples in every docstring assume these two imports.

>>> import numpy as np
>>> import tilewise as tw
>>> x, weights = np.random.default_rng(0).random((2, 300, 300))
>>> np.array_equal(tw.matmul(x, weights)[7], tw.matmul(x[7], weights))
True
"""

from tilewise._attention import attention
from tilewise._border import border_align, border_align_backward, border_samples
from tilewise._compare import Comparison, assert_close, compare
from tilewise._config import config, get_include, get_library_dir, show_config, target, targets
from tilewise._conv import PackedConv, conv, conv_transpose, pack_conv
from tilewise._elementwise import acosh, allclose, isclose, ndtr, ndtri
from tilewise._functions import (
    asinh,
    atanh,
    cos,
    erf,
    erfc,
    erfcinv,
    erfinv,
    exp,
    expm1,
    gelu,
    gelu_tanh,
    log,
    log1p,
    log2,
    log_ndtr,
    ndtri_exp,
    pow,
    sigmoid,
    silu,
    sin,
    softplus,
    tanh,
)
from tilewise._gemm import PackedMatrix, matmul, pack, sgemm
from tilewise._maps import group_norm
from tilewise._plans import show_plan
from tilewise._quantized import QuantizedMatrix, quantize
from tilewise._roi import (
    roi_align,
    roi_align_backward,
    roi_align_rotated,
    roi_align_rotated_backward,
)
from tilewise._rows import layer_norm, log_softmax, rms_norm, softmax, sum
from tilewise._statistics import cumsum, logsumexp, mean, norm, var
from tilewise._threads import get_num_threads, num_threads, set_num_threads
from tilewise._version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "Comparison",
    "PackedConv",
    "PackedMatrix",
    "QuantizedMatrix",
    "acosh",
    "allclose",
    "asinh",
    "assert_close",
    "atanh",
    "attention",
    "border_align",
    "border_align_backward",
    "border_samples",
    "compare",
    "config",
    "conv",
    "conv_transpose",
    "cos",
    "cumsum",
    "erf",
    "erfc",
    "erfcinv",
    "erfinv",
    "exp",
    "expm1",
    "gelu",
    "gelu_tanh",
    "get_include",
    "get_library_dir",
    "get_num_threads",
    "group_norm",
    "isclose",
    "layer_norm",
    "log",
    "log1p",
    "log2",
    "log_ndtr",
    "log_softmax",
    "logsumexp",
    "matmul",
    "mean",
    "ndtr",
    "ndtri",
    "ndtri_exp",
    "norm",
    "num_threads",
    "pack",
    "pack_conv",
    "pow",
    "quantize",
    "rms_norm",
    "roi_align",
    "roi_align_backward",
    "roi_align_rotated",
    "roi_align_rotated_backward",
    "set_num_threads",
    "sgemm",
    "show_config",
    "show_plan",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "softplus",
    "sum",
    "tanh",
    "target",
    "targets",
    "var",
]
