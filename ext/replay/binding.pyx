# cython: binding=False, always_allow_keywords=False
"""The loop in which a compiled model runs its recorded steps again.

A run has a list of slots, for the tensors that differ from one run to the next: the inputs, the
outputs and what PyTorch's operators allocate. The last slot holds the arena, where all else lies.
"""

cimport cython
from cpython.ref cimport PyObject, Py_DECREF, Py_INCREF

from runtime cimport Watch
from runtime.formats cimport NO_FORMAT
from runtime.view cimport View
from tilewise._native.calls cimport Call, Operand
from tilewise._native.dlpack cimport describe_tensor
from tilewise._native.runtime cimport watch_signals

import torch

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter
cdef object storage_address = torch._C._storage_address, is_marked = torch._C._is_cow_tensor


def signature_of(tuple inputs not None, dict packings not None):
    """All that a recording may depend on, and the inputs' packings that are still good.

    The signature is None if an input is neither a plain tensor nor a number.
    """
    cdef list facts = [], packed = []
    cdef dict first_on = {}  # for each storage, the first input on it and that input's address
    cdef View view
    cdef int axis
    for index, x in enumerate(inputs):
        if type(x) is int:
            facts.append(x)
            continue
        if type(x) is float or type(x) is bool:
            facts.append(repr(x))  # which tells -0.0 from 0.0, and True from 1
            continue
        if type(x) is not Parameter and type(x) is not Tensor:
            return None, packed
        try:
            describe_tensor(&view, x, False)
        except BufferError:
            return None, packed
        facts.append(view.format)
        facts.append(view.ndim)
        for axis in range(view.ndim):
            facts.append(view.shape[axis])
            facts.append(view.steps[axis])
        storage, address = storage_address(x), <Py_ssize_t>view.data
        first, start = <tuple>first_on.setdefault(storage, (index, address))
        if first is not index:
            facts.append((first, address - start))
        packing = packings.get(storage)
        if packing is not None and is_marked(x):
            facts.append((None, id(packing), address))
            packed.append(packing)
        elif packing is not None:
            packings.pop(storage, None)
    return tuple(facts), packed


@cython.final
@cython.auto_pickle(False)
cdef class Late:
    """The tensor in a slot or, given a shape, a view that starts `offset` elements after it."""

    cdef Py_ssize_t slot, offset
    cdef object shape, strides

    def __cinit__(self, Py_ssize_t slot, shape=None, strides=None, Py_ssize_t offset=0):
        self.slot, self.shape, self.strides, self.offset = slot, shape, strides, offset


cpdef bound(template, list slots):
    """A copy with a tensor for each `Late`, inside lists and tuples too."""
    cdef Late late
    if type(template) is Late:
        late = <Late>template
        tensor = slots[late.slot]
        if late.shape is None:
            return tensor
        return tensor.as_strided(late.shape, late.strides, tensor.storage_offset() + late.offset)
    if type(template) is list:
        return [bound(each, slots) for each in <list>template]
    if type(template) is tuple:
        return tuple([bound(each, slots) for each in <tuple>template])
    return template


@cython.auto_pickle(False)
cdef class Step:
    cdef public list spent  # the slots that no later step reads

    def __cinit__(self):
        self.spent = []

    cdef int run(self, list slots, char* arena) except -1:
        raise NotImplementedError


def take_tensors(Call call not None):
    """Takes from a call that has run its tensors, by operand, so that it keeps none alive.

    Gives None, and leaves the call as it was, if it also has memory that is no tensor's.
    """
    cdef dict tensors = {}
    cdef int i
    if call.destination is not None or call.result.format == NO_FORMAT:
        return None
    for i in range(call.count):
        owner = <object>call.operands[i].owner
        if isinstance(owner, Tensor):
            tensors[i] = owner, call.operands[i].is_written
        elif hasattr(owner, "__array_interface__"):
            return None
    for i in tensors:
        Py_INCREF(None)
        Py_DECREF(<object>call.operands[i].owner)
        call.operands[i].owner = <PyObject*>None
    call.out = None
    return tensors


@cython.final
@cython.auto_pickle(False)
cdef class NativeStep(Step):
    """A call whose tensors were taken. Each place is an operand, a slot and an offset in bytes."""

    cdef Call call
    cdef list places

    def __init__(self, Call call not None, list places not None):
        self.call, self.places = call, places

    cdef int run(self, list slots, char* arena) except -1:
        cdef Call call = self.call
        cdef Watch watch = watch_signals()
        cdef Py_ssize_t index, slot, offset
        cdef Operand* operand
        cdef View view
        for index, slot, offset in self.places:
            operand, view.data = &call.operands[index], arena
            if slot < len(slots) - 1:
                describe_tensor(&view, slots[slot], operand.is_written)
            operand.view.data = view.data + offset
        watch.beside_pytorch = call.beside_pytorch
        call.compute(call.plan, &watch)
        return 0


@cython.final
@cython.auto_pickle(False)
cdef class OperatorStep(Step):
    """One of PyTorch's functions. Each of `results` is a position among the tensors that it
    returns, the slot for that tensor, and the dtype, shape and strides that it had."""

    cdef object function
    cdef tuple args
    cdef dict kwargs
    cdef list results
    cdef bint has_late

    def __init__(self, function, tuple args, dict kwargs, list results, bint has_late):
        self.function, self.args, self.kwargs = function, args, kwargs
        self.results, self.has_late = results, has_late

    cdef int run(self, list slots, char* arena) except -1:
        args, kwargs = self.args, self.kwargs
        if self.has_late:
            args = bound(args, slots)
            kwargs = {name: bound(each, slots) for name, each in kwargs.items()}
        returned = self.function(*args, **kwargs)
        for position, slot, dtype, shape, strides in self.results:
            tensor = returned if position is None else returned[position]
            if tensor.dtype is not dtype or tensor.shape != shape:
                raise RuntimeError(
                    f"{self.function} must give one shape and dtype for the same shapes of input: "
                    f"expected {shape} in {dtype}, got {tensor.shape} in {tensor.dtype}"
                )
            if tensor.stride() != strides:  # later steps count on the strides
                tensor = tensor.new_empty_strided(shape, strides).copy_(tensor)
            slots[slot] = tensor
        return 0


def run_steps(list steps not None, list slots not None):
    cdef View arena
    cdef Step step
    describe_tensor(&arena, slots[len(slots) - 1], True)
    for step in steps:
        step.run(slots, arena.data)
        for slot in step.spent:
            slots[slot] = None
