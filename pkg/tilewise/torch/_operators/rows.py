"""Overrides of sums, means, vector norms, softmax and the normalising layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from tilewise._native import switch
from tilewise._native.dlpack import view_tensor as view
from tilewise._operands.arrays import Array
from tilewise._rows import norm_into, reduce_into, softmax_into
from tilewise.torch._operators.results import FLOATS, HALVES, delivered, empty, working_dtype
from tilewise.torch._switch.registry import SHORTCUTS, Unsupported, overrides, overrides_composite

Reduction = Literal["sum", "mean", "norm"]


def _axis(dim: int, ndim: int) -> int:
    """As in PyTorch, a scalar has one axis."""
    if not -max(ndim, 1) <= dim < max(ndim, 1):
        raise Unsupported
    return dim % max(ndim, 1)


def _reduce(
    function: Reduction,
    x: Tensor,
    dim: Sequence[int] | None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    own = x.dtype
    dtype = dtype or own
    if dtype not in FLOATS or own.is_complex:
        raise Unsupported
    if function == "mean" and dtype in HALVES:  # unlike a sum's, its terms are not rounded first
        read_as = own if own in HALVES else torch.float32
    else:  # the kernels widen as they read
        read_as = own if own in HALVES and dtype not in HALVES else dtype
    values = view(x if own is read_as else x.to(read_as))
    if not (dim and len(dim) == 1 and values.ndim):
        return delivered(_reduce_axes(function, values, dim, keepdim, dtype), out)
    axis, sizes = _axis(dim[0], values.ndim), values.shape
    result = empty(sizes[:axis] + (1,) * keepdim + sizes[axis + 1 :], dtype)
    reduce_into(function, values, axis, view(result))
    return delivered(result, out)


def _reduce_axes(
    function: Reduction, values: Array, dim: Sequence[int] | None, keepdim: bool, dtype: torch.dtype
) -> Tensor:
    """They are taken in turn from the last, so that each may be padded with zeros."""
    sizes = values.shape or (1,)
    axes = sorted({_axis(axis, len(sizes)) for axis in dim or range(len(sizes))})
    if dim and len(axes) != len(dim):
        raise Unsupported
    kept = [(1 if axis in axes else size) for axis, size in enumerate(sizes)]
    shape = kept if keepdim else [size for axis, size in enumerate(sizes) if axis not in axes]
    result = empty(shape if values.ndim else (), dtype)

    values = values.reshape(sizes)
    first, *others = [axis for axis in axes if sizes[axis] != 1] or axes[:1]
    for axis in reversed(others):
        shape = (*values.shape[:axis], 1, *values.shape[axis + 1 :])
        part = np.empty_like(values, "d" if dtype is torch.float64 else "f", shape=shape)
        reduce_into(function, values, axis, part)
        values = part
    reduce_into(function, values, first, view(result).reshape(kept))
    return result


overrides("aten::sum.dim_IntList", "aten::sum.IntList_out")(partial(_reduce, "sum"))
overrides("aten::mean.dim", "aten::mean.out")(partial(_reduce, "mean"))
SHORTCUTS["aten::sum.dim_IntList"] = switch.reduce, "sum"
SHORTCUTS["aten::mean.dim"] = switch.reduce, "mean"
SHORTCUTS["aten::layer_norm"] = (switch.layer_norm,)


@overrides("aten::linalg_vector_norm", "aten::linalg_vector_norm.out")
def vector_norm(
    x: Tensor,
    order: Any = 2,
    dim: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if x.dtype not in FLOATS or isinstance(order, complex) or order not in (1, 2):
        raise Unsupported
    if dtype is not None and torch.promote_types(x.dtype, dtype) is not dtype:
        raise Unsupported
    sizes = x.shape or (1,)
    # The square of a lone value could overflow, where PyTorch takes its magnitude.
    is_lone = all(sizes[_axis(axis, x.ndim)] == 1 for axis in dim or range(x.ndim))
    if order == 1 or is_lone:
        return _reduce("sum", x.abs(), dim, keepdim, dtype=dtype, out=out)
    return _reduce("norm", x, dim, keepdim, dtype=dtype, out=out)


def _softmax(
    function: Literal["softmax", "log_softmax"],
    x: Tensor,
    dim: int,
    half_to_float: bool,
    *,
    out: Tensor | None = None,
) -> Tensor:
    if x.dtype not in FLOATS or half_to_float:
        raise Unsupported
    values = view(x)
    axis, result = _axis(dim, values.ndim), empty(values.shape, x.dtype)
    shape = values.shape or (1,)
    softmax_into(function, values.reshape(shape), axis, view(result).reshape(shape))
    return delivered(result, out)


overrides("aten::_softmax", "aten::_softmax.out")(partial(_softmax, "softmax"))
overrides("aten::_log_softmax", "aten::_log_softmax.out")(partial(_softmax, "log_softmax"))


def _as_rows(
    x: Tensor, row_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None
) -> tuple[Array, Array | None, Array | None]:
    """The operands of a norm, with the normalised axes made into one."""
    dtype, row_shape = x.dtype, tuple(row_shape)
    if dtype not in FLOATS or not row_shape:
        raise Unsupported
    values = view(x)
    if values.shape[-len(row_shape) :] != row_shape or not values.size:
        raise Unsupported
    if weight is not None and bias is not None and weight.dtype is not bias.dtype:
        raise Unsupported
    if len(row_shape) > 1:
        values = values.reshape(*values.shape[: -len(row_shape)], -1)
    return values, _as_vector(weight, row_shape, dtype), _as_vector(bias, row_shape, dtype)


def _as_vector(x: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype) -> Array | None:
    if x is None:
        return None
    values = view(x)
    if values.shape != shape or (x.dtype is not dtype and x.dtype is not working_dtype(dtype)):
        raise Unsupported
    return values if len(shape) == 1 else values.reshape(-1)


@overrides_composite("aten::layer_norm")
def layer_norm(
    x: Tensor,
    row_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
    statistics: Sequence[Array] = (),
) -> Tensor:
    rows, factors, terms = _as_rows(x, row_shape, weight, bias)
    result = empty(x.shape, x.dtype)
    norm_into(
        "layer_norm", rows, factors, terms, eps, view(result).reshape(rows.shape), *statistics
    )
    return result


@overrides("aten::native_layer_norm")
def layer_norm_with_statistics(
    x: Tensor, row_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    shape = (*x.shape[: -len(row_shape)], *[1] * len(row_shape))
    means, scales = (empty(shape, working_dtype(x.dtype)) for _ in range(2))
    result = layer_norm(x, row_shape, weight, bias, eps, statistics=(view(means), view(scales)))
    dtype = next(given.dtype for given in (weight, bias, x) if given is not None)
    return result, means.to(dtype), scales.to(dtype)


@overrides_composite("aten::rms_norm")
def rms_norm(
    x: Tensor, row_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    rows, factors, _ = _as_rows(x, row_shape, weight, None)
    if eps is None:
        eps = torch.finfo(working_dtype(x.dtype)).eps
    result = empty(x.shape, x.dtype)
    norm_into("rms_norm", rows, factors, None, eps, view(result).reshape(rows.shape))
    return result.contiguous(memory_format=suggest_memory_format(x))
