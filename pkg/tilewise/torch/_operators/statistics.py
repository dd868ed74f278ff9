"""Overrides of variances and cumulative sums."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tilewise._native.rows import RowCall
from tilewise._tiling.rows import plan_rows
from tilewise.torch._operators.results import FLOATS, accepted, computed, delivered
from tilewise.torch._operators.rows import reduce_axes
from tilewise.torch._switch.registry import Unsupported, overrides


def _spread(
    function: str,
    x: Tensor,
    dim: Sequence[int] | None = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    ddof = 1 if correction is None else correction
    if isinstance(ddof, complex) or not x.numel():
        raise Unsupported
    try:
        count = math.prod(x.shape[axis] for axis in dim) if dim and x.ndim else x.numel()
    except IndexError:
        raise Unsupported from None
    if not count > ddof:  # PyTorch warns
        raise Unsupported
    return reduce_axes(function, x, dim, keepdim, out=out, ddof=ddof)


def _spread_and_mean(
    function: str, x: Tensor, dim: Sequence[int] | None = None, **options: Any
) -> tuple[Tensor, Tensor]:
    spread = _spread(function, x, dim, **options)
    return spread, reduce_axes("mean", x, dim, options.get("keepdim", False))


for _name in "var", "std":
    overrides(f"aten::{_name}.correction", f"aten::{_name}.correction_out")(partial(_spread, _name))
    overrides(f"aten::{_name}_mean.correction")(partial(_spread_and_mean, _name))


@overrides("aten::cumsum", "aten::cumsum.out")
def cumsum(
    x: Tensor, dim: int, *, dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    dtype = dtype or (x if out is None else out).dtype
    if dtype not in FLOATS or x.dtype.is_complex:
        raise Unsupported
    if not x.ndim:
        return delivered(cumsum(x[None], dim, dtype=dtype).squeeze_(), out)
    return computed(plan_rows, accepted(RowCall, "cumsum", x.to(dtype), dim), out)


@overrides("aten::cumsum_")
def cumsum_(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return cumsum(x, dim, dtype=dtype, out=x)
