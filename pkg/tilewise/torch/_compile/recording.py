"""Runs a graph on real tensors, and writes down the steps that computed something.

A dispatch key above all others shows the recorder each operator just as eager mode calls it, so
nothing is decomposed in another way. An override is run from here, and leaves its native calls. A
view leaves no step at all, only another place in a buffer. Any other operator is a step as it is.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from tilewise._native.calls import Call, overhear
from tilewise._native.replay import take_tensors
from tilewise.torch._switch.local import keys_of, unmasked
from tilewise.torch._switch.packing import PACKINGS
from tilewise.torch._switch.registry import OVERRIDES, Unsupported

_C: Any = torch._C
aten = torch.ops.aten

_KEY = "TESTING_ONLY_GenericMode"
_OWN_KEYS, _CPU_KEYS = keys_of(_KEY), keys_of("CPU")
_MAX_CONSTANT_BYTES = 2**13
_UNUSUAL_KEYS = ~keys_of("CPU", "AutogradCPU", "ADInplaceOrView", "AutocastCPU").raw_repr()


def _names(text: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in text.split())


# The modules of overrides whose path depends on shapes alone. The rest are replayed whole.
_FIXED_PATHS = frozenset(
    f"tilewise.torch._operators.{name}"
    for name in (
        *("attention", "convolution", "functions", "maps", "powers", "products", "rows"),
        *("statistics", "transformer"),
    )
)
# PyTorch builds these from overrides, and by the shapes alone.
_BUILT_FROM_OURS = _names("""
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d group_norm log_softmax matmul softmax
    upsample_bicubic2d upsample_bilinear2d upsample_nearest2d
""")
_ALLOCATING = _names("empty empty_like empty_strided new_empty new_empty_strided")
_COPYING = _names("_to_copy clone contiguous flatten reshape to type_as")  # unless they give a view
_ASKING_OF_LAYOUT = _names("_fused_sdp_choice is_same_size result_type")
# Views whose place may depend on values or on an address, and changes of a tensor's memory.
_NEVER_FIXED = _names("resize_ resize_as_ set_")
_VIEWS_BY_VALUE = _names("narrow tensor_split")
_VIEWS_BY_ADDRESS = _names("as_strided as_strided_")
# These take an `out`, and are called in half the time of the operator that each stands for.
_WITH_OUT: dict[Any, Callable[..., Any]] = {
    aten.add.Tensor: torch.add,
    aten.sub.Tensor: torch.sub,
    aten.mul.Tensor: torch.mul,
    aten.div.Tensor: torch.div,
    aten.neg.default: torch.neg,
    aten.rsqrt.default: torch.rsqrt,
    aten.cat.default: torch.cat,
    aten.where.self: torch.where,
    aten.hardswish.default: _C._nn.hardswish,
    aten.hardsigmoid.default: _C._nn.hardsigmoid,
}


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # in elements, from the start of the storage


@dataclass(eq=False)
class Buffer:
    """The memory of one storage."""

    nbytes: int
    given: Layout | None = None  # of the input or the operator's result that brings it, if any
    input: int | None = None
    is_trainable: bool = False
    constant: Tensor | None = None  # its tensor, if that may be the same in every run


class Place(NamedTuple):
    buffer: Buffer
    layout: Layout
    input: int | None = None  # if it is that very tensor


class Native(NamedTuple):
    call: Call
    places: dict[int, Place]  # by operand
    quantized: set[int]  # the operands that hold a quantised matrix


class Operator(NamedTuple):
    function: Callable[..., Any]
    args: Any  # with a place for each tensor
    kwargs: dict[str, Any]
    results: dict[int | None, Place]  # those that it allocates, by position, or None if alone
    fills: Buffer | None = None  # the one buffer that it writes, if that may be a constant


@dataclass
class Recording:
    steps: list[Native | Operator] = field(default_factory=list)
    outputs: Any = None
    lent: list[Place] = field(default_factory=list)  # to custom operators, which may keep them


class Unrepeatable(Exception):
    """The same steps might not be right for other values."""


def leaves(tree: Any, kind: type) -> Iterator[Any]:
    if isinstance(tree, kind):
        yield tree
    elif isinstance(tree, list | tuple):
        for each in tree:
            yield from leaves(each, kind)


def mapped(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, kind):
        return function(tree)
    if type(tree) in (list, tuple):
        return type(tree)(mapped(each, kind, function) for each in tree)
    return tree


def _layout(x: Tensor) -> Layout:
    return Layout(x.dtype, tuple(x.shape), x.stride(), int(x.storage_offset()))


def _is_plain(x: Tensor) -> bool:
    return not _C._dispatch_keys(x).raw_repr() & _UNUSUAL_KEYS and not x.is_complex()


@cache
def _inside_of(operator: Any) -> Callable[..., Any] | None:
    """What to run in the operator's place, so that its native calls are seen."""
    name = operator.name()
    if name in OVERRIDES:
        kernel = OVERRIDES[name]
        return kernel if getattr(kernel, "func", kernel).__module__ in _FIXED_PATHS else None
    if name == "tilewise::quantized_linear":
        return partial(operator.redispatch, _CPU_KEYS)
    key = _C.DispatchKey.CompositeImplicitAutograd
    if operator._schema.name in _BUILT_FROM_OURS and operator.has_kernel_for_dispatch_key(key):
        return partial(operator._op_dk, key)
    return None


