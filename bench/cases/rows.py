"""Sums, softmax, norms and attention, beside PyTorch's."""

from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Work

Array = NDArray[Any]

DTYPES: dict[str, Any] = {"float32": np.float32, "bfloat16": ml_dtypes.bfloat16}


def normal(dtype: str, *shapes: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32).astype(DTYPES[dtype]) for shape in shapes]


def tensor(x: Array) -> Any:
    import torch

    if x.itemsize == 2:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def is_close(result: Array, exact: Array) -> bool:
    tolerance = 1e-2 if result.itemsize == 2 else 1e-5
    return bool(abs(result.astype(float) - exact).max() <= tolerance * abs(exact).max())


def softmax_of(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    result: Array = powers / powers.sum(axis, keepdims=True)
    return result


def along_axis(name: str, shape: tuple[int, int], axis: int, dtype: str) -> Work:
    (x,) = normal(dtype, shape)

    def check(result: Array) -> bool:
        if name == "sum":
            return is_close(result, x.astype(float).sum(axis))
        exact = softmax_of(x.astype(float), axis)
        return is_close(result, exact if name == "softmax" else np.log(exact))

    return Work(
        ours=partial(getattr(tw, name), x, axis),
        check=check,
        peers={"torch": lambda: partial(getattr(tensor(x), name), axis)},
    )


def norm(name: str, shape: tuple[int, int], dtype: str) -> Work:
    x, weight, bias = normal(dtype, shape, shape[1:], shape[1:])
    is_centred = name == "layer_norm"
    parameters = [weight, bias] if is_centred else [weight]

    def check(result: Array) -> bool:
        rows = x.astype(float)
        rows -= is_centred * rows.mean(1, keepdims=True)
        rows /= np.sqrt((rows * rows).mean(1, keepdims=True) + 1e-5)
        return is_close(result, rows * weight.astype(float) + is_centred * bias.astype(float))

    def with_torch() -> Call:
        from torch.nn import functional

        theirs = getattr(functional, name)
        return partial(theirs, tensor(x), shape[1:], *map(tensor, parameters), eps=1e-5)

    ours = partial(getattr(tw, name), x, *parameters, eps=1e-5)
    return Work(ours=ours, check=check, peers={"torch": with_torch})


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

    ours = partial(tw.attention, q, k, v, mask=mask, causal=causal)
    return Work(ours=ours, check=check, peers={"torch": with_torch})


ROWS = Group("Sums, softmax and norms", mean=1.0, floor=0.9)
COLUMNS = Group("Sums and softmax down columns", mean=1.0)
ONE_ROW = Group("Sums, softmax and norms of one row")
SHORT = Group("Sums and softmax along very short axes")
ATTENTION = Group("Attention", mean=1.0, floor=0.9)

SHAPES = [
    (ROWS, (256, 384), "float32"),
    (ROWS, (2048, 768), "float32"),
    (ROWS, (8192, 32), "float32"),
    (ROWS, (4, 50000), "float32"),
    (ROWS, (256, 768), "bfloat16"),
    (ONE_ROW, (1, 576), "float32"),
]
SHORT_AXES = [((20000, 1), 1), ((1, 20000), 0), ((20000, 3), 1), ((20000, 16), 1)]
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
    *(
        Case(
            f"{name} {dtype} {shape[0]}x{shape[1]}{' axis 0' * (axis == 0)}",
            partial(along_axis, name, shape, axis, dtype),
            group if axis else COLUMNS,
            threads=BOTH,
            tracked=shape == (256, 384),
        )
        for name, axis in [
            ("sum", 1),
            ("softmax", 1),
            ("log_softmax", 1),
            ("sum", 0),
            ("softmax", 0),
        ]
        for group, shape, dtype in SHAPES
        if shape[axis] > 1
    ),
    *(
        Case(
            f"{name} float32 {shape[0]}x{shape[1]}{' axis 0' * (axis == 0)}",
            partial(along_axis, name, shape, axis, "float32"),
            SHORT,
        )
        for name in ("sum", "softmax", "log_softmax")
        for shape, axis in SHORT_AXES
    ),
    *(
        Case(
            f"{name} {dtype} {shape[0]}x{shape[1]}",
            partial(norm, name, shape, dtype),
            group,
            threads=BOTH,
            tracked=shape == (256, 384),
        )
        for name in ("layer_norm", "rms_norm")
        for group, shape, dtype in SHAPES
    ),
    *(
        Case(
            f"attention {x.dtype} {x.batch}x{x.heads} heads of {x.size} on {x.key_heads} "
            f"{x.queries}x{x.keys} {x.masking}",
            partial(attention, x),
            ATTENTION,
            threads=BOTH,
            tracked=x.queries < 2048 and x.dtype == "float32" and x.size == 64,
        )
        for x in ATTENDED
    ),
]
