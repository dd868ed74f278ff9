"""Sums, softmax and norms, beside PyTorch's."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Work

Array = NDArray[Any]

DTYPES: dict[str, Any] = {"float32": np.float32, "bfloat16": ml_dtypes.bfloat16}


def normal(dtype: str, *shapes: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(0)
    arrays = (rng.standard_normal(shape, np.float32).astype(DTYPES[dtype]) for shape in shapes)
    return [placed_as_usual(x) for x in arrays]


def placed_as_usual(x: Array) -> Array:
    """16 bytes into a cache line, like a large array. The luck of the heap would change a sum's
    time by a third."""
    room = np.empty(x.nbytes + 64, np.uint8)
    placed: Array = np.ndarray(x.shape, x.dtype, room, (16 - room.ctypes.data) % 64)
    placed[...] = x
    return placed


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


ROWS = Group("Sums, softmax and norms", mean=1.0, floor=0.9)
COLUMNS = Group("Sums and softmax down columns", mean=1.0)
ONE_ROW = Group("Sums, softmax and norms of one row")
SHORT = Group("Sums and softmax along very short axes")

SHAPES = [
    (ROWS, (256, 384), "float32"),
    (ROWS, (2048, 768), "float32"),
    (ROWS, (8192, 32), "float32"),
    (ROWS, (4, 50000), "float32"),
    (ROWS, (256, 768), "bfloat16"),
    (ONE_ROW, (1, 576), "float32"),
]
SHORT_AXES = [((20000, 1), 1), ((1, 20000), 0), ((20000, 3), 1), ((20000, 16), 1)]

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
]
