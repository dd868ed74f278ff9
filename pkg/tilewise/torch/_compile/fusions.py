"""Passes that replace several nodes of Dynamo's graph by one function, and change no bit.

A pass sees only graphs of plain CPU tensors that need no gradient and no autocast. Nodes may write
in place. The function that it puts in makes its native call as an override does, and calls
PyTorch's functions itself when it cannot. Its path must depend on shapes alone, never on values.
"""

from collections.abc import Callable

from torch import fx

from tilewise.torch._compile.attention import fuse_grouped_attention
from tilewise.torch._compile.convolutions import fuse_convolutions
from tilewise.torch._compile.layouts import keep_channels_last

PASSES: list[Callable[[fx.Graph], None]] = [
    fuse_grouped_attention,
    fuse_convolutions,
    keep_channels_last,
]
