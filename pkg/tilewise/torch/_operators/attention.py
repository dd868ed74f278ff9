"""Overrides of scaled dot-product attention."""

import torch
from torch import Tensor

from tilewise._attention import attention_into
from tilewise._native import switch
from tilewise._native.dlpack import view_tensor as view
from tilewise._native.rows import HEAD_SIZE_LIMIT, KEY_LIMIT
from tilewise._operands.arrays import Array
from tilewise.torch._operators.results import FLOATS, broadcasts, empty, working_dtype
from tilewise.torch._switch.registry import SHORTCUTS, Unsupported, overrides, overrides_composite

_FLASH = torch._C._SDPBackend.FLASH_ATTENTION.value
SHORTCUTS["aten::scaled_dot_product_attention"] = (switch.attention,)


def _operands(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, grouped: bool
) -> tuple[Array, Array, Array, Array | None]:
    dtype = q.dtype
    if dropout or dtype not in FLOATS or k.dtype is not dtype or v.dtype is not dtype:
        raise Unsupported
    queries, keys, values = view(q), view(k), view(v)
    if not (queries.size and keys.size and values.size):
        raise Unsupported
    if not queries.ndim == keys.ndim == values.ndim >= 2 + grouped:
        raise Unsupported
    if keys.shape[-1] != queries.shape[-1] or keys.shape[-2] != values.shape[-2]:
        raise Unsupported
    if keys.shape[-2] > KEY_LIMIT or max(keys.shape[-1], values.shape[-1]) > HEAD_SIZE_LIMIT:
        raise Unsupported
    stack = queries.shape[:-2]
    for own in (keys.shape[:-2], values.shape[:-2]):
        if grouped and not stack[-1] % own[-1]:
            own = own[:-1] + stack[-1:]
        if own != stack and not broadcasts(own, stack):
            raise Unsupported
    if mask is None:
        return queries, keys, values, None
    if mask.dtype not in (torch.bool, torch.float32, dtype) or mask.ndim < 2:
        raise Unsupported
    if not broadcasts(mask.shape, (*queries.shape[:-1], keys.shape[-2])):
        raise Unsupported
    return queries, keys, values, view(mask)


@overrides_composite("aten::scaled_dot_product_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Also for the shapes that PyTorch would give to products and softmax, where padding shows."""
    operands = _operands(q, k, v, mask, dropout, enable_gqa)
    choice = torch._fused_sdp_choice(q, k, v, mask, 0.0, causal, enable_gqa=enable_gqa)
    if choice == _FLASH:
        result = torch.empty_like(q)
    elif causal and mask is not None:
        raise Unsupported
    else:
        result = empty((*q.shape[:-1], v.shape[-1]), q.dtype)
    attention_into(*operands, causal, scale, view(result))
    return result


@overrides("aten::_scaled_dot_product_flash_attention_for_cpu")
def attention_with_log_sums(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """PyTorch's own backward pass reads the sums."""
    operands = _operands(q, k, v, attn_mask, dropout, True)
    if q.ndim != 4 or v.shape[-1] != q.shape[-1]:
        raise Unsupported
    if attn_mask is not None and (attn_mask.dtype is torch.bool or attn_mask.ndim == 3):
        raise Unsupported
    batch, heads, length, _ = q.shape
    result = torch.empty_like(q)
    log_sums = empty((batch, length, heads), working_dtype(q.dtype)).transpose(1, 2)
    attention_into(*operands, causal, scale, view(result), view(log_sums))
    return result, log_sums
