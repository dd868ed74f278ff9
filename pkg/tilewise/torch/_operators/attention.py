"""Overrides of scaled dot-product attention."""

import torch
from torch import Tensor

from tilewise._native.rows import AttentionCall
from tilewise._tiling.attention import plan_attention
from tilewise.torch._operators.results import FLOATS, accepted, computed, empty, working_dtype
from tilewise.torch._switch.registry import Unsupported, overrides, overrides_composite

_FLASH = torch._C._SDPBackend.FLASH_ATTENTION.value


def _check_operands(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float) -> None:
    """Declines what the native call would take, but PyTorch refuses or treats in its own way."""
    dtype = q.dtype
    if dropout or dtype not in FLOATS or k.dtype is not dtype or v.dtype is not dtype:
        raise Unsupported
    if not (q.numel() and k.numel() and v.numel()):
        raise Unsupported
    if mask is not None and (mask.dtype not in (torch.bool, torch.float32, dtype) or mask.ndim < 2):
        raise Unsupported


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
    _check_operands(q, k, v, mask, dropout)
    if causal and mask is not None:  # PyTorch raises, or else calls the override below
        raise Unsupported
    call = accepted(AttentionCall, q, k, v, mask, causal, scale)
    if enable_gqa:
        if min(q.ndim, k.ndim, v.ndim) < 3 or q.shape[-3] != call.shape[-3]:
            raise Unsupported
    elif call.groups_heads:
        raise Unsupported
    # PyTorch's flash kernel lays its result out like q.
    if not q.is_contiguous() and q.ndim == 4:
        choice = torch._fused_sdp_choice(q, k, v, mask, 0.0, causal, enable_gqa=enable_gqa)
        if choice == _FLASH:
            return computed(plan_attention, call, torch.empty_like(q))
    # Its other way adds the mask to `q @ k.mT` in place, so a batch that only v has will not do.
    if mask is not None and call.shape[:-2] not in (q.shape[:-2], k.shape[:-2]):
        raise Unsupported
    return computed(plan_attention, call)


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
    _check_operands(q, k, v, attn_mask, dropout)
    if not q.ndim == k.ndim == v.ndim == 4:
        raise Unsupported
    if attn_mask is not None and (attn_mask.dtype is torch.bool or attn_mask.ndim == 3):
        raise Unsupported
    batch, heads, length, _ = q.shape
    log_sums = empty((batch, length, heads), working_dtype(q.dtype)).transpose(1, 2)
    call = accepted(AttentionCall, q, k, v, attn_mask, causal, scale, log_sums[..., None])
    return computed(plan_attention, call, torch.empty_like(q)), log_sums
