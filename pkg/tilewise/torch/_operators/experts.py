"""Overrides of the operators that send tokens through a mixture of experts, and gather them."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from tilewise.torch._operators.products import mm
from tilewise.torch._operators.results import FLOATS, HALVES, delivered, empty, working_dtype
from tilewise.torch._switch.registry import Harmless, Unsupported, overrides

_ALIGNMENT = 16  # bytes, which PyTorch requires of each row or column of a grouped product


def _is_aligned(x: Tensor) -> bool:
    """Whether its matrices are stored by rows or by columns, as PyTorch requires."""
    return any(
        x.stride(inner) == 1
        and x.stride(outer) >= x.size(inner)
        and x.stride(outer) * x.itemsize % _ALIGNMENT == 0
        for inner, outer in ((-1, -2), (-2, -1))
    )


@overrides("aten::_grouped_mm")
def grouped_mm(
    tokens: Tensor,
    experts: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """PyTorch's own kernel is a loop over our `mm`, so it keeps the forms that only training uses.

    This one spends nothing on experts that have no token, which in generation is most of them.
    """
    own = tokens.dtype
    if (tokens.ndim, experts.ndim) != (2, 3) or ends is None or bias is not None:
        raise Harmless
    if own not in FLOATS - {torch.float64} or experts.dtype is not own or dtype not in (None, own):
        raise Harmless
    (count, depth), (groups, _, width) = tokens.shape, experts.shape
    if ends.dtype is not torch.int32 or ends.shape != (groups,) or experts.size(1) != depth:
        raise Harmless
    if not (_is_aligned(tokens) and _is_aligned(experts)) or width * own.itemsize % _ALIGNMENT:
        raise Harmless
    bounds = [0, *ends.tolist()]
    if bounds != sorted(bounds) or bounds[-1] > count:
        raise Harmless
    result = empty((count, width), own)
    for expert, (start, end) in enumerate(pairwise(bounds)):
        if start < end:
            mm(tokens[start:end], experts[expert], out=result[start:end])
    if bounds[-1] < count:  # these rows have no expert
        result[bounds[-1] :].zero_()
    return result


def _sums(x: Tensor, dim: int, index: Tensor, terms: Tensor, alpha: Any) -> tuple[Tensor, Tensor]:
    """The places that `index` names, and their new values.

    In float32 and float64 PyTorch adds the terms in order, however it is run. But it may fuse the
    multiplication by `alpha`, and the sizes decide how often it rounds a sum of 16-bit floats.
    """
    if x.dtype not in FLOATS or terms.dtype is not x.dtype or isinstance(alpha, complex):
        raise Unsupported
    if alpha == 1 and x.dtype not in HALVES:
        raise Harmless
    wide = working_dtype(x.dtype)
    try:
        places, among_places = index.unique(return_inverse=True)  # type: ignore[no-untyped-call]
        sums = x.index_select(dim, places).to(wide)
        sums.index_add_(dim, among_places, terms.to(wide) if alpha == 1 else terms.to(wide) * alpha)
    except (IndexError, RuntimeError):
        raise Unsupported from None
    return places.long(), sums.to(x.dtype)


@overrides("aten::index_add", "aten::index_add.out")
def index_add(
    x: Tensor, dim: int, index: Tensor, terms: Tensor, *, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    return delivered(x.index_copy(dim, *_sums(x, dim, index, terms, alpha)), out)


@overrides("aten::index_add_")
def index_add_(x: Tensor, dim: int, index: Tensor, terms: Tensor, *, alpha: Any = 1) -> Tensor:
    return x.index_copy_(dim, *_sums(x, dim, index, terms, alpha))
