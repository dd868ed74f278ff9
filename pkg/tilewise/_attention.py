"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from tilewise._native.rows import AttentionCall
from tilewise._operands import labels
from tilewise._operands.arrays import Array, are_bare, as_real_array
from tilewise._operands.tensors import breaks_graph
from tilewise._plans import describe_with, run_for
from tilewise._rows import checked_number
from tilewise._tiling.attention import AttentionPlan, plan_attention


@breaks_graph
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.mT + mask) @ v`, as PyTorch's `scaled_dot_product_attention`.

    `q` is `[..., heads, L, D]`, `k` is `[..., key heads, S, D]` and `v` is `[..., key heads, S,
    Dv]`, all of one dtype. The key heads divide the heads, and the batch dimensions broadcast.
    `mask` broadcasts to `[..., heads, L, S]`: True lets a query see a key, and a float is added to
    the score. With `causal`, query i also sees no key after key i. `scale` defaults to
    `1 / sqrt(D)`. A query that sees no key gets zeros.

    A query's result depends only on itself and on the keys that it sees, so neither padding nor a
    cache of keys changes a bit.
    """
    given = q, k, v, mask
    q, k, v = as_real_array("q", q), as_real_array("k", k), as_real_array("v", v)
    mask = None if mask is None else as_real_array("mask", mask)
    if not isinstance(causal, bool | np.bool_):
        raise TypeError(f"causal must be True or False, got {type(causal).__name__}")
    scale = None if scale is None else checked_number("scale", scale)
    if not are_bare(given) and min(q.ndim, k.ndim, v.ndim) >= 2:
        k, v, mask = _follow_labels(given, k, v, mask)
    return run_for(given[0], plan_attention, AttentionCall(q, k, v, mask, causal, scale), out)


def _follow_labels(
    given: tuple[Any, ...], k: Array, v: Array, mask: Array | None
) -> tuple[Array, Array, Array | None]:
    """Keys keep the order that they have in `k`, and every other axis the order that `q` gives."""
    of_q, of_k, of_v, of_mask = map(labels.axes_of, given)

    def batch(ndim: int) -> dict[int, int]:
        return {axis: axis for axis in range(-min(ndim, len(of_q)), -2)}

    k = labels.follow(k, of_k, of_q, {-1: -1} | batch(k.ndim), "q and k")
    v = labels.follow(v, of_v, of_q, batch(v.ndim), "q and v")
    v = labels.follow(v, of_v, of_k, {-2: -2}, "k and v")
    if mask is not None and mask.ndim:
        mask = labels.follow(mask, of_mask, of_k, {-1: -2}, "k and mask")
        if mask.ndim > 1:
            mask = labels.follow(mask, of_mask, of_q, {-2: -2} | batch(mask.ndim), "q and mask")
    return k, v, mask


def _describe(call: AttentionCall, plan: AttentionPlan) -> str:
    sizes = call.sizes
    return (
        f"{sizes.heads:,} heads of {sizes.keys:,} keys, each with {sizes.queries:,} queries, "
        f"in float{8 * sizes.real_bytes}\n"
        f"  threads: {plan.cores}, taking {plan.shares} shares\n"
        f"  tiles: up to {plan.tile:,} queries\n"
        f"  keys and values: {'packed for each head' if plan.packs else 'read as they are used'}"
    )


describe_with(_describe, AttentionCall, attention)
