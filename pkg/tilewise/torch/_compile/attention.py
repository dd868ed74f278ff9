"""Has attention read grouped keys and values in place.

With a mask, transformers first copies them for each head of the queries. In generation that is the
whole cache, several times over, for every token.
"""

import operator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional

from tilewise.torch._operators.attention import attention
from tilewise.torch._switch.registry import Unsupported

_KEYWORDS = {"attn_mask": "mask", "dropout_p": "dropout", "is_causal": "causal", "scale": "scale"}
_WRITING_NOTHING = operator.getitem, "expand", "reshape"


def attention_in_groups(
    q: Tensor, k: Tensor, k_shape: Any, v: Tensor, v_shape: Any, **options: Any
) -> Tensor:
    """Attention to `k.reshape(*k_shape)` and `v.reshape(*v_shape)`."""
    if _repeats_heads(k, k_shape, q) and _repeats_heads(v, v_shape, q) and k.size(1) == v.size(1):
        with suppress(Unsupported):
            renamed = {_KEYWORDS[name]: value for name, value in options.items()}
            return attention(q, k[:, :, 0], v[:, :, 0], **renamed, enable_gqa=True)
    k, v = k.reshape(*k_shape), v.reshape(*v_shape)
    return functional.scaled_dot_product_attention(q, k, v, **options)


def _repeats_heads(x: Tensor, shape: Any, q: Tensor) -> bool:
    if x.ndim != 5 or q.ndim != 4 or x.stride(2) or x.stride(4) != 1 or not x.numel():
        return False
    batch, heads, repeats, length, width = x.shape
    return bool(tuple(shape) == (batch, heads * repeats, length, width) and shape[1] == q.size(1))


def fuse_grouped_attention(graph: fx.Graph) -> None:
    for node in graph.find_nodes(
        op="call_function", target=functional.scaled_dot_product_attention
    ):
        if len(node.args) != 3 or not node.kwargs.keys() <= _KEYWORDS.keys():
            continue
        q, k, v = node.args
        if len({q, k, v}) == 3 and _is_reshaped_for(k, node) and _is_reshaped_for(v, node):
            node.target = attention_in_groups
            node.args = q, k.args[0], k.args[1:], v.args[0], v.args[1:]
            graph.erase_node(k)
            graph.erase_node(v)


def _is_reshaped_for(node: fx.Node, user: fx.Node) -> bool:
    """Whether it is a reshape for that user alone, with no write to any tensor between the two."""
    if node.target != "reshape" or node.kwargs or len(node.users) != 1:
        return False
    if node in user.kwargs.values():
        return False
    while node is not user:
        is_size = isinstance(node.meta.get("example_value"), torch.SymInt | torch.Size)
        if not (is_size or node.target in _WRITING_NOTHING):
            return False
        node = node.next
    return True
