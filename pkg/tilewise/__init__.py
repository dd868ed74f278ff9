"""Fast, accurate CPU kernels that give the same bits whatever the threads, batch or layout."""

from tilewise._attention import attention
from tilewise._border import border_align, border_align_backward, border_samples
from tilewise._compare import Comparison, assert_close, compare
from tilewise._config import config, get_include, get_library_dir, show_config, target, targets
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
    log_ndtr,
    ndtri_exp,
    sigmoid,
    silu,
    sin,
    tanh,
)
from tilewise._gemm import PackedMatrix, matmul, pack, sgemm
from tilewise._plans import show_plan
from tilewise._roi import (
    roi_align,
    roi_align_backward,
    roi_align_rotated,
    roi_align_rotated_backward,
)
from tilewise._rows import layer_norm, log_softmax, rms_norm, softmax, sum
from tilewise._threads import get_num_threads, num_threads, set_num_threads
from tilewise._version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "Comparison",
    "PackedMatrix",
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
    "cos",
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
    "isclose",
    "layer_norm",
    "log",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "matmul",
    "ndtr",
    "ndtri",
    "ndtri_exp",
    "num_threads",
    "pack",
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
    "sum",
    "tanh",
    "target",
    "targets",
]
