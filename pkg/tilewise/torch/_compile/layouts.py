"""Keeps the channels last between convolutions, which is quicker, wherever that cannot show.

A map may change its layout if every node that reads it gives the same bits in any layout, and the
same holds for the maps that take their layout from it. So outputs, views and all other operators
meet the strides that they would in eager mode.
"""

import operator

import torch
from torch import fx
from torch.nn import functional

from tilewise.torch._compile.convolutions import fused_convolution
from tilewise.torch._compile.layers import (
    ADDS,
    ADDS_IN_PLACE,
    MULTIPLIES,
    arguments,
    as_activation,
    as_batch_norm,
    calls,
    eager_layout,
    example,
    is_all_float32,
)

_ARITHMETIC = (*ADDS, *ADDS_IN_PLACE, *MULTIPLIES, operator.imul)
_PADS = functional.pad, torch._C._nn.pad  # Dynamo may look inside the first
_EXACT = functional.leaky_relu, torch.cat, *_PADS
# Their results are new and smaller, so it pays to copy one back to eager mode's layout.
_POOLS = functional.max_pool2d, functional.avg_pool2d, functional.adaptive_avg_pool2d
_MEANS = torch.mean, "mean"


def keep_channels_last(graph: fx.Graph) -> None:
    free: set[fx.Node] = set()  # the nodes whose results may have any layout
    for node in reversed(graph.nodes):
        if all(_takes_any_layout(user, free) for user in node.users):
            free.add(node)
    changed: set[fx.Node] = set()
    for node in [*graph.nodes]:
        if calls(node, fused_convolution):
            if node in free and not node.kwargs["channels_last"]:
                node.update_kwarg("channels_last", True)
                changed.add(node)
        elif changed.intersection(node.all_input_nodes) and eager_layout(node):
            if node in free:
                changed.add(node)
            else:
                _restore_layout(node)


def _takes_any_layout(node: fx.Node, free: set[fx.Node]) -> bool:
    if calls(node, fused_convolution, "size"):
        return True
    if not is_all_float32(node):
        return False
    is_contiguous = eager_layout(node) is torch.contiguous_format
    if calls(node, *_MEANS):  # over given axes
        has_axes = arguments(node, input=None, dim=None)["dim"] is not None
        return has_axes and (is_contiguous or example(node).ndim < 4)
    if calls(node, *_POOLS):
        return is_contiguous
    return is_contiguous and node in free and _ignores_layout(node)


def _ignores_layout(node: fx.Node) -> bool:
    if calls(node, *_ARITHMETIC):
        return len(node.args) == 2 and not node.kwargs
    if calls(node, functional.dropout):
        return arguments(node, input=None, p=0.5, training=True)["training"] is False
    return bool(calls(node, *_EXACT) or as_batch_norm(node) or as_activation(node))


def _restore_layout(node: fx.Node) -> None:
    """`contiguous` would leave the strides of a single pixel as they are."""
    with node.graph.inserting_after(node):
        copy = node.graph.call_method("clone", (node,), {"memory_format": torch.contiguous_format})
    node.replace_all_uses_with(copy, lambda user: user is not copy, propagate_meta=True)
