"""What a graph from Dynamo allows, and the copy of it that is fused and recorded."""

import copy
from typing import Any

import torch
from torch import Tensor, fx
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast

from tilewise.torch._compile.fusions import PASSES
from tilewise.torch._compile.layers import example
from tilewise.torch._compile.recording import leaves
from tilewise.torch._quantized.operators import dequantize

# The functions of these modules have no effect but through the operators that they call.
_PURE_MODULES = (
    *("_operator", "builtins", "math", "torch", "torch._tensor", "torch.functional"),
    *("torch._C._fft", "torch._C._linalg", "torch._C._nn", "torch._C._special"),
    *("torch.nn.functional", "torch.nn.modules.utils"),
)
_HARMLESS = (torch._C._set_grad_enabled, torch._C._log_api_usage_once, _exit_autocast)
_OF_A_WEIGHT = dequantize, torch.ops.aten.numpy_T, getattr, "to"
_IMPURE_METHODS = "backward", "data_ptr", "requires_grad_", "storage_offset", "untyped_storage"


def _is_pure(node: fx.Node) -> bool:
    target: Any = node.target
    if node.op == "call_method":
        return target not in _IMPURE_METHODS
    if node.op != "call_function":
        return node.op != "call_module"
    if target is _enter_autocast:
        return len(node.args) > 2 and node.args[2] is False  # as around a rotary embedding
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return True
    module, name = getattr(target, "__module__", None), getattr(target, "__name__", "")
    is_setting = name.startswith(("set_", "setattr"))
    return target in _HARMLESS or (module in _PURE_MODULES and not is_setting)


def _is_plain(node: fx.Node) -> bool:
    """Whether its tensors are dense, on the CPU, of sizes that the inputs' fix, and need no
    gradient."""
    return not node.meta.get("unbacked_bindings") and all(
        type(x) is torch._subclasses.FakeTensor
        and x.device.type == "cpu"
        and x.layout is torch.strided
        and not (x.is_nested or x.is_neg())
        and (node.op == "placeholder" or x.grad_fn is None)
        for x in leaves(node.meta.get("example_value"), Tensor)
    )


def _take_numbers(graph: fx.Graph) -> list[int]:
    """Dynamo passes a Python float that changes as a tensor, and the graph calls `item` on it. Has
    the graph take such inputs as numbers, and gives their indices."""
    indices = []
    for index, node in enumerate(graph.find_nodes(op="placeholder")):
        is_read = all(x.op == "call_method" and x.target == "item" for x in node.users)
        if is_read and getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False):
            for user in [*node.users]:
                node.meta["example_value"], node.type = user.meta.get("example_value"), None
                user.replace_all_uses_with(node)
                graph.erase_node(user)
            indices.append(index)
    return indices


def prepared(module: fx.GraphModule) -> tuple[fx.GraphModule, list[int]] | None:
    """A copy to fuse and the inputs that it takes as numbers, or None if it must run as it is."""
    graph = copy.deepcopy(module.graph)
    numbers = _take_numbers(graph)
    if torch.is_autocast_enabled("cpu") or not all(
        _is_pure(node) and _is_plain(node) for node in graph.nodes
    ):
        return None
    # Asking for the dtype of a quantised layer's weight would otherwise rebuild all of it.
    graph.eliminate_dead_code(lambda x: x.op == "placeholder" or x.target not in _OF_A_WEIGHT)
    return fx.GraphModule(module, graph), numbers


def run_and_fuse(module: fx.GraphModule, args: Any) -> tuple[Any, fx.GraphModule]:
    """The outputs, and a fused copy. The passes go by this run's strides, since the tracer's can be
    wrong, as after `prelu` or `roll` with channels last."""
    graph, watched = copy.deepcopy(module.graph), copy.deepcopy(module.graph)
    nodes = [*graph.nodes]

    def note_layout(index: int, x: Tensor) -> None:
        if x.ndim == 4:  # a later node may add an axis in place
            nodes[index].meta["eager"] = x.shape, x.stride()

    for index, node in enumerate([*watched.nodes]):
        if isinstance(example(node), Tensor) and example(node).ndim == 4:
            with watched.inserting_after(node):
                watched.call_function(note_layout, (index, node))
    outputs = fx.GraphModule(module, watched).forward(*args)
    for fuse in PASSES:
        fuse(graph)
    return outputs, fx.GraphModule(module, graph)
