"""Run PyTorch models on tilewise's kernels, with the same bits in any batch.

The main feature is the switch. While it is on, PyTorch's own operators, such as `linear`,
`softmax` and attention, run tilewise's kernels on CPU floats. The model needs no change.

- `enable`, `disable`, `enabled` and `is_enabled` control the switch.
- `audit` names the operators of a model that the promise of equal bits does not cover.
- `pack_weights` makes a model's products faster under the switch.
- `quantize_weights` rounds its linear layers to eight bits, for more speed and less memory.
- `torch.compile(model, backend="tilewise")` gives the same bits, with less time spent in Python.
- `python -m tilewise.torch script.py` runs an unedited program with the switch on.
- `RoIAlign`, `RoIAlignRotated` and `BorderAlign` are layers with gradients. They need no switch.

Importing this module imports torch and registers the `tilewise::` operators. It does not turn the
switch on.

Examples
--------
The examples in this module's docstrings assume these two imports.

>>> import torch
>>> import tilewise.torch as twt
>>> model, x = torch.nn.Linear(300, 64), torch.randn(32, 300)
>>> with twt.enabled(), torch.inference_mode():
...     torch.equal(model(x)[7], model(x[7]))
True
"""

from tilewise.torch._layers.border import BorderAlign, border_align
from tilewise.torch._layers.roi import RoIAlign, RoIAlignRotated, roi_align, roi_align_rotated
from tilewise.torch._operators import (  # noqa: F401 (overrides)
    attention,
    convolution,
    distances,
    experts,
    functions,
    losses,
    maps,
    powers,
    products,
    qr,
    random,
    recurrent,
    rows,
    statistics,
    transformer,
    vision,
)
from tilewise.torch._quantized.layer import QuantizedLinear
from tilewise.torch._quantized.models import quantize_weights
from tilewise.torch._switch.audit import audit
from tilewise.torch._switch.packing import pack_weights
from tilewise.torch._switch.registry import disable, enable, enabled, is_enabled

__all__ = [
    "BorderAlign",
    "QuantizedLinear",
    "RoIAlign",
    "RoIAlignRotated",
    "audit",
    "border_align",
    "disable",
    "enable",
    "enabled",
    "is_enabled",
    "pack_weights",
    "quantize_weights",
    "roi_align",
    "roi_align_rotated",
]

# Pickles then name this package, and not the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
