"""The switch: puts our kernels in the place of PyTorch's in its dispatcher, and takes them out.

An override takes an operator's arguments as the dispatcher passes them: those at the end that have
their default values are left out. It raises `Unsupported`, before it writes anything, for every
call that it does not serve, wrong ones too. PyTorch's kernel then gives the result or the error.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch.autograd import forward_ad

from tilewise._native.switch import Shortcut

Kernel = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Kernel)


class Unsupported(Exception):
    """Leaves this call to PyTorch."""


class _Witness(threading.local):
    declined: list[str] | None = None  # operators left to PyTorch, while `audit` listens


witness = _Witness()
OVERRIDES: dict[str, Kernel] = {}
COMPOSITES: set[str] = set()
WITH_NESTED: set[str] = set()
# A function of ext/switch, with its first arguments, that is tried before the operator's override.
SHORTCUTS: dict[str, tuple[Any, ...]] = {}

_lock = threading.RLock()
_libraries: list[Any] = []
_open_blocks = 0
_on_outside_blocks = False


def overrides(*names: str) -> Callable[[Decorated], Decorated]:
    """Make a function the CPU kernel, below autograd, of operators such as "aten::mm.out".

    Any namespace will do. An operator that is not defined when the switch goes on is passed over.
    """

    def register(kernel: Decorated) -> Decorated:
        OVERRIDES.update(dict.fromkeys(names, kernel))
        return kernel

    return register


def overrides_composite(name: str) -> Callable[[Decorated], Decorated]:
    """The same for an operator that PyTorch builds from others, and differentiates through them.

    The function gets only the calls that need no derivative and that nothing is tracing.
    """
    COMPOSITES.add(name)
    return overrides(name)


def overrides_with_nested(name: str) -> Callable[[Decorated], Decorated]:
    """The same for an operator whose override takes nested tensors too."""
    WITH_NESTED.add(name)
    return overrides(name)


def enable() -> None:
    """Run PyTorch's operators on CPU floats with tilewise's kernels, in the whole process."""
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):  # the newest thing that it uses
        raise RuntimeError(f"the switch needs a newer PyTorch than {torch.__version__}: use 2.13")
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        if not _libraries:
            try:
                _install()
            except BaseException:
                disable()
                raise


def disable() -> None:
    """Give PyTorch its own kernels back."""
    with _lock:
        while _libraries:
            _libraries.pop()._destroy()


@contextmanager
def enabled() -> Iterator[None]:
    """`enable` for a `with` block. When the last open block ends, the switch is as it was."""
    global _open_blocks, _on_outside_blocks
    with _lock:
        if not _open_blocks:
            _on_outside_blocks = bool(_libraries)
        enable()
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            (enable if _open_blocks or _on_outside_blocks else disable)()


def _install() -> None:
    libraries: dict[str, Any] = {}
    for name, kernel in OVERRIDES.items():
        if not torch._C._dispatch_has_kernel(name):
            continue
        namespace = name.partition("::")[0]
        if namespace not in libraries:
            libraries[namespace] = torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]
            _libraries.append(libraries[namespace])
        impl = libraries[namespace].impl
        below = {
            key: _with_shortcut(name, _below_autograd(name, kernel, key))
            for key in (["CPU", "NestedTensorCPU"] if name in WITH_NESTED else ["CPU"])
        }
        if name in COMPOSITES:
            # With a CPU kernel alone, autograd would look for a derivative of the whole.
            above = _above_autograd(
                _with_shortcut(name, kernel), torch.library.get_kernel(name, "AutogradCPU")
            )
            impl(name, above, "AutogradCPU", with_keyset=True, allow_override=True)
        for key, call in below.items():
            impl(name, call, key, allow_override=True)


def _with_shortcut(name: str, general: Kernel) -> Kernel:
    return Shortcut(general, *SHORTCUTS[name]) if name in SHORTCUTS else general


def _below_autograd(name: str, kernel: Kernel, key: str) -> Kernel:
    original: Any = torch.library.get_kernel(name, key)
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except (Unsupported, BufferError):  # the second: NumPy cannot view a tensor
            pass
        if witness.declined is not None:
            witness.declined.append(name)
        return original.call_boxed(keys, *args, **kwargs)

    return _hidden_from_compile(call)


def _above_autograd(kernel: Kernel, original: Any) -> Kernel:
    # Any other key stands for a mode, a transform or a kind of tensor, which expects the parts.
    plain = (
        torch.DispatchKeySet(torch.DispatchKey.CPU).add(torch.DispatchKey.AutogradCPU).raw_repr()
    )
    records, any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            keys.raw_repr() == plain
            and forward_ad._current_level < 0
            and not (records() and any_requires_grad(*args, **kwargs))
        ):
            try:
                return kernel(*args, **kwargs)
            except (Unsupported, BufferError):
                pass
        return original.call_boxed(keys, *args, **kwargs)

    return _hidden_from_compile(call)


def _hidden_from_compile(function: Kernel) -> Kernel:
    """Between its graphs, `torch.compile` would trace a kernel. Its `disable` taxes every call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
