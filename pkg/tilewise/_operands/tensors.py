"""PyTorch's tensors as arrays and back, without a copy.

Whoever holds a tensor has imported torch, so this module need not. Tensors come in through DLPack,
because `Tensor.numpy()` would forbid resizing their storage for ever.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from tilewise._native import dlpack

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_modules = sys.modules
_call_untraced: Any = None


def is_tensor(value: object) -> bool:
    torch = _modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def view(tensor: Any) -> NDArray[Any]:
    """A writable view of a dense CPU tensor's memory, for an operator's CPU kernel.

    It ignores autograd and lazy negation, with which PyTorch has dealt by then, and must not
    outlive a resizing of the tensor. Anywhere else, use `checked_view`.
    """
    return dlpack.view(_modules["torch"].to_dlpack(tensor))


def as_tensor(array: NDArray[Any]) -> Any:
    """A tensor on the array's memory. Unlike one from `torch.empty`, it cannot grow."""
    torch = _modules["torch"]
    if array.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def checked_view(name: str, tensor: Any) -> NDArray[Any]:
    """A tensor's values, provided that no derivative would be lost with the rest of it."""
    torch = _modules["torch"]
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, got a tensor on {tensor.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} needs a gradient, which this function lacks: "
            f"use {name}.detach() or torch.no_grad()"
        )
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"{name} must be a plain tensor, got {type(tensor).__name__}")
    if torch.jit.is_tracing():
        message = f"the trace will hold tilewise's result for this {name} as a constant"
        warnings.warn(message, torch.jit.TracerWarning, stacklevel=2)
    try:
        if has_tangent(tensor):
            raise ValueError(
                f"{name} has a forward-mode tangent, which this function would drop: "
                f"use {name}.detach()"
            )
        if not tensor.untyped_storage().nbytes() and tensor.numel():
            raise BufferError("its storage has been freed")
        is_lazy = tensor.is_neg() or tensor.is_conj()
        return view(tensor.resolve_conj().resolve_neg() if is_lazy else tensor)
    except (BufferError, RuntimeError) as error:
        raise TypeError(
            f"{name} must be a dense tensor of numbers, got {tensor.layout} {tensor.dtype}: {error}"
        ) from None


def has_tangent(tensor: Any) -> bool:
    return _modules["torch"].autograd.forward_ad.unpack_dual(tensor).tangent is not None


def claim(name: str, tensor: Any) -> None:
    """Announce that `checked_view(name, tensor)` is about to be written to."""
    if tensor.is_neg():
        raise ValueError(f"{name} must not be a negated view: use {name}.resolve_neg()")
    # Autograd may have saved the old values, and must notice that they are gone.
    _modules["torch"].autograd.graph.increment_version(tensor)


def unclaimable(value: Any) -> Any:
    """For a dry run: the same memory, but `claim` on it leaves the caller's tensor as it was."""
    return value.data if is_tensor(value) else value


def is_traced() -> bool:
    """Whether `torch.compile` is reading the caller. It would go on to trace our NumPy calls."""
    torch = _modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


def untraced(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Break `torch.compile`'s graph, and call the function as it is."""
    global _call_untraced
    if _call_untraced is None:  # made once, since a new one would be compiled anew
        _call_untraced = _modules["torch"].compiler.disable(lambda f, a, k: f(*a, **k))
    result: Result = _call_untraced(function, args, kwargs)
    return result


def breaks_graph(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For each public function that takes tensors, unless it asks `is_traced` itself."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if "torch" in _modules and is_traced():
            return untraced(function, *args, **kwargs)
        return function(*args, **kwargs)

    return call
