"""tilewise for PyTorch. Importing it imports torch, and registers the `tilewise::` operators."""

from tilewise.torch._border import BorderAlign, border_align

__all__ = ["BorderAlign", "border_align"]

# Pickles then name this package, and not the private modules.
BorderAlign.__module__ = border_align.__module__ = __name__
