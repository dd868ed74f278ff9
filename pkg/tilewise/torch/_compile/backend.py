"""`torch.compile(model, backend="tilewise")`: the switch's bits, without most of Python's cost.

The whole compiled call runs with the switch on for its thread (dynamo.py), so the code between
graphs gets the same bits as the graphs. A graph is fused after its first call (graphs.py). The next
time that it meets new shapes, it simply runs. When they come again it is recorded (recording.py).
From then on a program repeats its steps (programs.py), while a workspace keeps it (workspaces.py).
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad

from tilewise._native import runtime
from tilewise._native.replay import signature_of
from tilewise.torch._compile.dynamo import keep_eager_paths, run_under_switch, trace_literally
from tilewise.torch._compile.graphs import prepared, run_and_fuse
from tilewise.torch._compile.recording import Unrepeatable, record
from tilewise.torch._compile.workspaces import IDLE, MAX_PROGRAMS, Workspace
from tilewise.torch._switch.packing import PACKINGS, noting_uses, pack_in_use
from tilewise.torch._switch.registry import is_on_in_thread

_C: Any = torch._C
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs", "lite")
# Packing costs a few runs of the model. So weights that keep changing are packed only this often.
CALLS_BETWEEN_PACKINGS = 8
# So does a recording. More shapes than a workspace can hold must not keep replacing one another.
MEETINGS_WHEN_FULL = 16


def compile_graph(
    module: fx.GraphModule,
    example_inputs: list[Any],
    *,
    mode: str = "default",
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """Inductor's modes are accepted, since libraries pass them to any backend, and do nothing."""
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}; got {mode!r}")
    options = {"pack_weights": True} | (options or {})
    if len(options) > 1 or not isinstance(options["pack_weights"], bool):
        raise ValueError(f"options may only set 'pack_weights' to True or False, got {options}")
    if not is_on_in_thread():
        raise RuntimeError(
            "the tilewise backend must be given to torch.compile itself, which then runs the whole "
            f"call under the switch; that did not happen here, in PyTorch {torch.__version__}"
        )
    copy = prepared(module)
    return CompiledGraph(module, *copy, options["pack_weights"]) if copy else module.forward


run_under_switch(compile_graph)
trace_literally()
keep_eager_paths()


class CompiledGraph:
    """It keeps no weight alive: those are inputs, and may belong to any model of one class."""

    def __init__(
        self, original: fx.GraphModule, copy: fx.GraphModule, numbers: list[int], packs: bool
    ) -> None:
        self.original, self.numbers, self.packs = original, numbers, packs
        self.unfused = self.fused = copy  # until the first call
        nodes = copy.graph.find_nodes(op="get_attr")
        self.constants = tuple(attrgetter(node.target)(copy) for node in nodes)
        self.weights: dict[int, Any] = {}  # each input's use
        examples = (x.meta.get("example_value") for x in copy.graph.find_nodes(op="placeholder"))
        self.wanted_when_traced = {
            i for i, x in enumerate(examples) if getattr(x, "requires_grad", False)
        }
        self.calls_until_packing = 0
        self.meetings = OrderedDict[int, float]()  # with the latest shapes that have no program

    def __call__(self, *args: Any) -> Any:
        # A mode, such as `audit`, or a transform must see each operator.
        is_watched = _C._len_torch_dispatch_stack() or _C._are_functorch_transforms_active()
        if is_watched or forward_ad._current_level >= 0 or self.wants_new_gradients(args):
            return self.original.forward(*args)
        if self.numbers:
            args = tuple(x.item() if i in self.numbers else x for i, x in enumerate(args))
        inputs = args + self.constants
        signature, packings = signature_of(inputs, PACKINGS)
        if signature is None:
            return self.fused.forward(*args)
        self.calls_until_packing -= 1
        if self.fused is self.unfused:
            with noting_uses(inputs) as weights:
                outputs, self.fused = run_and_fuse(self.unfused, args)
            self.weights = weights if self.packs else {}
            self.pack(inputs)
            return outputs
        if self.calls_until_packing < 0 and len(packings) < len(self.weights):
            self.pack(inputs)
            signature, packings = signature_of(inputs, PACKINGS)
        try:
            workspace = IDLE.pop()
        except IndexError:  # more threads are at work than there are cores
            return self.fused.forward(*args)
        try:
            machine = runtime.machine(True)
            planned_for = machine.cores, machine.wake_nanoseconds, runtime.target()
            key = id(self), planned_for, torch.is_inference_mode_enabled(), signature
            if program := workspace.find(key):
                return program(inputs)
            return self.run_anew(workspace, key, args, packings)
        finally:
            IDLE.append(workspace)

    def wants_new_gradients(self, args: tuple[Any, ...]) -> bool:
        """Some releases of Dynamo do not trace again when a frozen parameter is thawed."""
        if not torch.is_grad_enabled():
            return False
        wanted = {i for i, x in enumerate(args) if getattr(x, "requires_grad", False)}
        return not wanted <= self.wanted_when_traced

    def pack(self, inputs: tuple[Any, ...]) -> None:
        self.calls_until_packing = CALLS_BETWEEN_PACKINGS
        pack_in_use([(inputs[index], use) for index, use in self.weights.items()])

    def run_anew(self, workspace: Workspace, key: Any, args: Any, packings: list[Any]) -> Any:
        """Shapes that never come again, as with a growing cache, are not worth a recording."""
        digest = hash(key)
        meetings = self.meetings.pop(digest, 0)
        if meetings >= (MEETINGS_WHEN_FULL if workspace.is_full else 1):
            inputs = args + self.constants
            outputs, recording = record(self.fused.forward, args, inputs)
            with suppress(Unrepeatable):
                # Another thread may have packed a weight meanwhile, which the key would not show.
                if recording and signature_of(inputs, PACKINGS)[0] == key[-1]:
                    workspace.add(key, recording, len(inputs), (self, *packings))
                    return outputs
            meetings = -math.inf  # it is no use trying again
        else:
            outputs = self.fused.forward(*args)
        self.meetings[digest] = meetings + 1
        with suppress(KeyError):  # another thread has emptied it
            while len(self.meetings) > MAX_PROGRAMS:
                self.meetings.popitem(last=False)
        return outputs
