"""Packed copies of weights, which the products find by the weight's address.

The model itself is never altered, so saving, copying, tying and training know nothing of them.
"""

import sys
import weakref
from functools import partial

import torch
from torch import Tensor

from tilewise._arrays import Array
from tilewise._native.gemm import PackedPanels
from tilewise._tensors import view
from tilewise.torch._results import FLOATS

# PyTorch counts no write through `.data`. This many values are compared at each use, to catch those
# that change a whole weight, such as the merging of an adapter.
SAMPLES = 16


class _Packing:
    """One weight at one address, as the `b` of a product."""

    def __init__(self, weight: Tensor, transposed: bool) -> None:
        b = view(weight).T if transposed else view(weight)
        self.transposed = transposed
        self.layout = b.shape, b.strides, b.dtype
        self.step = max(b.size // SAMPLES - 1, 0) | 1  # odd, to meet many rows and columns
        self.state = weight._version, b.ravel("K")[:: self.step].tobytes()
        self.panels: PackedPanels | None = PackedPanels(b)
        # An entry ends with the weight, or with its memory, whose address may then be reused.
        self.key = weight.data_ptr(), b.strides
        self.weight = weakref.ref(weight, partial(_forget, self.key))
        self.storage = weakref.ref(weight.untyped_storage(), partial(_forget, self.key))

    def current_panels(self, b: Array) -> PackedPanels | None:
        weight = self.weight()
        if weight is None or (b.shape, b.strides, b.dtype) != self.layout:
            return None
        if weight.data_ptr() != self.key[0]:  # it has moved, and no longer counts writes to here
            _forget(self.key)
            return None
        state = weight._version, b.ravel("K")[:: self.step].tobytes()
        if state != self.state:
            # Packing waits for a second use, so that training does not pay for it at every step.
            self.panels, self.state = None, state
        elif self.panels is None:
            self.panels = PackedPanels(b)
        return self.panels


_Key = tuple[int, tuple[int, ...]]

_packings: dict[_Key, _Packing] = {}
_moved: list[tuple["weakref.ref[Tensor]", bool]] = []  # weights to pack again where they now are


def pack_weights(model: torch.nn.Module) -> None:
    """Keep a packed copy of each `nn.Linear` and transformers `Conv1D` weight, for the switch.

    Products are faster and have the same bits. The copies take as much memory as those weights.
    Call it again after changing part of a weight through `.data` or NumPy.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", torch.nn.Linear)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear | conv1d):
            # A parametrised weight is not among the parameters: it is made anew at each use.
            _pack(module._parameters.get("weight"), isinstance(module, torch.nn.Linear))


def packed_or_plain(tensor: Tensor, b: Array) -> Array | PackedPanels:
    """What a product should read for the matrix `b`, which starts where `tensor` does."""
    while _moved:
        try:
            weight, transposed = _moved.pop()
        except IndexError:  # another thread took it
            break
        _pack(weight(), transposed)
    packing = _packings.get((tensor.data_ptr(), b.strides))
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
        _packings[packing.key] = packing


def _forget(key: _Key, _: object = None) -> None:
    if packing := _packings.pop(key, None):
        _moved.append((packing.weight, packing.transposed))
