"""The switch for one thread, which compiled models run under.

The overrides are registered a second time, under a dispatch key that PyTorch has no use for. Only
a thread that includes the key ever meets them, so the others keep their bits and their speed.

That key comes before autograd and autocast. A call that needs those is sent on with a second unused
key, which comes after them, just before the CPU's.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch._guards import CompileContext
from torch.autograd import forward_ad

from tilewise.torch._switch.registry import (
    COMPOSITES,
    OVERRIDES,
    PREPARED,
    REWRAPPED,
    THREAD_KEY,
    WITH_NESTED,
    Kernel,
    Unsupported,
    check_pytorch,
    hidden_from_compile,
    install,
    is_on_in_thread,
    uninstall_if_off,
)

_C: Any = torch._C
_LAST_KEY = "FPGA"
_THREAD_KEY = _C._dispatch_key_parse(THREAD_KEY)

_lock = threading.Lock()
_waiting = set(OVERRIDES)  # not registered yet


def keys_of(*names: str) -> Any:
    keys = _C.DispatchKeySet(_C.DispatchKey.Undefined)
    for name in names:
        keys = keys.add(_C._dispatch_key_parse(name))
    return keys


def unmasked(key: Any) -> Any:
    """A context in which the key counts, even if a dispatch mode or a caller has excluded it."""
    return _C._SetExcludeDispatchKeyGuard(key, False)


@contextmanager
def enabled_in_thread() -> Iterator[None]:
    if any(map(_C._dispatch_has_kernel, [*_waiting])):
        _register()
    if is_on_in_thread():
        yield
        return
    if _C._len_torch_dispatch_stack():
        install(OVERRIDES)  # for the reason that `_first` gives
    try:
        with _C._IncludeDispatchKeyGuard(_THREAD_KEY), unmasked(_THREAD_KEY):
            yield
    finally:
        uninstall_if_off()


@cache
def _library(namespace: str) -> Any:
    return torch.library.Library(namespace, "IMPL")  # type: ignore[no-untyped-call]


@cache
def _let_others_pass() -> None:
    check_pytorch()
    _library("_").fallback(torch.library.fallthrough_kernel, THREAD_KEY)
    # Operators such as `torch.cond` have a dispatcher of their own, in Python.
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(_THREAD_KEY)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(_THREAD_KEY)  # type: ignore[no-untyped-call]


def _register() -> None:
    """Those of another library, such as torchvision, must wait until it is imported."""
    with _lock:
        _let_others_pass()
        for name in [*_waiting]:
            namespace, _, rest = name.partition("::")
            if _C._dispatch_has_kernel(name):
                packet, _, overload = rest.partition(".")
                operators = getattr(getattr(torch.ops, namespace), packet)
                operator, library = getattr(operators, overload or "default"), _library(namespace)
                if name not in COMPOSITES:
                    library.impl(name, _last(name, operator), _LAST_KEY, with_keyset=True)
                library.impl(name, _first(name, operator), THREAD_KEY, with_keyset=True)
            elif namespace != "aten":
                continue
            _waiting.remove(name)


def _first(name: str, operator: Any) -> Kernel:
    kernel, rewrapped = OVERRIDES[name], REWRAPPED.get(name)
    own, last, cpu = keys_of(THREAD_KEY), keys_of(_LAST_KEY), _C.DispatchKey.CPU
    backends = _C._dispatch_keyset_full_after(_C._dispatch_key_parse(_LAST_KEY))
    nested = ("NestedTensorCPU", "AutogradNestedTensor") if name in WITH_NESTED else ()
    unusual = ~keys_of(THREAD_KEY, "CPU", "AutogradCPU", *nested).raw_repr()
    records, any_requires_grad = torch.is_grad_enabled, _C._any_requires_grad

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        is_plain, onward = not keys.raw_repr() & unusual, keys - own
        needs_derivative = keys.has(_C.DispatchKey.AutogradCPU) and (
            forward_ad._current_level >= 0 or (records() and any_requires_grad(*args, **kwargs))
        )
        if is_plain and not needs_derivative:
            try:
                return kernel(*args, **kwargs)
            except (Unsupported, BufferError):
                args = rewrapped(*args) if rewrapped else args
        elif keys.has(_C.DispatchKey.Python):
            # A mode or a subclass calls its operators with our key excluded, so the overrides must
            # stand in the CPU's place. Dynamo's fake tensors compute nothing, and need none.
            if CompileContext.try_get() is None:
                install(OVERRIDES)
            with _C._ExcludeDispatchKeyGuard(own):
                return operator(*args, **kwargs)
        elif name not in COMPOSITES:
            args = rewrapped(*args) if rewrapped else args
            if (keys & backends).highestPriorityTypeId() == cpu:
                onward |= last
        elif is_plain and name in PREPARED:
            args = PREPARED[name](*args), *args[1:]
        return operator.redispatch(onward, *args, **kwargs)

    return hidden_from_compile(call)


def _last(name: str, operator: Any) -> Kernel:
    kernel, cpu = OVERRIDES[name], keys_of("CPU")

    def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except (Unsupported, BufferError):
            pass
        return operator.redispatch(cpu, *args, **kwargs)

    return hidden_from_compile(call)
