"""The arithmetic of quantised products, taken from the page that specifies it."""

import re

import numpy as np

from support import ROOT

PAGE = (ROOT / "docs/quantized.md").read_text(encoding="utf-8")
specification = {}
exec(
    re.search(r"```python\n(import numpy[^`]*def quantized_matmul[^`]*)```", PAGE)[1], specification
)


def expected_product(a, b):
    with np.errstate(all="ignore"):
        return specification["quantized_matmul"](np.float32(a), np.float32(b))


def expected_weights(b):
    """The stored form."""
    blocks = [
        specification["round_weights"](np.float32(b[start : start + 64]))
        for start in range(0, len(b), 64)
    ]
    codes, scales = zip(*blocks, strict=True)
    return np.vstack(codes).astype(np.int8), np.vstack(scales)
