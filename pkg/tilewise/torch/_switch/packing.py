"""Packed copies of weights, which products and convolutions read while they are unchanged.

To watch a weight, its storage is marked copy-on-write, though nothing shares it. PyTorch clears
that mark whenever it hands out a pointer for writing: through any view, `.data` or NumPy.
"""

import sys
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from tilewise._native import runtime
from tilewise._native.conv import ConvPanels
from tilewise._native.dlpack import view_tensor as view
from tilewise._native.gemm import PackedPanels
from tilewise._operands.arrays import Array
from tilewise.torch._operators.results import FLOATS
from tilewise.torch._switch.registry import check_pytorch

# Whether a product reads a weight transposed; or a convolution's groups, and whether it is so.
_Use = bool | tuple[int, bool]


@dataclass(eq=False)
class Packing:
    """What a storage held when it was marked. It is valid while the mark lasts."""

    places: dict[_Use, Any]  # of the view that the panels stand for, in each use
    panels: Any
    nbytes: int  # of the weight
    storage: weakref.ref[Any]  # whose end removes this record


class _Requests(threading.local):
    """What this thread's operators have wanted packed, while `noting_uses` listens."""

    seen: list[tuple[int, _Use, Any]] | None = None  # a storage, a use and a place


_C: Any = torch._C
_requests = _Requests()
_lock = threading.Lock()
PACKINGS: dict[int, Packing] = {}  # by the storage's identity


