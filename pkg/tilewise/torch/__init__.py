"""tilewise for PyTorch. Importing it imports torch, and registers the `tilewise::` operators."""

from tilewise.torch import _products  # noqa: F401 (it lists its overrides)
from tilewise.torch._border import BorderAlign, border_align
from tilewise.torch._packing import pack_weights
from tilewise.torch._switch import disable, enable, enabled

__all__ = ["BorderAlign", "border_align", "disable", "enable", "enabled", "pack_weights"]

# Pickles then name this package, and not the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
