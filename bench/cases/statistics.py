"""Statistics, cumulative sums, pow, softplus and log2, beside NumPy, SciPy and PyTorch."""

from functools import partial
from typing import Any

import numpy as np

import tilewise as tw
from bench.case import Call, Case, Group, Work
from bench.cases.rows import Array, is_close, tensor

Axes = int | tuple[int, ...] | None


def scipy_special(name: str) -> Any:
    from scipy import special

    return getattr(special, name)


def numpy_norm(x: Array, axis: Axes) -> Any:
    if isinstance(axis, tuple) and len(axis) > 2:  # which numpy.linalg.norm refuses
        return np.sqrt((x * x).sum(axis))
    return np.linalg.norm(x, axis=axis)


def along_axes(name: str, shape: tuple[int, ...], axis: Axes, dtype: str, order: Any = "C") -> Work:
    x = np.asarray(np.random.default_rng(0).standard_normal(shape) + 1, dtype, order)

    def in_numpy() -> Any:
        special: dict[str, Any] = {"norm": numpy_norm}
        return special.get(name) or getattr(np, name, None) or scipy_special(name)

    def with_torch() -> Call:
        import torch

        dim = tuple(range(x.ndim)) if axis is None else axis
        function = torch.linalg.vector_norm if name == "norm" else getattr(torch, name)
        return partial(function, tensor(x), dim=dim, **({"correction": 0} if name == "var" else {}))

    return Work(
        ours=partial(getattr(tw, name), x, axis),
        check=lambda y: is_close(np.asarray(y), in_numpy()(x.astype(float), axis)),
        peers={
            "scipy" if name == "logsumexp" else "numpy": lambda: partial(in_numpy(), x, axis),
            "torch": with_torch,
        },
    )


def elementwise(name: str, power: float | None, dtype: str) -> Work:
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.01, 10, 65536).astype(dtype), rng.uniform(-4, 4, 65536).astype(dtype)
    operands: Any = {"log2": [x], "softplus": [y]}.get(name, [x, y if power is None else power])

    def in_numpy() -> Any:
        return getattr(np, name, None) or scipy_special(name)

    def with_torch() -> Call:
        import torch

        function: Any = getattr(torch, name, torch.nn.functional.softplus)
        return partial(function, *(v if isinstance(v, float) else tensor(v) for v in operands))

    return Work(
        ours=partial(getattr(tw, name), *operands),
        check=lambda result: is_close(result, in_numpy()(*operands)),
        peers={
            "scipy" if name == "softplus" else "numpy": lambda: partial(in_numpy(), *operands),
            "torch": with_torch,
        },
    )


STATISTICS = Group("Statistics, cumsum, pow, softplus and log2", mean=1.2, floor=0.7)

LAYOUTS: list[tuple[tuple[int, ...], Axes, str, str]] = [
    ((256, 384), 1, "float32", "C"),
    ((256, 384), 1, "float64", "C"),
    ((1000, 1000), 0, "float32", "C"),
    ((1_000_000,), 0, "float32", "C"),
    ((20000, 3), 1, "float32", "C"),
    ((20000, 3), 0, "float32", "C"),
    ((3, 20000), 0, "float32", "C"),
    ((8, 64, 28, 28), (0, 2, 3), "float32", "C"),
    ((500, 500), None, "float32", "F"),
]

CASES = [
    *(
        Case(
            f"{name} {dtype} {'x'.join(map(str, shape))}{' transposed' * (order == 'F')} axis "
            + str(axis).strip("()").replace(",", ""),
            partial(along_axes, name, shape, axis, dtype, order),
            STATISTICS,
            tracked=(shape, dtype) == ((256, 384), "float32"),
        )
        for name in ("mean", "var", "norm", "logsumexp", "cumsum")
        for shape, axis, dtype, order in LAYOUTS
        if name != "cumsum" or isinstance(axis, int)
    ),
    *(
        Case(
            f"{name} {dtype} 65536{'' if power is None else f' by {power}'}",
            partial(elementwise, name, power, dtype),
            STATISTICS,
            tracked=dtype == "float32" and power is None,
        )
        for name, power in [
            *(("pow", power) for power in (None, 2.2, 2.0)),
            ("softplus", None),
            ("log2", None),
        ]
        for dtype in ("float32", "float64")
    ),
]
