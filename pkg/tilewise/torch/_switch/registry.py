"""The switch: puts our kernels in the place of PyTorch's in its dispatcher, and takes them out.

An override takes an operator's arguments as the dispatcher passes them: those at the end that have
their default values are left out. It raises `Unsupported`, before it writes anything, for every
call that it does not serve, wrong ones too. PyTorch's kernel then gives the result or the error.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

Kernel = Callable[..., Any]
Decorated = TypeVar("Decorated", bound=Kernel)


class Unsupported(Exception):
    """Leaves this call to PyTorch."""


class Harmless(Unsupported):
    """The same, where PyTorch's kernel keeps the promise too. So `audit` does not name it."""


class _Witness(threading.local):
    """Tells `audit`, while it listens in this thread, what was left to PyTorch."""

    declined: list[str] | None = None

    @contextmanager
    def listening(self, declined: list[str]) -> Iterator[list[str]]:
        outer, self.declined = self.declined, declined
        try:
            yield declined
        finally:
            self.declined = outer

    def check_order(self, name: str, args: Any, kwargs: Any) -> None:
        if self.declined is not None and name in ORDERED_BY_SHAPE:
            has_floats = any(
                torch.is_tensor(x) and x.is_floating_point() for x in tree_leaves(args)
            )
            if has_floats and ORDERED_BY_SHAPE[name](*args, **kwargs):
                self.declined.append(name)


witness = _Witness()
OVERRIDES: dict[str, Kernel] = {}
COMPOSITES: set[str] = set()
WITH_NESTED: set[str] = set()
# For a composite whose derivative is wanted: gives the first operand to build it from.
PREPARED: dict[str, Kernel] = {}
# PyTorch's kernels may pass a number as a tensor, which reaches an override as a number again. For
# an operator that is called so: gives its operands as tensors, so that they can be handed back.
REWRAPPED: dict[str, Kernel] = {}
# Operators whose parts are all ours, but are chosen from the shapes, and a test of the arguments.
ORDERED_BY_SHAPE: dict[str, Callable[..., bool]] = {}

# Packages whose own threads, such as a progress bar's or a notebook's, never call PyTorch.
BYSTANDERS = ("tqdm.", "ipykernel.", "IPython.")

# The dispatch key by which local.py turns the switch on for one thread.
THREAD_KEY = "TESTING_ONLY_GenericWrapper"
is_on_in_thread = partial(
    torch._C._dispatch_tls_is_dispatch_key_included, torch._C._dispatch_key_parse(THREAD_KEY)
)

_lock = threading.RLock()
INSTALLED: dict[str, Any] = {}  # for each operator whose kernels are in the dispatcher
_is_on = False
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


def check_pytorch() -> None:
    if torch.__version__ < "2.10":  # PyTorch's versions compare as numbers
        raise RuntimeError(f"the switch needs PyTorch 2.10 or later, got {torch.__version__}")


def is_only_thread() -> bool:
    """Whether no other thread could be inside PyTorch, or about to enter it."""
    idle = {x.ident for x in threading.enumerate() if type(x).__module__.startswith(BYSTANDERS)}
    return sys._current_frames().keys() <= {threading.get_ident(), *idle}


def is_enabled() -> bool:
    """Tell whether the switch is on.

    Returns
    -------
    bool
        Whether it is on in this process.

    Examples
    --------
    >>> with twt.enabled():
    ...     twt.is_enabled()
    True
    """
    return _is_on


def enable() -> None:
    """Turn the switch on, so that PyTorch's operators run tilewise's kernels on CPU floats.

    It applies to every thread of the process. A forked worker inherits it, but a spawned worker
    must call `enable` itself.

    Raises
    ------
    RuntimeError
        If PyTorch is older than 2.10.

    See Also
    --------
    enabled, disable, audit

    Examples
    --------
    >>> twt.enable()
    >>> twt.is_enabled()
    True
    >>> twt.disable()
    """
    global _is_on
    check_pytorch()
    with _lock:
        try:
            install(OVERRIDES)
        except BaseException:
            disable()
            raise
        _is_on = True


def disable() -> None:
    """Turn the switch off, so that PyTorch runs its own kernels again.

    If other threads are alive, the overrides stay registered and pass each call on to PyTorch.
    That costs a few microseconds a call, until a later `disable` finds no other thread.

    Examples
    --------
    >>> twt.disable()
    >>> twt.is_enabled()
    False
    """
    global _is_on
    with _lock:
        _is_on = False
        uninstall_if_off()


