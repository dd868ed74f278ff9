"""Turns a recording into a program: gives each buffer its memory, and makes the views once."""

from bisect import insort
from typing import Any

import torch
from torch import Tensor

from tilewise._native.replay import Late, NativeStep, OperatorStep, Step, bound, run_steps
from tilewise.torch._compile.recording import (
    Buffer,
    Layout,
    Native,
    Operator,
    Place,
    Recording,
    Unrepeatable,
    leaves,
    mapped,
)
from tilewise.torch._switch.local import keys_of

# Beyond this, a model's time is all in its kernels, so it runs without a program.
MAX_ARENA_BYTES = 2**28
_ALIGNMENT = 64  # that of PyTorch's own tensors
_AUTOGRAD = keys_of("AutogradCPU")
_empty_strided = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]


class Program:
    """Its native calls and its arena serve one thread at a time."""

    def __init__(self, recording: Recording, input_count: int, arena: Tensor) -> None:
        steps = [step for step in recording.steps if not _is_folded(step)]
        uses = [[x for x in _places_of(step) if x.buffer.constant is None] for step in steps]
        self.arena, self.typed_arenas = arena, dict[torch.dtype, Tensor]()
        self.slots: dict[Buffer, int] = {}
        self.layouts: dict[Buffer, Layout] = {}  # of the tensor in a buffer's slot
        self.steps: list[Step] = []
        outputs: list[Place] = [*leaves(recording.outputs, Place)]
        last_uses = {place.buffer: at for at, places in enumerate(uses) for place in places}
        last_uses |= {place.buffer: len(uses) for place in outputs}
        returned = {place.buffer: place.layout for place in reversed(outputs + recording.lent)}
        self.slot_count = input_count
        for buffer in last_uses:
            if buffer.input is not None:
                self.slots[buffer] = buffer.input
            elif buffer.given or buffer in returned:
                self.slots[buffer], self.slot_count = self.slot_count, self.slot_count + 1
            if buffer in self.slots:
                self.layouts[buffer] = buffer.given or _whole(buffer, returned[buffer])
        # Gradients were off wherever such a buffer was read, and `svdvals`, for one, asks.
        self.allows_grad = not any(buffer.is_trainable for buffer in last_uses)
        self.offsets, size = _laid_out(uses, last_uses, self.slots)
        if size > MAX_ARENA_BYTES:
            raise Unrepeatable
        if size > arena.untyped_storage().nbytes():  # other programs' views follow the storage
            arena.untyped_storage().resize_(size)
        unmade = {buffer for buffer in returned if not buffer.given}
        for at, (step, places) in enumerate(zip(steps, uses, strict=True)):
            buffers = {place.buffer for place in places}
            self.allocate(buffers & unmade)
            unmade -= buffers
            self.steps.append(self.step_for(step, places))
            self.steps[-1].spent = [
                self.slots[x] for x in buffers if x in self.slots and last_uses[x] == at
            ]
        self.allocate(unmade)
        distinct = {id(x): x for x in recording.outputs}
        self.outputs = [mapped(x, Place, self.tensor_for) for x in distinct.values()]
        self.order = [[*distinct].index(id(x)) for x in recording.outputs]

    def __call__(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        slots = [*inputs, *[None] * (self.slot_count - len(inputs)), self.arena]
        is_grad_on = self.allows_grad and torch.is_grad_enabled()
        with torch._C._ExcludeDispatchKeyGuard(_AUTOGRAD), torch.set_grad_enabled(is_grad_on):
            run_steps(self.steps, slots)
        outputs = bound(self.outputs, slots)
        return tuple(outputs[at] for at in self.order)

    def allocate(self, buffers: set[Buffer]) -> None:
        """Whatever outlives a run gets new memory in each."""
        for buffer in buffers:
            dtype, shape, strides, _ = self.layouts[buffer]
            result = None, self.slots[buffer], dtype, shape, strides
            args = shape, strides, dtype
            self.steps.append(OperatorStep(_empty_strided, args, {}, [result], False))

    def step_for(self, step: Native | Operator, places: list[Place]) -> Step:
        if isinstance(step, Native):
            return self.native_step_for(step)
        args = mapped(step.args, Place, self.tensor_for)
        kwargs = {name: mapped(x, Place, self.tensor_for) for name, x in step.kwargs.items()}
        results = [(at, self.slots[x.buffer], *x.layout[:3]) for at, x in step.results.items()]
        has_late = any(place.buffer in self.slots for place in places)
        return OperatorStep(step.function, args, kwargs, results, has_late)

    def native_step_for(self, step: Native) -> Step:
        addresses: list[tuple[int, int, int | None]] = []
        for operand, place in step.places.items():
            if operand not in step.quantized:
                addresses.append((operand, *self.address_of(place)))
            elif place.input is not None:
                addresses.append((operand, place.input, None))
            else:
                raise Unrepeatable
        return NativeStep(step.call, addresses)

    def address_of(self, place: Place) -> tuple[int, int]:
        """A slot, and the bytes from the first element of its tensor."""
        start = place.layout.offset * place.layout.dtype.itemsize
        if place.buffer not in self.slots:
            return self.slot_count, self.offsets[place.buffer] + start
        whole = self.layouts[place.buffer]
        return self.slots[place.buffer], start - whole.offset * whole.dtype.itemsize

    def tensor_for(self, place: Place) -> Tensor | Late:
        dtype, shape, strides, offset = place.layout
        if place.input is not None:
            return Late(place.input)
        if (constant := place.buffer.constant) is not None:
            whole_constant = _empty_strided((0,), (1,), dtype).set_(constant.untyped_storage())
            return whole_constant.as_strided(shape, strides, offset)  # type: ignore[no-any-return]
        if place.buffer in self.slots:
            slot, whole = self.slots[place.buffer], self.layouts[place.buffer]
            if dtype is not whole.dtype:
                raise Unrepeatable
            if place.layout == whole and place.buffer.input is None:
                return Late(slot)
            return Late(slot, shape, strides, offset - whole.offset)
        if dtype not in self.typed_arenas:
            self.typed_arenas[dtype] = _empty_strided((0,), (1,), dtype)
            self.typed_arenas[dtype].set_(self.arena.untyped_storage())
        offset += self.offsets[place.buffer] // dtype.itemsize
        return self.typed_arenas[dtype].as_strided(shape, strides, offset)


def new_arena() -> Tensor:
    with torch.inference_mode(False):
        return torch.empty(_ALIGNMENT, dtype=torch.uint8, device="cpu")


def _places_of(step: Native | Operator) -> list[Place]:
    if isinstance(step, Native):
        return [*step.places.values()]
    return [*leaves((step.args, *step.kwargs.values(), *step.results.values()), Place)]


def _is_folded(step: Native | Operator) -> bool:
    """Whether its result can be kept from the recording. Ask of each step in order, since a buffer
    is no constant if one that it was made from has since proved to be none."""
    if isinstance(step, Native) or step.fills is None:
        return False
    if any(place.buffer.constant is None for place in _places_of(step)):
        step.fills.constant = None
    return step.fills.constant is not None


def _whole(buffer: Buffer, output: Layout) -> Layout:
    """The output's own layout if it spans the buffer, or else a flat one."""
    count = buffer.nbytes // output.dtype.itemsize
    steps = zip(output.shape, output.strides, strict=True)
    span = 1 + sum((size - 1) * stride for size, stride in steps) if all(output.shape) else 0
    return (
        output if span == count and not output.offset else Layout(output.dtype, (count,), (1,), 0)
    )


def _laid_out(
    uses: list[list[Place]], last_uses: dict[Buffer, int], elsewhere: dict[Buffer, int]
) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset in the arena, and the arena's size. It takes the first gap that fits."""
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int, int]] = []  # a start, an end and a last use
    size = 0
    for at, places in enumerate(uses):
        live = [each for each in live if each[2] >= at]
        for buffer, *_ in places:
            if buffer not in offsets and buffer not in elsewhere:
                start, length = 0, -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT
                for taken, end, _ in live:
                    if start + length <= taken:
                        break
                    start = max(start, end)
                insort(live, (start, start + length, last_uses[buffer]))
                offsets[buffer], size = start, max(size, start + length)
    return offsets, size
