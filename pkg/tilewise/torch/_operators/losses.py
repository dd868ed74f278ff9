"""Overrides of the negative log-likelihood. With `log_softmax`, it makes up `cross_entropy`."""

from functools import partial

import torch
from torch import Tensor

from tilewise.torch._operators.results import FLOATS, working_dtype
from tilewise.torch._switch.registry import Harmless, Unsupported, overrides

_NONE, _MEAN, _SUM = range(3)  # PyTorch's reductions


def _negative_log_likelihood(
    ranks: tuple[int, ...],
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
) -> tuple[Tensor, Tensor]:
    """The loss, and the total weight. Ignored targets are left out, so padding changes no bit."""
    dtype = x.dtype
    if dtype not in FLOATS or x.ndim not in ranks or target.dtype not in (torch.int64, torch.uint8):
        raise Unsupported
    if weight is not None and weight.dtype is not dtype:
        raise Unsupported
    if reduction not in (_MEAN, _SUM) or x.ndim == 1:  # there is no sum, and one product at most
        raise Harmless
    if target.shape != (x.size(0), *x.shape[2:]) or not x.numel():
        raise Unsupported
    if (weight is not None and weight.shape != (x.size(1),)) or (
        x.ndim > 2 and target.dtype is torch.uint8
    ):
        raise Unsupported
    target = target.long()
    is_kept, wide = target != ignored, working_dtype(dtype)
    try:
        terms = x.gather(1, (target * is_kept).unsqueeze(1)).squeeze(1)[is_kept].to(wide)
    except (IndexError, RuntimeError):  # a target is not one of the classes
        raise Unsupported from None
    if weight is None:
        total_weight = terms.new_full((), len(terms))
    else:
        weights = weight[target[is_kept]].to(wide)
        terms, total_weight = terms.mul_(weights), weights.sum()
    loss = terms.neg_().sum()
    return (loss / total_weight if reduction == _MEAN else loss).to(dtype), total_weight.to(dtype)


overrides("aten::nll_loss_forward")(partial(_negative_log_likelihood, (1, 2)))
overrides("aten::nll_loss2d_forward")(partial(_negative_log_likelihood, (4,)))
