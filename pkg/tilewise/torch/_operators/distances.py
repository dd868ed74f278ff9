"""The override of `cdist`. PyTorch chooses between two formulas by the number of rows.

Here each pair of rows has one formula, which depends on nothing but that pair.
"""

import math

import torch
from torch import Tensor

from tilewise.torch._operators.results import FLOATS, HALVES, empty, working_dtype
from tilewise.torch._switch.registry import Unsupported, overrides_composite

_WITHOUT_PRODUCTS = 2  # PyTorch's `compute_mode`
_PIECE = 2**17  # elements in a temporary, so that it stays in the cache
_SIDE = 256  # rows in a piece of a product, which are enough to repay the packing of the columns
_TINY = 2.0**-900  # above this, no square that underflowed can matter to a sum


def _norms(differences: Tensor, p: float) -> Tensor:
    if p == 0:
        return differences.abs_().ceil_().clamp_(max=1).sum(-1)  # this count keeps a NaN
    if p == math.inf:
        return differences.abs_().amax(-1)
    if p == 1:
        return differences.abs_().sum(-1)
    if p == 2:
        return torch.linalg.vector_norm(differences, 2, -1)  # type: ignore[no-any-return]
    return differences.abs_().pow_(p).sum(-1).pow_(1 / p)


def _by_differences(a: Tensor, b: Tensor, p: float, out: Tensor) -> None:
    a, b = a.to(working_dtype(a.dtype)), b.to(working_dtype(a.dtype))
    pairs = max(_PIECE // a.size(2), 1)
    for stack, rows, columns in _pieces(out, pairs, math.isqrt(pairs)):
        out[stack, rows, columns] = _norms(a[stack, rows, None] - b[stack, None, columns], p)


def _by_products(a: Tensor, b: Tensor, out: Tensor) -> None:
    """|a|² + |b|² - 2 a·b in float64, except for rows so close that too much of it would cancel."""
    least_share = 2.0**-4 if a.dtype is torch.float64 else 2.0**-20
    a, b = a.double(), b.double()
    a_squares, b_squares = (a * a).sum(2, keepdim=True), (b * b).sum(2).unsqueeze(1)
    doubled = a * -2
    for stack, rows, columns in _pieces(out, _PIECE, _SIDE):
        sizes = a_squares[stack, rows] + b_squares[stack, :, columns]
        squares = torch.bmm(doubled[stack, rows], b[stack, columns].mT).add_(sizes)
        margins = sizes.mul_(-least_share).add_(squares)
        distances, (least, most) = squares.sqrt_(), margins.aminmax()
        if not (least > _TINY and most < math.inf):
            doubtful = ((margins > _TINY) & (margins < math.inf)).logical_not_().nonzero()
            for pairs in torch.split(doubtful, max(_PIECE // a.size(2), 1)):
                s, i, j = pairs.unbind(1)
                distances[s, i, j] = _norms(a[stack, rows][s, i] - b[stack, columns][s, j], 2)
        out[stack, rows, columns] = distances.float() if out.dtype in HALVES else distances


def _pieces(out: Tensor, elements: int, side: int) -> list[tuple[slice, slice, slice]]:
    """Cuts a stack of matrices into pieces of about so many elements, and `side` rows."""
    count, height, width = out.shape
    rows = min(height, max(side, elements // width))
    columns = min(width, max(elements // rows, 1))
    matrices = max(elements // (rows * columns), 1)
    return [
        (slice(s, s + matrices), slice(i, i + rows), slice(j, j + columns))
        for s in range(0, count, matrices)
        for i in range(0, height, rows)
        for j in range(0, width, columns)
    ]


@overrides_composite("aten::cdist")
def cdist(a: Tensor, b: Tensor, p: float = 2.0, mode: int | None = None) -> Tensor:
    if a.dtype not in FLOATS or b.dtype is not a.dtype or min(a.ndim, b.ndim) < 2 or not p >= 0:
        raise Unsupported
    if a.size(-1) != b.size(-1) or not (a.numel() and b.numel()) or mode not in (None, 0, 1, 2):
        raise Unsupported
    try:
        stack = torch.broadcast_tensors(a[..., 0, 0], b[..., 0, 0])[0].shape  # type: ignore[no-untyped-call]
    except RuntimeError:
        raise Unsupported from None
    result = empty((*stack, a.size(-2), b.size(-2)), a.dtype)
    a, b = (x.expand(*stack, -1, -1).reshape(-1, *x.shape[-2:]) for x in (a, b))
    out = result.view(len(a), *result.shape[-2:])
    if p == 2 and mode != _WITHOUT_PRODUCTS:
        _by_products(a, b, out)
    else:
        _by_differences(a, b, p, out)
    return result
