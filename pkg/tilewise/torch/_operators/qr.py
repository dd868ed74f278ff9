"""The override of the QR factorisation, from which `nn.init.orthogonal_` takes its weights.

It uses Householder's reflections, with LAPACK's signs. The reflections of a panel of columns are
applied together, as I - V T Vᵀ (Schreiber and Van Loan's compact WY form).
"""

import torch
from torch import Tensor

from tilewise.torch._operators.results import FLOATS, HALVES
from tilewise.torch._switch.registry import Unsupported, overrides

_PANEL = 32  # columns. This is part of the order of summation, so it must not be tuned.


def _reflect(column: Tensor, v: Tensor) -> Tensor:
    """Finds the I - τ v vᵀ that clears all but a column's head, and sets the head. Returns τ."""
    peak = column.abs().amax(2, keepdim=True).clamp_(min=torch.finfo(column.dtype).tiny)
    x = column / peak  # so that nothing below overflows, or is subnormal
    head, is_clear = x[..., :1], (x[..., 1:] == 0).all(2, keepdim=True)
    length: Tensor = torch.linalg.vector_norm(x, 2, 2, keepdim=True).copysign_(head)
    pivot = (head + length).masked_fill_(is_clear, 1)
    torch.div(x, pivot, out=v)[..., 0] = 1
    column[..., :1] = column[..., :1].where(is_clear, -length * peak)
    return pivot.div_(length).masked_fill_(is_clear, 0)


def _factor_panel(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Makes a panel triangular. Returns Vᵀ and T."""
    count, width, _ = columns.shape
    v, t = columns.new_zeros(columns.shape), columns.new_zeros(count, width, width)
    for j in range(width):
        own, rest = v[:, j : j + 1, j:], columns[:, j + 1 :, j:]
        tau = t[:, j : j + 1, j : j + 1] = _reflect(columns[:, j : j + 1, j:], own)
        scaled = (own * -tau).mT
        rest.add_(rest.bmm(scaled) * own)
        t[:, :j, j : j + 1] = t[:, :j, :j].bmm(v[:, :j, j:].bmm(scaled))
    return v, t


@overrides("aten::linalg_qr")
def qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    if a.dtype not in FLOATS - HALVES or a.ndim < 2 or not a.numel():
        raise Unsupported
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported
    *stack, height, width = a.shape
    rank = min(height, width)
    kept = height if mode == "complete" else rank
    # Both factors are held transposed, so that a column is contiguous, as it is in PyTorch's.
    r = a.mT.clone(memory_format=torch.contiguous_format).view(-1, width, height)
    panels = []
    for start in range(0, rank, _PANEL):
        end = min(start + _PANEL, rank)
        v, t = _factor_panel(r[:, start:end, start:])
        rest = r[:, end:, start:]
        rest.sub_(rest.bmm(v.mT).bmm(t).bmm(v))
        panels.append((start, v, t))
    r = r[..., :kept].tril().view(*stack, width, kept).mT
    if mode == "r":
        return a.new_empty(0), r
    q = torch.eye(kept, height, dtype=a.dtype, device="cpu").repeat(len(v), 1, 1)
    for start, v, t in reversed(panels):
        rest = q[:, start:, start:]
        rest.sub_(rest.bmm(v.mT).bmm(t.mT).bmm(v))
    return q.view(*stack, kept, height).mT, r