def uninstall_if_off() -> None:
    with _lock:
        # The dispatcher frees a kernel even while it runs. So beside other threads ours stay in
        # place, and pass every call on.
        if INSTALLED and not _is_on and is_only_thread():
            while INSTALLED:
                INSTALLED.popitem()[1]._destroy()


@contextmanager
def enabled() -> Iterator[None]:
    """Turn the switch on inside a `with` block, for the whole process.

    Returns
    -------
    context manager
        Blocks may nest. When the last open one ends, the switch returns to its earlier state.

    Raises
    ------
    RuntimeError
        If PyTorch is older than 2.10.

    Examples
    --------
    >>> x = torch.randn(32, 1000)
    >>> with twt.enabled():
    ...     torch.equal(x.softmax(-1)[7], x[7].softmax(-1))
    True
    """
    global _open_blocks, _on_outside_blocks
    with _lock:
        if not _open_blocks:
            _on_outside_blocks = _is_on
        if not _is_on:
            enable()
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not (_open_blocks or _on_outside_blocks):
                disable()
            elif not _is_on:
                enable()


def install(names: Iterable[str]) -> None:
    """Register those of the operators that are defined, and not registered yet."""
    with _lock:
        for name in names:
            if name not in INSTALLED and torch._C._dispatch_has_kernel(name):
                _install(name)


def _install(name: str) -> None:
    calls = _calls(name) if name in OVERRIDES else {"AutogradCPU": _witnessed(name)}
    library = INSTALLED[name] = torch.library.Library(name.partition("::")[0], "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for key, call in calls.items():
            library.impl(name, call, key, with_keyset=key == "AutogradCPU", allow_override=True)  # type: ignore[no-untyped-call]


def _calls(name: str) -> dict[str, Kernel]:
    """What the dispatcher should call for an override, by dispatch key."""
    kernel = OVERRIDES[name]
    # This goes first. With a CPU kernel alone, autograd would seek a derivative of the whole.
    calls = {"AutogradCPU": _above_autograd(name, kernel)} if name in COMPOSITES else {}
    for key in ["CPU", "NestedTensorCPU"] if name in WITH_NESTED else ["CPU"]:
        calls[key] = _below_autograd(name, kernel, key)
    return calls


def _witnessed(name: str) -> Kernel:
    """Autograd takes this operator apart before `audit` could see it."""
    original: Any = torch.library.get_kernel(name, "AutogradCPU")

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        witness.check_order(name, args, kwargs)
        return original.call_boxed(keys, *args, **kwargs)

    return hidden_from_compile(call)


def _below_autograd(name: str, kernel: Kernel, key: str) -> Kernel:
    original: Any = torch.library.get_kernel(name, key)
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
    rewrapped = REWRAPPED.get(name)

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if _is_on or is_on_in_thread():
                return kernel(*args, **kwargs)
            if witness.declined is not None:  # the audited function has turned the switch off
                witness.declined.append(name)
        except (Unsupported, BufferError) as reason:  # the second: NumPy cannot view a tensor
            if witness.declined is not None and not isinstance(reason, Harmless):
                witness.declined.append(name)
        return original.call_boxed(keys, *(rewrapped(*args) if rewrapped else args), **kwargs)

    return hidden_from_compile(call)


def _above_autograd(name: str, kernel: Kernel) -> Kernel:
    original: Any = torch.library.get_kernel(name, "AutogradCPU")
    # Any other key stands for a mode, a transform or a kind of tensor, which expects the parts.
    key = torch.DispatchKey
    plain_keys = torch.DispatchKeySet(key.CPU).add(key.AutogradCPU)
    plain, audited = plain_keys.raw_repr(), plain_keys.add(key.Python).raw_repr()
    show_to_audit: Any = torch.library.get_kernel(name, "Python")
    records, any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        is_on = _is_on or is_on_in_thread()
        if (
            is_on
            and forward_ad._current_level < 0
            and not (records() and any_requires_grad(*args, **kwargs))
        ):
            if keys.raw_repr() == plain:
                try:
                    return kernel(*args, **kwargs)
                except (Unsupported, BufferError):
                    pass
            elif keys.raw_repr() == audited and witness.declined is not None:
                return show_to_audit.call_boxed(keys, *args, **kwargs)
        elif is_on and name in PREPARED and keys.raw_repr() == plain:
            args = PREPARED[name](*args), *args[1:]
        return original.call_boxed(keys, *args, **kwargs)

    return hidden_from_compile(call)


def hidden_from_compile(function: Kernel) -> Kernel:
    """Between its graphs, `torch.compile` would trace a kernel. Its `disable` taxes every call."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