class _Recorder:
    def __init__(self, inputs: tuple[Any, ...]) -> None:
        self.recording: Recording | None = Recording()
        self.steps = self.recording.steps
        self.buffers: dict[int, Buffer] = {}  # by the storage's address
        self.storages: list[StorageWeakRef] = []  # these keep the addresses taken, but no memory
        self.inputs = {id(x): i for i, x in enumerate(inputs) if isinstance(x, Tensor)}
        for index in self.inputs.values():
            if _C._storage_address(x := inputs[index]) not in self.buffers:
                self.buffers[_C._storage_address(x)] = Buffer(0, _layout(x), index, x.requires_grad)

    def is_known(self, x: Tensor) -> bool:
        return _C._storage_address(x) in self.buffers

    def is_input(self, x: Tensor) -> bool:
        return self.is_known(x) and self.buffers[_C._storage_address(x)].input is not None

    def new_place(self, x: Tensor, is_given: bool = False) -> Place:
        storage, layout = x.untyped_storage(), _layout(x)
        self.storages.append(StorageWeakRef(storage))  # type: ignore[no-untyped-call]
        buffer = Buffer(storage.nbytes(), layout if is_given else None)
        self.buffers[_C._storage_address(x)] = buffer
        return Place(buffer, layout)

    def place(self, x: Tensor) -> Place:
        buffer = self.buffers.get(_C._storage_address(x))
        if buffer is None:
            raise Unrepeatable
        return Place(buffer, _layout(x), self.inputs.get(id(x)))

    def places(self, tree: Any) -> Any:
        return mapped(tree, Tensor, self.place)

    def on_call(self, call: Call) -> None:
        if self.recording is None:
            return
        tensors = take_tensors(call) or {}
        for x, is_written, _ in tensors.values():
            if is_written and not self.is_known(x):
                self.new_place(x)
        if tensors and all(self.is_known(x) for x, *_ in tensors.values()):
            places = {i: self.place(x) for i, (x, *_) in tensors.items()}
            for place in places.values():  # a native step finds its operands in slots or the arena
                place.buffer.constant = None
            self.steps.append(Native(call, places, {i for i in tensors if tensors[i][2]}))
        else:
            self.recording = None

    def on_operator(self, operator: Any, args: Any, kwargs: Any) -> Any:
        tensors = [*leaves((args, *kwargs.values()), Tensor)]
        needs_grad = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        if needs_grad or torch.is_autocast_enabled("cpu") or not all(map(_is_plain, tensors)):
            self.recording = None
        inside = self.recording and _inside_of(operator)
        # PyTorch counts the writes to an input, so those go through its dispatcher.
        if inside and not (operator._schema.is_mutable and any(map(self.is_input, tensors))):
            try:
                return inside(*args, **kwargs)
            except (Unsupported, BufferError):
                pass
        sizes = [x.shape for x in tensors] if operator._schema.is_mutable else None
        with _C._ExcludeDispatchKeyGuard(_OWN_KEYS):
            result = overhear(None, operator, *args, **kwargs)
            try:
                if self.recording:
                    self.note(operator, args, kwargs, tensors, sizes, result)
            except Unrepeatable:
                self.recording = None
        return result

    def note(
        self, operator: Any, args: Any, kwargs: Any, tensors: list[Tensor], sizes: Any, result: Any
    ) -> None:
        name = operator._schema.name
        if name in _ASKING_OF_LAYOUT:
            return
        listed: Any = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
        results = {position: x for position, x in listed if x is not None}
        if not all(isinstance(x, Tensor) and _is_plain(x) for x in results.values()):
            raise Unrepeatable  # such as `item`, which hands a value to Python
        reshapes = torch.Tag.inplace_view in operator.tags
        if name in _NEVER_FIXED or (name in _VIEWS_BY_VALUE and len(tensors) > 1):
            raise Unrepeatable
        if (reshapes or name in _VIEWS_BY_ADDRESS) and self.is_input(args[0]):
            raise Unrepeatable
        if name == "aten::lift_fresh":  # `torch.tensor` has filled it without an operator
            self.add(Tensor.copy_, self.new_place(result), result.clone())
            self.note_constant(result, [])
            return
        storages = set(map(_C._storage_address, tensors))
        fresh = {at: x for at, x in results.items() if _C._storage_address(x) not in storages}
        if reshapes or (results and not fresh and sizes is None and operator.namespace == "aten"):
            return
        if sizes is not None and sizes != [x.shape for x in tensors]:  # an `out` was resized
            raise Unrepeatable
        if sizes is not None and storages & PACKINGS.keys():
            raise Unrepeatable  # with other values it may write, as an embedding's `max_norm` does
        if self.recording and operator.namespace not in ("aten", "tilewise"):
            self.recording.lent += [self.place(x) for x in tensors if not self.is_input(x)]
        if name in _ALLOCATING:
            self.new_place(result)
            return
        if name in _COPYING:
            buffer, layout, _ = self.new_place(result)
            if result.shape != args[0].shape:
                layout = _layout(result.view(args[0].shape))
            self.add(Tensor.copy_, Place(buffer, layout), self.place(args[0]))
        elif operator in _WITH_OUT:
            self.add(_WITH_OUT[operator], *self.places(args), **kwargs, out=self.new_place(result))
        else:
            args, kwargs = self.places(args), {key: self.places(x) for key, x in kwargs.items()}
            if len({*map(_C._storage_address, fresh.values())}) < len(fresh):
                raise Unrepeatable
            made = {at: self.new_place(x, is_given=True) for at, x in fresh.items()}
            self.steps.append(Operator(operator._op, args, kwargs, made))
        # A norm in training updates its statistics, though its schema does not say so.
        if sizes is not None or operator.namespace != "aten" or name.endswith("_norm"):
            for x in tensors:
                self.place(x).buffer.constant = None
        elif None in fresh and torch.Tag.nondeterministic_seeded not in operator.tags:
            self.note_constant(result, tensors)

    def note_constant(self, result: Tensor, operands: list[Tensor]) -> None:
        """Positions and masks are often made from nothing but sizes, by the last step."""
        buffer, step = self.place(result).buffer, self.steps[-1]
        is_fixed = all(self.place(x).buffer.constant is not None for x in operands)
        if is_fixed and buffer.nbytes <= _MAX_CONSTANT_BYTES and isinstance(step, Operator):
            buffer.constant, self.steps[-1] = result.detach(), step._replace(fills=buffer)

    def add(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.steps.append(Operator(function, args, kwargs, {}))

    def note_outputs(self, outputs: Any) -> None:
        places: dict[int, Place] = {}  # so that a tensor which is returned twice stays one

        def place(x: Any) -> Any:
            if x is None or type(x) in (int, float, bool, torch.Size):
                return x
            if not isinstance(x, Tensor):
                raise Unrepeatable
            # A program could not say what a new tensor or view is to autograd.
            if id(x) not in self.inputs and (x.requires_grad or self.place(x).buffer.is_trainable):
                raise Unrepeatable
            self.place(x).buffer.constant = None  # the caller may write to it
            return places.setdefault(id(x), self.place(x))

        try:
            if self.recording:
                self.recording.outputs = tuple(map(place, outputs))
        except Unrepeatable:
            self.recording = None


class _Current(threading.local):
    recorder: _Recorder


_current = _Current()
_library = torch.library.Library("_", "IMPL")  # type: ignore[no-untyped-call]
_library.fallback(  # type: ignore[no-untyped-call]
    lambda operator, /, *args, **kwargs: _current.recorder.on_operator(operator, args, kwargs), _KEY
)


def _modes() -> tuple[Any, ...]:
    return torch.is_grad_enabled(), _C._dispatch_tls_local_exclude_set().raw_repr()


def record(graph: Callable[..., Any], args: Any, inputs: Any) -> tuple[Any, Recording | None]:
    """The outputs of `graph(*args)`, and its steps if they will do for any values of `inputs`."""
    recorder, modes, key = _Recorder(inputs), _modes(), _C._dispatch_key_parse(_KEY)
    outer, _current.recorder = getattr(_current, "recorder", None), recorder
    try:
        with _C._IncludeDispatchKeyGuard(key), unmasked(key):
            outputs = overhear(recorder.on_call, graph, *args)
    finally:
        _current.recorder = outer  # type: ignore[assignment]
    recorder.note_outputs(outputs)
    return outputs, recorder.recording if modes == _modes() else None
