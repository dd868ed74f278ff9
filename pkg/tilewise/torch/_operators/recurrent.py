"""Overrides of `nn.LSTM` and `nn.GRU` in inference.

They round exactly where PyTorch's unfused layers do. They are quicker than those because a step's
calls are planned once, and then run again and again on the same few buffers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewise._native import runtime
from tilewise._native.calls import Call
from tilewise._native.dlpack import view_tensor
from tilewise._native.elementwise import ElementwiseCall
from tilewise._native.gemm import PackedPanels, ProductCall
from tilewise._plans import Planner
from tilewise._tiling.elementwise import plan_elementwise
from tilewise._tiling.gemm import plan_gemm
from tilewise.torch._operators.results import FLOATS, empty
from tilewise.torch._switch.registry import Unsupported, overrides_composite

_PACK_FROM = 4  # steps, which repay the packing of the weights
# The inputs are multiplied a stretch of steps at a time, into a buffer that stays in the cache.
_STRETCH_ROWS, _STRETCH_STEPS = 256, 32

Action = Callable[[], object]
Matrix = Tensor | PackedPanels
Span = tuple[int, int]  # a number of steps, and the number of sequences that last through them


class _Weights(NamedTuple):
    """Those of one direction of one layer."""

    of_input: Matrix
    of_state: Matrix
    input_bias: Tensor | None
    state_bias: Tensor | None
    projection: Matrix | None

    def packed(self) -> "_Weights":
        packed: list[Any] = [
            PackedPanels(view_tensor(x).T) if isinstance(x, Tensor) and x.ndim == 2 else x
            for x in self
        ]
        return _Weights(*packed)


def _planned(planner: Planner, call: Call, out: Tensor) -> Action:
    call.write_to(out)
    return partial(call.run, planner(call.sizes, runtime.machine(True)))


def _function(name: str, x: Tensor, out: Tensor) -> Action:
    return _planned(plan_elementwise, ElementwiseCall(name, (x,)), out)


def _linear(x: Tensor, weight: Matrix, bias: Tensor | None, out: Tensor) -> Action:
    return _planned(plan_gemm, ProductCall(x, weight, bias, None, True), out)


def _lstm_steps(weights: _Weights, from_inputs: Tensor, h: Tensor, c: Tensor) -> list[Action]:
    """For each matrix of `from_inputs`, an action that advances the state in place."""
    rows, size = c.shape
    gates, spare = empty((rows, 4 * size), c.dtype), empty((rows, size), c.dtype)
    i, f, g, o = gates.chunk(4, 1)
    i_and_f = gates[:, : 2 * size]
    multiply = _linear(h, weights.of_state, weights.state_bias, gates)
    open_i_and_f, open_o = _function("sigmoid", i_and_f, i_and_f), _function("sigmoid", o, o)
    squash_g = _function("tanh", g, spare)
    unprojected = h if weights.projection is None else spare
    squash_c = _function("tanh", c, unprojected)
    project = None if weights.projection is None else _linear(spare, weights.projection, None, h)

    def step(from_input: Tensor) -> None:
        multiply()
        gates.add_(from_input)
        open_i_and_f()
        squash_g()
        open_o()
        c.mul_(f).add_(spare.mul_(i))
        squash_c()
        unprojected.mul_(o)
        if project:
            project()

    return [partial(step, each) for each in from_inputs.unbind()]


def _gru_steps(weights: _Weights, from_inputs: Tensor, h: Tensor) -> list[Action]:
    rows, size = h.shape
    gates = empty((rows, 3 * size), h.dtype)
    r, z, n = gates.chunk(3, 1)
    r_and_z = gates[:, : 2 * size]
    multiply = _linear(h, weights.of_state, weights.state_bias, gates)
    open_r_and_z, squash_n = _function("sigmoid", r_and_z, r_and_z), _function("tanh", n, n)

    def step(for_r_and_z: Tensor, for_n: Tensor) -> None:
        multiply()
        r_and_z.add_(for_r_and_z)
        open_r_and_z()
        n.mul_(r).add_(for_n)
        squash_n()
        h.sub_(n).mul_(z).add_(n)

    shares = (each.unbind() for each in from_inputs.split_with_sizes([2 * size, size], 2))
    return [partial(step, *each) for each in zip(*shares, strict=True)]


def _run_span(
    x: Tensor, weights: _Weights, state: list[Tensor], out: Tensor, is_backward: bool
) -> None:
    """Steps that all have the same sequences. `x` and `out` are [step, sequence, feature]."""
    count, rows, _ = x.shape
    length = min(count, _STRETCH_STEPS, max(_STRETCH_ROWS // rows, 1))
    h, order = state[0], -1 if is_backward else 1
    from_inputs = empty((length, rows, (len(state) + 2) * state[-1].size(1)), x.dtype)
    steps = (_lstm_steps if len(state) == 2 else _gru_steps)(weights, from_inputs, *state)
    outputs = out.unbind()
    for start in range(0, count, length)[::order]:
        stretch = x if length == count else x[start : start + length]
        size = stretch.size(0)
        shares = from_inputs if size == length else from_inputs[:size]
        _linear(stretch, weights.of_input, weights.input_bias, shares)()
        for t in range(size)[::order]:
            steps[t]()
            outputs[start + t].copy_(h)


def _run_direction(
    x: Tensor,
    spans: list[Span],
    weights: _Weights,
    state: list[Tensor],
    out: Tensor,
    is_backward: bool,
) -> None:
    """`x` and `out` have a row for each token, one step after another."""
    if sum(count for count, _ in spans) >= _PACK_FROM:
        weights = weights.packed()
    tokens = [count * rows for count, rows in spans]
    parts = list(zip(spans, x.split_with_sizes(tokens), out.split_with_sizes(tokens), strict=True))
    for (count, rows), inputs, outputs in parts[::-1] if is_backward else parts:
        inputs, outputs = inputs.view(count, rows, -1), outputs.view(count, rows, -1)
        _run_span(inputs, weights, [each[:rows] for each in state], outputs, is_backward)


def _checked_weights(
    x: Tensor,
    states: Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    directions: int,
) -> list[_Weights]:
    """For each direction of each layer. An LSTM has two states, and a GRU one."""
    count, output_size, size = len(states[0]), states[0].size(2), states[-1].size(2)
    gates, projects = (len(states) + 2) * size, output_size != size
    each = 2 + 2 * has_biases + projects
    if len(parameters) != count * each:
        raise Unsupported
    found = []
    for i in range(count):
        own = parameters[i * each : (i + 1) * each]
        width = x.size(1) if i < directions else directions * output_size
        shapes = [(gates, width), (gates, output_size), *[(gates,)] * 2 * has_biases]
        if [p.shape for p in own] != shapes + [(output_size, size)] * projects:
            raise Unsupported
        input_bias, state_bias = own[2:4] if has_biases else (None, None)
        projection = own[-1] if projects else None
        found.append(_Weights(own[0], own[1], input_bias, state_bias, projection))
    return found


def _run_layers(
    x: Tensor,
    spans: list[Span],
    initial: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
) -> tuple[Tensor, ...]:
    """The last layer's outputs, and the final states."""
    if not isinstance(initial, Tensor) and len(initial) != 2:
        raise Unsupported
    states = [initial] if isinstance(initial, Tensor) else list(initial)
    directions, operands = 1 + is_bidirectional, (x, *states, *parameters)
    if (dropout and is_training and layers > 1) or torch.is_autocast_enabled("cpu"):
        raise Unsupported
    if x.dtype not in FLOATS or any(p.dtype is not x.dtype or not p.numel() for p in operands):
        raise Unsupported
    if any(s.ndim != 3 or s.shape[:2] != (layers * directions, spans[0][1]) for s in states):
        raise Unsupported
    weights = _checked_weights(x, states, parameters, has_biases, directions)
    states = [s.clone(memory_format=torch.contiguous_format) for s in states]
    for layer in range(layers):
        outputs = empty((len(x), directions * states[0].size(2)), x.dtype)
        for direction, out in enumerate(outputs.chunk(directions, 1)):
            i = layer * directions + direction
            _run_direction(x, spans, weights[i], [s[i] for s in states], out, direction == 1)
        x = outputs
    return x, *states


@overrides_composite("aten::lstm.input")
@overrides_composite("aten::gru.input")
def of_equal_lengths(x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    *arguments, is_batch_first = rest
    if x.ndim != 3 or not x.numel():
        raise Unsupported
    x = x.transpose(0, 1) if is_batch_first else x
    steps, rows, _ = x.shape
    outputs, *states = _run_layers(x.flatten(0, 1), [(steps, rows)], *arguments)
    outputs = outputs.view(steps, rows, -1)
    return outputs.transpose(0, 1) if is_batch_first else outputs, *states


@overrides_composite("aten::lstm.data")
@overrides_composite("aten::gru.data")
def of_packed_sequences(x: Tensor, batch_sizes: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    if x.ndim != 2 or batch_sizes.ndim != 1 or batch_sizes.dtype is not torch.int64:
        raise Unsupported
    sizes = batch_sizes.tolist()
    if not sizes or sizes != sorted(sizes, reverse=True) or sizes[-1] < 1 or sum(sizes) != len(x):
        raise Unsupported
    spans = [(len(list(alike)), rows) for rows, alike in groupby(sizes)]
    return _run_layers(x, spans, *arguments)