def pack_weights(model: torch.nn.Module) -> None:
    """Keep packed copies of a model's weights, which make its layers faster under the switch.

    The results keep their bits. The copies take about as much memory again as those weights, and
    writing to a weight drops its copy until this is called again. Call it while no other thread is
    using the model.

    Parameters
    ----------
    model : torch.nn.Module
        The weights of its `nn.Linear`, `nn.MultiheadAttention`, convolution and transformers
        `Conv1D` layers are packed.

    Raises
    ------
    TypeError
        If `model` is not a module.

    Warns
    -----
    UserWarning
        If a weight is left unpacked because it shares memory with another tensor, array or process.

    Examples
    --------
    >>> model, x = torch.nn.Linear(300, 64), torch.randn(32, 300)
    >>> with twt.enabled(), torch.no_grad():
    ...     before = model(x)
    ...     twt.pack_weights(model)
    ...     torch.equal(model(x), before)
    True
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    check_pytorch()
    weights = list(_weights_of(model))
    narrows = _exceeds_cache([weight for _, weight, _ in weights])
    unwatched = [name for name, weight, use in weights if not _pack(weight, use, narrows)]
    if unwatched:
        warnings.warn(
            f"{len(unwatched)} weights, such as {unwatched[0]!r}, are left unpacked, because their "
            "memory is shared with another tensor, array or process, which could write to it "
            "unseen. A state_dict, or an output that needs a gradient, counts: delete it first.",
            stacklevel=2,
        )


@contextmanager
def noting_uses(inputs: Sequence[Any]) -> Iterator[dict[int, _Use]]:
    """Gives, once it ends, the index and use of each parameter that an operator wanted packed."""
    uses: dict[int, _Use] = {}
    outer, _requests.seen = _requests.seen, []
    try:
        yield uses
    finally:
        seen, _requests.seen = _requests.seen, outer
    indices = {_C._storage_address(x): i for i, x in enumerate(inputs) if type(x) is Parameter}
    for key, use, place in seen:
        if key in indices and _packs(weight := inputs[indices[key]], use):
            if place == _place(weight):
                uses.setdefault(indices[key], use)
            elif isinstance(use, bool) and place == _place(weight.detach().T):
                uses.setdefault(indices[key], not use)


def pack_in_use(weights: list[tuple[Tensor, _Use]]) -> None:
    """Packs those that it can and that are not packed yet, while other threads may read them."""
    with _lock:
        narrows = _exceeds_cache([weight for weight, _ in weights])
        for weight, use in weights:
            if not (_C._storage_address(weight) in PACKINGS and _C._is_cow_tensor(weight)):
                before = weight.untyped_storage()
                _pack(weight, use, narrows)
                if weight.untyped_storage() is not before:  # a reader may still be in the mapping
                    weakref.finalize(weight.untyped_storage(), id, before)


def _exceeds_cache(weights: list[Tensor]) -> bool:
    """A narrower copy gains only if it comes from memory, so only if the cache cannot hold all."""
    sizes = {key: packing.nbytes for key, packing in PACKINGS.copy().items()}
    sizes |= {_C._storage_address(weight): weight.nbytes for weight in weights}
    return sum(sizes.values()) > runtime.machine().l3


def _pack(weight: Tensor, use: _Use, narrows: bool) -> bool:
    if not _is_unshared(weight):
        return False
    if _is_in_mapped_checkpoint(weight):
        with torch.inference_mode(weight.is_inference()):  # mapped memory takes no mark
            weight.data = weight.detach().clone()
    return _watch(weight, use, narrows)


def _weights_of(model: torch.nn.Module) -> Iterator[tuple[str, Tensor, _Use]]:
    """Each with its name and its use."""
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", torch.nn.Linear)
    for path, module in model.named_modules():
        name = "in_proj_weight" if isinstance(module, torch.nn.MultiheadAttention) else "weight"
        # A parametrised weight is not among the parameters: it is made anew at each use.
        weight = module._parameters.get(name)
        use: _Use = isinstance(module, torch.nn.Linear | torch.nn.MultiheadAttention)
        if isinstance(module, torch.nn.modules.conv._ConvNd):
            use = module.groups, bool(module.transposed)
        if weight is not None and (use or isinstance(module, conv1d)) and _packs(weight, use):
            yield f"{path}.{name}".lstrip("."), weight, use


def operand_of(b: Tensor, transposed: bool = False) -> Any:
    """What a product should read: the packed copy of `b`, or of `b.T`, or else `b` as it is."""
    if not PACKINGS and _requests.seen is None:
        return b
    if not transposed and b.ndim == 3 and b.numel() and (b.size(0) == 1 or not b.stride(0)):
        b = b[0]  # `bmm` is given a weight expanded
    return packed_for(transposed, b)


def packed_for(use: _Use, weight: Tensor) -> Any:
    """The packed copy of the weight, if there is one for this use, or else the weight."""
    packing = PACKINGS.get(key := _C._storage_address(weight))
    if _requests.seen is not None:
        _requests.seen.append((key, use, _place(weight)))
    if packing and not _C._is_cow_tensor(weight):
        PACKINGS.pop(key, None)
    elif packing and packing.places.get(use) == _place(weight):
        return packing.panels
    return weight


def _place(b: Tensor) -> tuple[Any, ...]:
    """Equal for two tensors of one storage only if they are the same view of it."""
    return b.storage_offset(), b.dtype, b.shape, b.stride()


def _packs(weight: Tensor, use: _Use) -> bool:
    if not (
        type(weight) in (Parameter, Tensor)
        and weight.is_cpu
        and weight.layout is torch.strided
        and weight.dtype in FLOATS
        and weight.numel() > 0
    ):
        return False
    if isinstance(use, tuple):
        return 3 <= weight.ndim <= 5 and weight.size(0) % use[0] == 0
    return weight.ndim == 2 and (weight.is_contiguous() or weight.T.is_contiguous())


def _is_unshared(weight: Tensor) -> bool:
    """Whether no array can exist that already has its address, and would write without asking.

    Such an array holds another tensor of the same storage, or else the weight itself. A running
    operator holds the weight too, which is why no product can pack it again after a write.
    """
    storage = weight.untyped_storage()  # this is one user of the storage, and the weight another
    holders: int = weight._use_count()  # type: ignore[attr-defined]
    return holders == 1 and _C._storage_Use_Count(storage._cdata) <= 2


def _watch(weight: Tensor, use: _Use, narrows: bool) -> bool:
    """Mark the weight, and pack it. Returns whether that could be done."""
    key = _C._storage_address(weight)
    PACKINGS.pop(key, None)
    array = view(weight)  # first, since a view clears the mark
    try:
        torch._lazy_clone(weight.detach())
    except RuntimeError:  # the memory belongs to NumPy, or to several processes
        return False
    panels: ConvPanels | PackedPanels
    places: dict[_Use, Any] = {use: _place(weight)}
    if isinstance(use, tuple):
        panels = ConvPanels(array, *use)
    else:
        matrix = array.T if use else array
        panels = PackedPanels(_narrowest(matrix) if narrows else matrix)
        places[not use] = _place(weight.detach().T)
    storage = weakref.ref(weight.untyped_storage(), lambda _: PACKINGS.pop(key, None))
    PACKINGS[key] = Packing(places, panels, weight.nbytes, storage)
    return True


def _is_in_mapped_checkpoint(weight: Tensor) -> bool:
    """Whether it lies in a file that safetensors or `torch.load` has mapped privately."""
    if weight.untyped_storage().resizable():  # the memory is PyTorch's own
        return False
    path = runtime.privately_mapped_file(_C._data_address(weight))
    if path and Path(path).is_file():
        with suppress(OSError), open(path, "rb") as file:
            return (start := file.read(9)).endswith(b"{") or start.startswith(b"PK")
    return False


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
