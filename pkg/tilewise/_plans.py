"""The one way from a native call to its plan and its result, and `show_plan`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tilewise._config import target
from tilewise._native import runtime
from tilewise._native.calls import Call
from tilewise._operands.arrays import as_output
from tilewise._operands.tensors import as_tensor, is_tensor, unclaimable
from tilewise._tiling.machine import Machine

Plan = TypeVar("Plan")
Planner = Callable[[Any, Machine], Plan]  # one of `_tiling`, which takes a call's `sizes`
Describer = Callable[..., str]

_describers: dict[Callable[..., Any], Describer] = {}


def run(planner: Planner[object], call: Call, out: Any = None) -> Any:
    """Plan a call and run it, into a new array unless it is given a plain `out`."""
    if out is not None:
        call.write_to(out)
    return call.run(planner(call.sizes, runtime.machine(call.beside_pytorch)))


def run_for(first: object, planner: Planner[object], call: Call, out: Any = None) -> Any:
    """`run` for whatever `out` a user gives. A new result is a tensor if the first operand was."""
    if out is not None:
        run(planner, call, as_output("out", out, call.shape, call.dtype))
        return out
    result = run(planner, call)
    return as_tensor(np.asarray(result)) if is_tensor(first) else result


def plan_of(planner: Planner[Plan], call: Call, out: Any = None) -> Plan:
    """The plan that `run_for` would run."""
    if out is not None:
        call.write_to(as_output("out", out, call.shape, call.dtype))
    return planner(call.sizes, runtime.machine(call.beside_pytorch))


def describes(function: Callable[..., Any]) -> Callable[[Describer], Describer]:
    """Register a describer, which takes `function`'s arguments and returns its plan as text."""

    def register(describer: Describer) -> Describer:
        _describers[function] = describer
        return describer

    return register


def show_plan(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Print how `function(*args, **kwargs)` would be tiled, without running it.

    The text is for people, and may change.
    """
    if not callable(function) or function not in _describers:
        names = ", ".join(sorted(known.__name__ for known in _describers))
        raise ValueError(f"function must be one of tilewise's {names}; got {function!r}")
    args = tuple(map(unclaimable, args))
    kwargs = {name: unclaimable(value) for name, value in kwargs.items()}
    print(f"{function.__name__} on {target()}: {_describers[function](*args, **kwargs)}")
