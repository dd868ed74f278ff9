"""Recognises the layers of a convolutional network among the nodes of Dynamo's graph."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from tilewise.torch._operators.functions import GELUS

ADDS = (operator.add, torch.add, "add")
ADDS_IN_PLACE = (operator.iadd, "add_")
MULTIPLIES = (operator.mul, torch.mul, "mul")

# In the terms of `ConvCall.add_epilogue`.
_ACTIVATIONS: dict[Callable[..., Any] | str, Any] = {
    **dict.fromkeys((functional.relu, torch.relu, torch.relu_, "relu", "relu_"), "relu"),
    **dict.fromkeys((torch.sigmoid, "sigmoid"), "sigmoid"),
    functional.relu6: (0.0, 6.0),
    functional.hardsigmoid: "hardsigmoid",
    functional.hardswish: "hardswish",
    functional.silu: "silu",
}


def arguments(node: fx.Node, **defaults: Any) -> dict[str, Any]:
    """By name. The defaults are in the order of the function's parameters."""
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def calls(node: fx.Node, *targets: Any) -> bool:
    """Whether it calls one of these functions, or methods by name, and has no `out`."""
    return node.op.startswith("call_") and node.target in targets and "out" not in node.kwargs


def as_convolution(node: fx.Node) -> dict[str, Any] | None:
    if not calls(node, torch.conv2d):
        return None
    given = arguments(
        node, input=None, weight=None, bias=None, stride=1, padding=0, dilation=1, groups=1
    )
    return None if isinstance(given["padding"], str) else given


def as_batch_norm(node: fx.Node) -> dict[str, Any] | None:
    """Outside training."""
    if not calls(node, functional.batch_norm):
        return None
    tensors = dict.fromkeys(("input", "running_mean", "running_var", "weight", "bias"))
    given = arguments(node, **tensors, training=False, momentum=0.1, eps=1e-5)
    return given if given["training"] is False else None


def as_activation(node: fx.Node) -> Any:
    if calls(node, functional.hardtanh):
        given = arguments(node, input=None, min_val=-1.0, max_val=1.0)
        limits = given["min_val"], given["max_val"]
        # A limit that is a node is a number that may change from call to call.
        return limits if all(isinstance(x, fx.Node) or abs(x) <= 2**24 for x in limits) else None
    if calls(node, functional.gelu):
        return GELUS.get(str(node.kwargs.get("approximate", "none")))
    return _ACTIVATIONS[node.target] if calls(node, *_ACTIVATIONS) else None


def example(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def is_all_float32(node: fx.Node) -> bool:
    """Whether its result and its tensors hold float32, and none is empty."""
    tensors = [x for x in map(example, (node, *node.all_input_nodes)) if isinstance(x, Tensor)]
    return isinstance(example(node), Tensor) and all(
        x.dtype is torch.float32 and 0 not in map(_as_traced, x.shape) for x in tensors
    )


def eager_layout(node: fx.Node) -> torch.memory_format | None:
    """The format whose very strides eager mode gives this batch of maps, if there is one."""
    if "eager" not in node.meta:
        return None
    sizes, strides = node.meta["eager"]
    _, channels, height, width = sizes
    # An axis of size 1 hides the layout, which would show at other sizes.
    if any(
        size == 1 and not _is_fixed(it) for size, it in zip(sizes, example(node).shape, strict=True)
    ):
        return None
    image = channels * height * width
    if strides == (image, height * width, width, 1):
        return torch.contiguous_format
    return torch.channels_last if strides == (image, 1, width * channels, channels) else None


def _as_traced(size: Any) -> int:
    """Or 0 if it is unknown. Comparing a symbolic size would tie the graph to its value."""
    return int(size.node.hint or 0) if isinstance(size, torch.SymInt) else int(size)


def _is_fixed(size: Any) -> bool:
    return not isinstance(size, torch.SymInt) or bool(size.node.expr.is_number)
