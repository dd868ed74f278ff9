"""The one way from a native call to its plan and its result, and `show_plan`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewise._config import target
from tilewise._native import runtime
from tilewise._native.calls import Call, rehearse
from tilewise._operands.arrays import as_output
from tilewise._operands.meaning import computed, is_lazy
from tilewise._operands.tensors import as_tensor, is_tensor, unclaimable
from tilewise._tiling.machine import Machine

Planner = Callable[[Any, Machine], object]  # one of `_tiling`, which takes a call's `sizes`
Describer = Callable[[Any, Any], str]  # puts a call's plan into words

_describers: dict[Callable[..., Any], tuple[type[Call], Describer, bool]] = {}


def run(planner: Planner, call: Call, out: Any = None) -> Any:
    """Plan a call and run it, into a new array unless it is given a plain `out`."""
    if out is not None:
        call.write_to(out)
    return call.run(planner(call.sizes, runtime.machine(call.beside_pytorch)))


def run_for(first: object, planner: Planner, call: Call, out: Any = None) -> Any:
    """`run` for whatever `out` a user gives. A new result is a tensor if the first operand was."""
    if out is not None:
        run(planner, call, as_output("out", out, call.shape, call.dtype))
        return out
    result = run(planner, call)
    return as_tensor(np.asarray(result)) if is_tensor(first) else result


def describe_with(
    describer: Describer, kind: type[Call], *functions: Callable[..., Any], defers: bool = False
) -> None:
    """Let `show_plan` take functions that run this kind of call. Some defer a lazy operand."""
    _describers.update(dict.fromkeys(functions, (kind, describer, defers)))


def show_plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Print how a call would be cut into tiles and shared among threads, without running it.

    The plan depends on the CPU, and never changes a result. The text is for people to read, and
    may change between releases.

    Parameters
    ----------
    function : callable
        One of tilewise's kernels, such as `matmul`.
    *args, **kwargs
        The arguments of the call.

    Raises
    ------
    ValueError
        If `function` is not one of the kernels. Bad arguments raise what the call itself would.

    Examples
    --------
    >>> tw.show_plan(tw.softmax, np.ones((64, 1000), np.float32))
    softmax on ...: 64 rows of 1,000 in float32
      threads: ...
      tiles: ...
    """
    if not callable(function) or function not in _describers:
        names = ", ".join(sorted(known.__name__ for known in _describers))
        raise ValueError(f"function must be one of tilewise's {names}; got {function!r}")
    kind, describer, defers = _describers[function]
    if defers and any(map(is_lazy, (*args, *kwargs.values()))):
        raise TypeError("show_plan would have to compute a lazy operand; give it one chunk")
    args = tuple(unclaimable(computed(value)) for value in args)
    kwargs = {name: unclaimable(computed(value)) for name, value in kwargs.items()}
    planned = rehearse(kind, lambda: function(*args, **kwargs))
    text = describer(*planned) if planned else "there is nothing to compute"
    print(f"{function.__name__} on {target()}: {text}")
