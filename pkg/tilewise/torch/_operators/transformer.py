"""Overrides of the fused operators that `nn.MultiheadAttention` and `nn.TransformerEncoder` use in
inference. PyTorch's would bypass our kernels, so these spell the layers out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tilewise.torch._operators.results import FLOATS
from tilewise.torch._switch.registry import Unsupported, overrides_with_nested

_BY_QUERY_AND_KEY, _BY_SEQUENCE_AND_KEY = 0, 1  # PyTorch's `mask_type` of a matrix


class _Batch(NamedTuple):
    """Sequences of one length, or those of a nested tensor, joined as one."""

    tokens: Tensor  # [sequence, token, feature]
    lengths: list[int] | None  # if nested

    def like(self, tokens: Tensor) -> Tensor:
        if self.lengths is None:
            return tokens
        return torch._nested_tensor_from_tensor_list(tokens[0].split(self.lengths))  # type: ignore[no-untyped-call]


def _as_batch(x: Tensor, width: int, heads: int, parameters: Sequence[Tensor]) -> _Batch:
    if x.dim() != 3 or not x.numel() or heads < 1 or width % heads:
        raise Unsupported
    if x.dtype not in FLOATS or any(each.dtype is not x.dtype for each in parameters):
        raise Unsupported
    shapes = [(3 * width, width), (3 * width,), (width, width), (width,)]
    if [each.shape for each in parameters[:4]] != shapes:
        raise Unsupported
    sequences = x.unbind() if x.is_nested else [x]
    if any(each.shape[-1] != width for each in sequences):
        raise Unsupported
    if x.is_nested:
        return _Batch(torch.cat(sequences)[None], [len(each) for each in sequences])
    return _Batch(x, None)


def _seen(batch: _Batch, heads: int, mask: Tensor | None, mask_type: int | None) -> Tensor | None:
    """As in PyTorch's fused operators, anything but 0 hides a key."""
    if mask is None:
        return None
    count, length, _ = batch.tokens.shape
    if batch.lengths is not None or mask_type not in (0, 1, 2):
        raise Unsupported
    if mask_type == _BY_SEQUENCE_AND_KEY and mask.shape == (count, length):
        return (mask == 0)[:, None, None]
    by_query = mask_type == _BY_QUERY_AND_KEY and mask.shape == (length, length)
    if by_query or mask.shape == (count, heads, length, length):
        return mask == 0
    raise Unsupported


def _by_head(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(2, (heads, -1)).transpose(1, 2)  # type: ignore[no-any-return, no-untyped-call]


def _attend(
    projections: Sequence[Tensor], heads: int, lengths: list[int] | None, seen: Tensor | None
) -> Tensor:
    q, k, v = (_by_head(x, heads) for x in projections)
    if lengths is None:
        mixed = functional.scaled_dot_product_attention(q, k, v, seen)
    else:
        sequences = zip(*(x.split_with_sizes(lengths, 2) for x in (q, k, v)), strict=True)
        mixed = torch.cat([functional.scaled_dot_product_attention(*x) for x in sequences], 2)
    return mixed.transpose(1, 2).flatten(2)


@overrides_with_nested("aten::_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The layer calls it for self-attention only."""
    if key is not query or value is not query or (need_weights and query.is_nested):
        raise Unsupported
    batch = _as_batch(query, width, heads, (in_weight, in_bias, out_weight, out_bias))
    seen = _seen(batch, heads, mask, mask_type)
    projections = functional.linear(batch.tokens, in_weight, in_bias).chunk(3, 2)
    mixed = _attend(projections, heads, batch.lengths, seen)
    result = batch.like(functional.linear(mixed, out_weight, out_bias))
    if not need_weights:
        return result, None
    q, k = (_by_head(x, heads) for x in projections[:2])
    scores = (q * (1 / math.sqrt(width // heads))) @ k.mT
    weights = (scores if seen is None else scores.where(seen, -math.inf)).softmax(3)
    return result, weights.mean(1) if average_weights else weights


@overrides_with_nested("aten::_transformer_encoder_layer_fwd")
def encoder_layer(
    source: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    first_factors: Tensor,
    first_terms: Tensor,
    second_factors: Tensor,
    second_terms: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    if torch.is_autocast_enabled("cpu"):  # it would cast some of the parts, and not others
        raise Unsupported
    batch = _as_batch(source, width, heads, (in_weight, in_bias, out_weight, out_bias))
    seen = _seen(batch, heads, mask, mask_type)

    def attend(x: Tensor) -> Tensor:
        projections = functional.linear(x, in_weight, in_bias).chunk(3, 2)
        mixed = _attend(projections, heads, batch.lengths, seen)
        return functional.linear(mixed, out_weight, out_bias)

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, up_weight, up_bias)
        return functional.linear(
            functional.gelu(x) if use_gelu else x.relu_(), down_weight, down_bias
        )

    x = batch.tokens
    blocks = (attend, first_factors, first_terms), (feed_forward, second_factors, second_terms)
    for block, factors, terms in blocks:
        if norm_first:
            x = block(functional.layer_norm(x, [width], factors, terms, eps)).add_(x)
        else:
            x = functional.layer_norm(block(x).add_(x), [width], factors, terms, eps)
    return batch.like(x)
