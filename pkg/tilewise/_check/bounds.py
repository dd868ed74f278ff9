"""The error bounds on a small sample, for a target whose bits may differ from the released ones.

`limits.npz` holds the least and the greatest value that its bound allows each result, or NaN where
that must be NaN. `tests/released/limits.py` works them out from the functions' definitions.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tilewise as tw
from tilewise._check.cases import UNARY, rois, scene
from tilewise._check.inputs import FLOATS, Dtype, everywhere, floats, hashed

LIMITS = Path(__file__).with_name("limits.npz")
EXACT = "allclose", "assert_close", "compare", "isclose", "sum", "mean", "cumsum", "quantize"


def is_exact(case: str, dtype: str) -> bool:
    """Whether it rounds alike with and without FMA instructions. Its digest then always holds."""
    if case in UNARY:
        return dtype in ("float16", "bfloat16")
    return case.split()[0] in EXACT


def samples(dtype: Dtype) -> dict[str, tuple[Any, ...]]:
    """The arguments for each function that is not exact."""
    a, b = floats((5, 70), dtype, 50), floats((70, 19), dtype, 51)
    features, boxes = floats((2, 4, 6, 7), dtype, 52), scene("NCHW", dtype)[1][:, :9] / 2
    sides, argmax = floats((2, 1, 9, 4), dtype, 53), (hashed((2, 1, 9, 4), 54) % 4).astype(np.int32)
    bins, upright, rotated = floats((9, 4, 2, 2), dtype, 55), rois(False)[:9], rois(True)[:9]
    sampling = 0.5, 2, True
    return {
        **{name: (everywhere(dtype)[::811],) for name in UNARY if not is_exact(name, dtype.name)},
        **dict.fromkeys(["softmax", "log_softmax", "layer_norm", "rms_norm"], (a[:2],)),
        **dict.fromkeys(["var", "norm", "logsumexp"], (a, -1)),
        "pow": (abs(a[0]), a[1]),
        "group_norm": (a[:2], 2),
        "matmul": (a, b),
        "sgemm": (1.0, a, b),
        "conv": (features, floats((3, 4, 3, 3), dtype, 63)),
        "conv_transpose": (features[:1], floats((4, 2, 3, 3), dtype, 63)),
        "attention": (b[:5], b, b[::-1]),
        "border_align": (features, boxes, 3),
        "border_samples": (features, boxes, 3),
        "border_align_backward": (sides, boxes, argmax, features.shape, 3),
        "roi_align": (features, upright, (2, 2), *sampling),
        "roi_align_backward": (bins, upright, features.shape, *sampling),
        "roi_align_rotated": (features, rotated, (2, 2), *sampling),
        "roi_align_rotated_backward": (bins, rotated, features.shape, *sampling),
    }


def past_bounds() -> Iterator[str]:
    """Describe each sample that has a result outside its limits, on the target in use."""
    with np.load(LIMITS) as limits:
        for dtype in FLOATS:
            for name, arguments in samples(dtype).items():
                least, greatest = limits[f"{name} {dtype}"]
                with np.errstate(invalid="ignore"):  # some NaNs are signalling
                    y = getattr(tw, name)(*arguments).astype(np.float64)
                is_within = np.where(np.isnan(least), np.isnan(y), (least <= y) & (y <= greatest))
                if count := np.count_nonzero(~is_within):
                    yield f"{name}, {dtype}, {tw.target()}: {count} past the error bound"
