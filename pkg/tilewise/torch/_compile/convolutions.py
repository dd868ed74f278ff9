"""Fuses a convolution with the batch norm, the residual and the activation that follow it, and
with the gate of squeeze-and-excitation before it."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewise._native.conv import ConvCall
from tilewise._tiling.conv import plan_conv
from tilewise.torch._compile.layers import (
    ADDS,
    ADDS_IN_PLACE,
    MULTIPLIES,
    as_activation,
    as_batch_norm,
    as_convolution,
    calls,
    eager_layout,
    example,
    is_all_float32,
)
from tilewise.torch._operators.results import computed_in_layout
from tilewise.torch._switch.packing import packed_for

_NORM = "weight", "bias", "running_mean", "running_var", "eps"


def fused_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    channels_last: bool,
    gate: Tensor | None = None,
    norm: tuple[Any, ...] | None = None,
    residual: Tensor | None = None,
    activation: Any = None,
) -> Tensor:
    if gate is not None and not (
        gate.stride(1) == 1 and input.is_contiguous(memory_format=torch.channels_last)
    ):
        input, gate = input * gate, None
    kernel = packed_for((groups, False), weight)
    call = ConvCall(input, kernel, bias, stride, padding, dilation, groups)
    if gate is not None:
        call.add_gate(gate.flatten(1))
    if residual is not None:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        residual = residual.contiguous(memory_format=layout)
    if norm or residual is not None or activation:
        call.add_epilogue(norm, residual, activation)
    return computed_in_layout(plan_conv, call, channels_last)


def fuse_convolutions(graph: fx.Graph) -> None:
    """Each fused node gives the strides of the last one that it replaces."""
    for node in [*graph.nodes]:
        given = as_convolution(node)
        if given is None or not (is_all_float32(node) and eager_layout(node)):
            continue
        chain = [node]
        if gated := _gate(node, given):
            chain.insert(0, given["input"])
            given["input"], given["gate"] = gated
        for name, read in (("norm", _norm), ("residual", _residual), ("activation", _activation)):
            follower = _follower(chain[-1])
            step = read(follower, chain[-1]) if follower else None
            if follower and step is not None:
                given[name] = step
                chain.append(follower)
        given["channels_last"] = eager_layout(chain[-1]) is torch.channels_last
        with graph.inserting_after(chain[-1]):
            fused = graph.call_function(fused_convolution, kwargs=given)
        chain[-1].replace_all_uses_with(fused, propagate_meta=True)
        for each in reversed(chain):
            graph.erase_node(each)


def _follower(node: fx.Node) -> fx.Node | None:
    """Its only user, if that comes next, so that nothing can write to an operand in between."""
    after = node.next
    while after.op in ("placeholder", "get_attr") or calls(after, torch._C._log_api_usage_once):
        after = after.next
    if [*node.users] != [after] or not is_all_float32(after):
        return None
    return after if eager_layout(after) else None


def _gate(node: fx.Node, given: dict[str, Any]) -> tuple[fx.Node, fx.Node] | None:
    """The map and the factors, if a pointwise convolution's input is a map times a factor for each
    channel of each image."""
    product, (outputs, inputs) = given["input"], example(given["weight"]).shape[:2]
    if not calls(product, *MULTIPLIES) or product.kwargs or len(product.all_input_nodes) != 2:
        return None
    if _follower(product) is not node or not is_all_float32(product) or given["groups"] != 1:
        return None
    if product is given["weight"] or not _has_shape(given["weight"], (outputs, inputs, 1, 1)):
        return None
    if not (statically_known_true(outputs > 1) and statically_known_true(inputs > 1)):
        return None
    shape = example(product).shape
    for x, gate in permutations(product.all_input_nodes):
        if _has_shape(x, shape) and _has_shape(gate, (*shape[:2], 1, 1)):
            return x, gate
    return None


def _norm(node: fx.Node, x: fx.Node) -> tuple[Any, ...] | None:
    given = as_batch_norm(node)
    return tuple(given[name] for name in _NORM) if given and given["input"] is x else None


def _residual(node: fx.Node, x: fx.Node) -> fx.Node | None:
    if not calls(node, *ADDS, *ADDS_IN_PLACE) or node.kwargs or len(node.args) != 2:
        return None
    other = node.args[1] if node.args[0] is x else node.args[0]
    if other is x or not isinstance(other, fx.Node):
        return None
    # The sum will not be written to its first operand, so nothing else may see that.
    is_private = calls(other, fused_convolution) and len(other.users) == 1
    if calls(node, *ADDS_IN_PLACE) and node.args[0] is other and not is_private:
        return None
    return other if _has_shape(other, example(x).shape) else None


def _activation(node: fx.Node, _x: fx.Node) -> Any:
    return as_activation(node)


def _has_shape(node: fx.Node, shape: Sequence[Any]) -> bool:
    """Whatever the sizes of the graph's inputs."""
    x = example(node)
    return isinstance(x, Tensor) and statically_known_true(sym_eq(tuple(x.shape), tuple(shape)))
