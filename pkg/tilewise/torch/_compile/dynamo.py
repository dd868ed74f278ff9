"""Changes to Dynamo, which it has no working hook for. Other backends meet none."""

from collections.abc import Callable
from functools import cache, wraps
from inspect import isasyncgenfunction, iscoroutinefunction, isfunction, isgeneratorfunction
from typing import Any

import torch
from torch._dynamo import convert_frame, symbolic_convert
from torch._dynamo.eval_frame import OptimizeContext
from torch._dynamo.exc import Unsupported
from torch._dynamo.variables import torch as torch_variables
from torch._dynamo.variables.builder import VariableBuilder

from tilewise.torch._switch.local import enabled_in_thread
from tilewise.torch._switch.registry import hidden_from_compile, is_on_in_thread

_LAYERS_WITH_FAST_PATHS = "torch.nn.modules.activation", "torch.nn.modules.transformer"
# Dynamo would spell `addcmul_` and the like in other operators, which round differently. Releases
# that lack the setting do so regardless. It would also put PyTorch's functions in NumPy's place,
# and overlook a hook that is added later.
_SETTINGS = {
    name: False
    for name in ("enable_dynamo_decompositions", "trace_numpy", "skip_nnmodule_hook_guards")
    if hasattr(torch._dynamo.config, name)
}
# It rewrites these whatever the settings: one in another order, the other in another dtype.
_REWRITTEN = torch.addcdiv, torch.full
_RUNNING_LATER = isgeneratorfunction, iscoroutinefunction, isasyncgenfunction


def run_under_switch(backend: Callable[..., Any]) -> None:
    """Has each function that is compiled with this backend turn the switch on for its thread.

    Dynamo's `backend_ctx_ctor` cannot: `torch.compile` drops that attribute, and Dynamo puts the
    thread's dispatch keys back after it has left the context.
    """
    apply: Any = OptimizeContext.__call__

    def apply_context(context: Any, function: Any) -> Any:
        compiled, inner = apply(context, function), context.callback
        while hasattr(inner, "_torchdynamo_orig_backend"):
            inner = inner._torchdynamo_orig_backend
        is_ours = getattr(inner, "compiler_fn", inner) is backend
        if is_ours and any(test(function) for test in _RUNNING_LATER):
            raise TypeError(
                "the tilewise backend cannot compile a generator or an async function, whose body "
                "runs after the call has returned: compile the model that it calls instead"
            )
        # A module is left as it is, since its `forward` comes here too.
        return _under_switch(compiled) if is_ours and isfunction(compiled) else compiled

    OptimizeContext.__call__ = apply_context  # type: ignore[assignment]


def _under_switch(compiled: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(compiled)
    @hidden_from_compile
    def call(*args: Any, **kwargs: Any) -> Any:
        with enabled_in_thread():
            return compiled(*args, **kwargs)

    call._torchdynamo_wrapper_id = id(call)  # type: ignore[attr-defined]
    return call


def trace_literally() -> None:
    """Some releases share the settings among threads, so they change only under Dynamo's lock."""
    trace, take_as_tensor = convert_frame._compile, VariableBuilder.wrap_numpy_ndarray
    functions: Any = torch_variables.TorchInGraphFunctionVariable
    usual_handlers = functions._get_handlers

    def trace_frame(*args: Any, **kwargs: Any) -> Any:
        with torch._dynamo.config.patch(_SETTINGS if is_on_in_thread() else {}):
            return trace(*args, **kwargs)

    def take_scalar(builder: Any, value: Any) -> Any:
        """Whatever the settings, a NumPy scalar would become a tensor, which rounds differently."""
        if is_on_in_thread():
            raise Unsupported("the tilewise backend does not trace a NumPy scalar: use its item()")
        return take_as_tensor(builder, value)

    @cache
    def literal_handlers() -> Any:
        return {key: each for key, each in usual_handlers().items() if key not in _REWRITTEN}

    def handlers() -> Any:
        return literal_handlers() if is_on_in_thread() else usual_handlers()

    convert_frame._compile, functions._get_handlers = trace_frame, staticmethod(handlers)
    VariableBuilder.wrap_numpy_ndarray = take_scalar  # type: ignore[assignment]


def keep_eager_paths() -> None:
    """Some layers ask whether they are being traced, and if so compute in another way. Under our
    backend they are told that they are not."""
    usual_answers = torch_variables.tracing_state_functions

    def answers() -> Any:
        root = getattr(symbolic_convert.tls, "current_tx", None) if is_on_in_thread() else None
        if root and _would_change_bits(root.output.current_tx):
            return dict.fromkeys(usual_answers(), False)
        return usual_answers()

    torch_variables.tracing_state_functions = answers  # type: ignore[assignment]


def _would_change_bits(frame: Any) -> bool:
    """`nn.MultiheadAttention` and `nn.TransformerEncoder` would leave their fast paths. Mamba and
    its kin in transformers, which ask through a helper, would scan in another order."""
    if frame.f_globals.get("__name__") in _LAYERS_WITH_FAST_PATHS:
        return True
    caller = frame.parent.f_code if frame.parent else frame.f_code
    return "use_associative_scan" in caller.co_varnames + caller.co_names
