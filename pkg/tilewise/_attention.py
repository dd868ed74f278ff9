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
    """Compute scaled dot-product attention, `softmax(scale * q @ k.mT + mask) @ v`.

    The shapes and their meaning are those of PyTorch's `scaled_dot_product_attention` with
    `enable_gqa=True`. A query's result depends only on that query and on the keys that it sees,
    so neither padding nor a cache of keys changes a bit.

    Parameters
    ----------
    q : array_like, shape (..., heads, L, D)
        The queries. `q`, `k` and `v` have one dtype, and their batch dimensions broadcast.
    k : array_like, shape (..., key_heads, S, D)
        The keys. `key_heads` must divide `heads`.
    v : array_like, shape (..., key_heads, S, Dv)
        The values.
    mask : array_like, optional
        It broadcasts to (..., heads, L, S). In a boolean mask, True lets a query see a key. A mask
        of floats is added to the scores.
    causal : bool, default False
        If true, query i sees no key after key i, whatever `mask` says. Both are counted from 0, so
        leave this off when one new query attends to a cache of earlier keys.
    scale : float, optional
        The factor of the scores. The default is `1 / sqrt(D)`.
    out : ndarray or Tensor, optional
        Where to write the result. It must have exactly the result's shape and dtype.

    Returns
    -------
    ndarray, shape (..., heads, L, Dv)
        The weighted means of the values, in the dtype of `q`. A query that sees no key gets zeros.

    Raises
    ------
    TypeError
        If `q`, `k` and `v` differ in dtype, or are not real.
    ValueError
        If the shapes do not match, or `scale` is not finite.

    Examples
    --------
    With equal scores, each query takes the mean of the values that it sees.

    >>> q = k = np.zeros((3, 8))
    >>> v = np.array([[2.0], [4.0], [12.0]])
    >>> tw.attention(q, k, v, causal=True)
    array([[2.],
           [3.],
           [6.]])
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
