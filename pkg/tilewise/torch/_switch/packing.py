"""Packed copies of weights, which the products find by the weight's address.

The model itself is never altered, so saving, copying, tying and training know nothing of them.
"""

import sys
import weakref
from functools import cache, partial
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from tilewise._native import switch
from tilewise._native.dlpack import view_tensor as view
from tilewise._native.gemm import PackedPanels
from tilewise._native.switch import place_of, samples_of
from tilewise._operands.arrays import Array
from tilewise.torch._operators.results import FLOATS
from tilewise.torch._switch.registry import SHORTCUTS


class _Packing:
    """One weight at one address, as the `b` of a product."""

    __slots__ = ("address", "panels", "place", "state", "storage", "transposed", "weight")

    def __init__(self, weight: Tensor, transposed: bool) -> None:
        b = view(weight).T if transposed else view(weight)
        self.transposed, self.address, self.place = transposed, weight.data_ptr(), place_of(b)
        # The version counts no write through `.data`. The samples catch those that change a whole
        # weight, such as the merging of an adapter.
        self.state: tuple[int, bytes] | None = weight._version, samples_of(b)
        self.panels: PackedPanels | None = PackedPanels(_narrowest(b))
        # An entry ends with the weight, or with its memory, whose address may then be reused.
        self.weight = weakref.ref(weight, partial(_forget, self.place))
        self.storage = weakref.ref(weight.untyped_storage(), partial(_forget, self.place))

    def current_panels(self, b: Array) -> PackedPanels | None:
        weight = self.weight()
        if weight is None or weight.data_ptr() != self.address:  # it no longer counts writes here
            _forget(self.place)
            return None
        state = weight._version, samples_of(b)
        if state != self.state:
            # Packing waits for a second use, so that training does not pay for it at every step.
            self.panels, self.state = None, state
        elif self.panels is None:
            self.panels = PackedPanels(_narrowest(b))
        return self.panels


def _narrowest(b: Array) -> Array:
    """Many float32 weights were published in 16 bits. Kept so, they are half as much to read."""
    if b.dtype == np.float32:
        for dtype in (ml_dtypes.bfloat16, np.float16):
            if _fits(b[:8, :8], dtype) and _fits(b, dtype):
                return b.astype(dtype)
    return b


def _fits(b: Array, dtype: Any) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(b.astype(dtype).astype(b.dtype).view(np.uint32), b.view(np.uint32))


_packings: dict[bytes, _Packing] = {}
_moved: list[tuple["weakref.ref[Tensor]", bool]] = []  # weights to pack again where they now are
SHORTCUTS["aten::linear"] = switch.linear, _packings, _moved


def pack_weights(model: torch.nn.Module) -> None:
    """Keep a packed copy of each `nn.Linear`, `nn.MultiheadAttention` and `Conv1D` weight.

    Under the switch, products are then faster and have the same bits. The copies at most double
    those weights' memory. Call it again after changing part of a weight through `.data` or NumPy.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    _watch_optimisers()
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", torch.nn.Linear)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | conv1d):
            # A parametrised weight is not among the parameters: it is made anew at each use.
            _pack(module._parameters.get("weight"), isinstance(module, torch.nn.Linear))
        elif isinstance(module, torch.nn.MultiheadAttention):
            _pack(module._parameters.get("in_proj_weight"), True)


@cache
def _watch_optimisers() -> None:
    """A fused optimiser's step does not raise the version of what it writes."""

    def drop_stepped(optimiser: Optimizer, *_: object) -> None:
        stepped = {id(weight) for group in optimiser.param_groups for weight in group["params"]}
        for packing in list(_packings.values()):
            if id(packing.weight()) in stepped:
                packing.panels = packing.state = None

    register_optimizer_step_post_hook(drop_stepped)


def packed_or_plain(b: Array) -> Array | PackedPanels:
    """What a product should read for the matrix `b`."""
    while _moved:
        try:
            weight, transposed = _moved.pop()
        except IndexError:  # another thread took it
            break
        _pack(weight(), transposed)
    packing = _packings.get(place_of(b))
    return (packing and packing.current_panels(b)) or b


def _pack(weight: Tensor | None, transposed: bool) -> None:
    if (
        weight is not None
        and type(weight) in (torch.nn.Parameter, Tensor)
        and weight.is_cpu
        and weight.layout is torch.strided
        and weight.dtype in FLOATS
        and weight.ndim == 2
        and weight.numel()
        and (weight.is_contiguous() or weight.T.is_contiguous())
        and not weight.is_inference()  # it would count no writes at all
    ):
        packing = _Packing(weight, transposed)
        _packings[packing.place] = packing


def _forget(place: bytes, _: object = None) -> None:
    if packing := _packings.pop(place, None):
        _moved.append((packing.weight, packing.transposed))
