"""`audit`: runs a function once, and names what in it escapes the switch's promise."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tilewise.torch._switch.registry import (
    BYSTANDERS,
    INSTALLED,
    ORDERED_BY_SHAPE,
    WITH_NESTED,
    enabled,
    hidden_from_compile,
    install,
    witness,
)
from tilewise.torch._switch.trust import (
    DRAWN_BY_OURS,
    FOREIGN_MADE_OF_OURS,
    MADE_OF_OURS,
    is_exact,
    shares_stream,
)

_FLUSHING = "torch.set_flush_denormal"
# The standard library's ways to give work to another thread or process, or to wait for it.
_HANDING_MODULES = ("threading", "queue", "concurrent.futures", "multiprocessing")
_HANDING_FUNCTIONS = frozenset({"start", "submit", "notify", "send", "wait", "join", "get", "recv"})


class _Auditor(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, found: list[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.found = found

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or `torch.compile` would skip its function, or raise

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(operator, torch._ops.HigherOrderOperator):  # it hides what it runs
            self.found.append(f"{operator.namespace}::{operator.__name__}")
            return operator(*args, **kwargs)
        if _is_made_of_others(operator.name()):  # under `inference_mode` these arrive whole
            witness.check_order(operator.name(), args, kwargs)
            with self:  # `operator.decompose` prefers Python versions, which eager mode never runs
                return operator._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        with witness.listening([]) as declined:
            result = operator(*args, **kwargs)
        self.found += _doubts(operator, args, kwargs, result, declined)
        if sys.float_info.min / 2 == 0:
            self.found.append(_FLUSHING)
        return result


def _is_made_of_others(name: str) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return (
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, "CompositeImplicitAutograd")
        and not has_kernel(name, "CPU")
    )


def _doubts(operator: Any, args: Any, kwargs: Any, result: Any, declined: list[str]) -> list[str]:
    tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
    with_values = [x for x in tensors if x.numel() and not x.is_meta]
    dtypes = {x.dtype for x in with_values if x.is_floating_point() or x.is_complex()}
    if not dtypes or operator.is_view or torch.Tag.inplace_view in operator.tags:
        return []
    first = result[0] if isinstance(result, tuple) else result
    if isinstance(first, torch.Tensor) and not first.numel():
        return []
    namespace, _, name = operator._schema.name.partition("::")
    is_aten = namespace == "aten"
    given = dict(zip((x.name for x in operator._schema.arguments), args, strict=False)) | kwargs
    if is_aten and is_exact(name.removesuffix("_"), given, dtypes):
        return []
    if is_aten and shares_stream(name.removesuffix("_"), given):
        return [operator.name()]
    is_ours = operator.name() in INSTALLED or namespace == "tilewise"
    is_ours = is_ours or operator.name() in FOREIGN_MADE_OF_OURS
    is_served = all(_reaches_override(operator.name(), x) for x in tensors)
    if (is_ours or (is_aten and name in MADE_OF_OURS | DRAWN_BY_OURS)) and is_served:
        return declined
    return [operator.name()]


def _reaches_override(name: str, x: torch.Tensor) -> bool:
    keys, key = torch._C._dispatch_keys(x), torch.DispatchKey
    is_on_cpu = keys.has(key.CPU) or (name in WITH_NESTED and keys.has(key.NestedTensorCPU))
    return is_on_cpu and not keys.has(key.Python)


@contextmanager
def _watching_calls(found: list[str]) -> Iterator[None]:
    """Names the work that passes the auditor by: compiled code, and other threads and processes."""

    def on_event(frame: FrameType, event: str, callee: Any) -> None:
        if event == "call":
            module, name = frame.f_globals.get("__name__") or "", frame.f_code.co_name
            if name == "compile_wrapper" and module == "torch._dynamo.eval_frame":
                found.extend([] if _is_from_our_backend(frame) else ["torch.compile"])
            is_handing = name in _HANDING_FUNCTIONS and module.startswith(_HANDING_MODULES)
        else:
            is_handing = event == "c_call" and callee.__qualname__.startswith("SimpleQueue.")
        if is_handing and not _is_bystander(frame):
            found.append("other threads or processes")

    previous: Any = sys.getprofile()
    sys.setprofile(hidden_from_compile(on_event))
    try:
        yield
    finally:  # before Python 3.12, cProfile's profiler stands here, and is no function
        previous.enable() if hasattr(previous, "enable") else sys.setprofile(previous)


def _is_from_our_backend(frame: FrameType) -> bool:
    """Under `audit`, that backend runs its graphs one operator at a time."""
    caller = frame.f_back.f_globals.get("__name__") if frame.f_back else None
    return caller == "tilewise.torch._compile.dynamo"


def _is_bystander(frame: FrameType) -> bool:
    """Whether this call comes, within `audit`, from a progress bar, a notebook or a log."""
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_code is audit.__code__:
            break
        module = caller.f_globals.get("__name__") or ""
        if module.startswith((*BYSTANDERS, "logging")) and caller.f_code.co_name != "__iter__":
            return True
    return False


def _workers_flush() -> bool:
    """PyTorch's workers keep the mode that was set when they started. This gives each some work."""
    subnormals = torch.ones(32768 * torch.get_num_threads(), dtype=torch.int32, device="cpu")
    return not (subnormals.view(torch.float32) * 2).view(torch.int32).all()


def audit(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[str]:
    """Call a function once with the switch on, and name whatever may keep it from repeating.

    It sees only PyTorch's operators, on the path that these arguments take. It cannot see
    arithmetic that is done in NumPy or another library.

    Parameters
    ----------
    function : callable
        A model, or any function that uses PyTorch.
    *args, **kwargs
        The arguments to call it with.

    Returns
    -------
    list of str
        Sorted names. Most are operators that touched floats and are neither tilewise's nor exact
        by nature. The others are "torch.compile", "torch.set_flush_denormal" and "other threads or
        processes". An empty list means that every operator is covered.

    Raises
    ------
    TypeError
        If `function` is not callable.

    Examples
    --------
    >>> twt.audit(torch.nn.Linear(8, 4), torch.ones(2, 8))
    []
    >>> twt.audit(torch.cumprod, torch.ones(8), dim=0)
    ['aten::cumprod']
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    found = [_FLUSHING] if _workers_flush() else []
    with enabled():
        install(ORDERED_BY_SHAPE)  # only now, since it makes each of their calls slower
        with witness.listening(found), _Auditor(found), _watching_calls(found):
            function(*args, **kwargs)
    return sorted({name.partition(".")[0] if "::" in name else name for name in found})
