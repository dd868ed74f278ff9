"""Attention, beside PyTorch, JAX and both of ONNX Runtime's operators."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Prepare, Work
from bench.cases.rows import Array, is_close, normal, softmax_of, tensor
from bench.support import jax_jit, onnx_operator


class Heads(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int
    masking: str = "unmasked"
    dtype: str = "float32"


def attention(sizes: Heads) -> Work:
    """Operands are views of [batch, length, heads, size], as in a model; a cache is contiguous."""
    batch, heads, key_heads, queries, keys, size, masking, dtype = sizes
    shapes = (batch, queries, heads, size), *[(batch, keys, key_heads, size)] * 2
    q, k, v = (x.swapaxes(1, 2) for x in normal(dtype, *shapes))
    if queries == 1:
        k, v = k.copy(), v.copy()
    causal, mask = masking == "causal", None
    if masking == "padded":
        lengths = np.linspace(keys / 4, keys, batch).reshape(-1, 1, 1, 1)
        mask = np.broadcast_to(np.arange(keys) < lengths, (batch, 1, queries, keys)).copy()

    def check(result: Array) -> bool:
        scores = q[0, -1].astype(float) @ k[0, -1].astype(float).T / np.sqrt(size)
        seen = np.tri(queries, keys, dtype=bool) if causal else True if mask is None else mask[0, 0]
        weights = softmax_of(np.where(seen, scores, -np.inf), 1)
        return is_close(result[0, -1], weights @ v[0, -1].astype(float))

    def with_torch() -> Call:
        from torch.nn.functional import scaled_dot_product_attention

        return partial(
            scaled_dot_product_attention,
            tensor(q),
            tensor(k),
            tensor(v),
            None if mask is None else tensor(mask),
            is_causal=causal,
            enable_gqa=heads != key_heads,
        )

    def with_jax() -> Call:
        import jax

        def attend(q: Any, k: Any, v: Any, mask: Any) -> Any:
            return jax.nn.dot_product_attention(q, k, v, mask=mask, is_causal=causal)

        return jax_jit(attend, *(x.swapaxes(1, 2) for x in (q, k, v)), mask)

    def with_onnx(operator: str, opset: int, domain: str, **attributes: Any) -> Call:
        """It gets the operands as they lie in memory."""
        inputs = {"q": q, "k": k, "v": v}
        if queries > 1:
            inputs = {name: x.swapaxes(1, 2).reshape(batch, keys, -1) for name, x in inputs.items()}
        if mask is not None:
            inputs["mask"] = mask
        return onnx_operator(operator, inputs, opset, domain, **attributes)

    peers: dict[str, Prepare] = {"torch": with_torch}
    if tw.get_num_threads() == 1:
        peers["jax"] = with_jax
    if dtype == "float32":
        counts = {"q_num_heads": heads, "kv_num_heads": key_heads} if queries > 1 else {}
        peers["onnxruntime"] = partial(with_onnx, "Attention", 23, "", is_causal=causal, **counts)
    if dtype == "float32" and queries > 1 and masking == "unmasked":
        fused = "MultiHeadAttention", 1, "com.microsoft"
        peers["onnxruntime fused"] = partial(with_onnx, *fused, num_heads=heads)
    return Work(partial(tw.attention, q, k, v, mask=mask, causal=causal), check, peers)


ATTENTION = Group("Attention", mean=1.0, floor=0.9)
ATTENDED = [
    Heads(8, 12, 12, 32, 32, 64),
    Heads(8, 12, 12, 256, 256, 32),
    Heads(8, 12, 12, 256, 256, 32, "padded"),
    Heads(2, 12, 12, 256, 256, 64),
    Heads(2, 12, 12, 256, 256, 64, "causal"),
    Heads(2, 12, 12, 256, 256, 64, dtype="bfloat16"),
    Heads(1, 4, 4, 2048, 2048, 64),
    Heads(1, 4, 4, 2048, 2048, 64, "causal"),
    Heads(1, 12, 12, 1, 1024, 64),
    Heads(1, 9, 3, 1, 1024, 64),
    Heads(1, 9, 3, 1, 1024, 64, dtype="bfloat16"),
]

CASES = [
    Case(
        f"attention {x.dtype} {x.batch}x{x.heads} heads of {x.size} on {x.key_heads} "
        f"{x.queries}x{x.keys} {x.masking}",
        partial(attention, x),
        ATTENTION,
        threads=BOTH,
        tracked=x.queries < 2048 and x.dtype == "float32" and x.size == 64,
    )
    for x in ATTENDED
]
