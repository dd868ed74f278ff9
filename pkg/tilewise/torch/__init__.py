"""tilewise for PyTorch. Importing it imports torch, and registers the `tilewise::` operators."""

from tilewise.torch._layers.border import BorderAlign, border_align
from tilewise.torch._layers.roi import RoIAlign, RoIAlignRotated, roi_align, roi_align_rotated
from tilewise.torch._operators import (  # noqa: F401 (overrides)
    attention,
    functions,
    products,
    rows,
    transformer,
    vision,
)
from tilewise.torch._switch.audit import audit
from tilewise.torch._switch.packing import pack_weights
from tilewise.torch._switch.registry import disable, enable, enabled, is_enabled

__all__ = [
    "BorderAlign",
    "RoIAlign",
    "RoIAlignRotated",
    "audit",
    "border_align",
    "disable",
    "enable",
    "enabled",
    "is_enabled",
    "pack_weights",
    "roi_align",
    "roi_align_rotated",
]

# Pickles then name this package, and not the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
