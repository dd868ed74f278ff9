# cython: binding=False, always_allow_keywords=False
"""The loop in which a compiled model runs its recorded steps again.

A run has a list of slots, for the tensors that differ from one run to the next: the inputs, the
outputs and what PyTorch's operators allocate. The last slot holds the arena, where all else lies.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.ref cimport PyObject, Py_DECREF, Py_INCREF
from libc.string cimport memcpy

from runtime cimport Watch
from runtime.formats cimport FORMATS, NO_FORMAT, item_size
from runtime.view cimport MAX_AXES, View, same_shape
from tilewise._native.calls cimport Call, Operand
from tilewise._native.dlpack cimport describe_tensor
from tilewise._native.runtime cimport shape_of, watch_signals

import torch

from tilewise._native.conv import ConvPanels
from tilewise._native.gemm import PackedPanels, QuantizedPanels

cdef extern from "Python.h":
    int PyByteArray_Resize(bytearray array, Py_ssize_t size) except -1

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter
cdef object storage_address = torch._C._storage_address, is_marked = torch._C._is_cow_tensor
cdef dict FORMAT_OF = {getattr(torch, FORMATS[i].name.decode()): i for i in range(NO_FORMAT)}
# Older releases of PyTorch take any use of DLPack for a write, which would drop a packed copy.
cdef bint READING_CLEARS_MARKS = not hasattr(torch.utils.dlpack, "ReadOnlyTensorWrapper")


def signature_of(tuple inputs not None, dict packings not None):
    """Bytes that hold all that a recording may depend on, and the packings that are still good.

    The signature is None if an input is neither a plain tensor nor a number.
    """
    cdef bytearray facts = bytearray()
    cdef list packed = []
    cdef dict first_on = {}  # for each storage, the first input on it and that input's address
    cdef View view
    cdef double number
    cdef Py_ssize_t index, first, start
    cdef Py_ssize_t[6] header  # a kind, then what its branch puts there
    for index in range(len(inputs)):
        x, header[:] = inputs[index], [0, 0, 0, 0, 0, 0]
        if type(x) is Parameter or type(x) is Tensor:
            try:
                storage = storage_address(x)
                packing = packings.get(storage)
                if packing is not None and not is_marked(x):
                    packing = None
                    packings.pop(storage, None)
                if packing is not None and READING_CLEARS_MARKS:
                    describe_slowly(&view, x)
                else:
                    describe_tensor(&view, x, False)
            except (BufferError, RuntimeError):  # it has no dense storage on the CPU
                return None, packed
            first, start = <tuple>first_on.setdefault(storage, (index, <Py_ssize_t>view.data))
            header[0], header[1] = view.format, view.ndim
            header[2], header[3] = first, <Py_ssize_t>view.data - start
            if packing is not None:
                header[4], header[5] = <Py_ssize_t><PyObject*>packing, <Py_ssize_t>view.data
                packed.append(packing)
        elif type(x) is float:
            header[0], number = -1, x
            memcpy(&header[1], &number, sizeof(number))
        elif (type(x) is int or type(x) is bool) and abs(x) < 2**62:
            header[0], header[1], header[2] = -2, x, type(x) is bool
        else:
            return None, packed
        extend(facts, header, 6)
        if header[0] >= 0:
            extend(facts, view.shape, view.ndim)
            extend(facts, view.steps, view.ndim)
    return bytes(facts), packed


cdef int describe_slowly(View* view, tensor) except -1:
    if tensor.ndim > MAX_AXES or tensor.dtype not in FORMAT_OF:
        raise BufferError
    view.format, view.ndim = FORMAT_OF[tensor.dtype], tensor.ndim
    view.data = <char*><size_t>torch._C._data_address(tensor)
    view.data += <Py_ssize_t>tensor.storage_offset() * item_size(view.format)
    for axis, (size, stride) in enumerate(zip(tensor.shape, tensor.stride())):
        view.shape[axis], view.steps[axis] = size, stride * item_size(view.format)
    return 0


cdef int extend(bytearray facts, const Py_ssize_t* numbers, int count) except -1:
    cdef Py_ssize_t size = len(facts)
    PyByteArray_Resize(facts, size + count * sizeof(Py_ssize_t))
    memcpy(PyByteArray_AS_STRING(facts) + size, numbers, count * sizeof(Py_ssize_t))
    return 0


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
    """Takes from a call that has run its tensors, so that it keeps none alive.

    For each such operand it gives the tensor, whether it is written, and whether it holds a
    quantised matrix. It gives None, and leaves the call alone, if some other memory could change.
    """
    cdef dict tensors = {}
    cdef int i
    if call.destination is not None or call.result.format == NO_FORMAT:
        return None
    for i in range(call.count):
        owner = <object>call.operands[i].owner
        if isinstance(owner, Tensor):
            tensors[i] = owner, call.operands[i].is_written, False
        elif type(owner) is QuantizedPanels and isinstance(owner.buffer, Tensor):
            tensors[i] = owner.buffer, False, True
        elif type(owner) not in (float, PackedPanels, ConvPanels):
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
    """A call whose tensors were taken. Each place is an operand, a slot and an offset in bytes, or
    None for the quantised matrix in that slot."""

    cdef Call call
    cdef list places

    def __init__(self, Call call not None, list places not None):
        self.call, self.places = call, places

    cdef int run(self, list slots, char* arena) except -1:
        cdef Call call = self.call
        cdef Watch watch = watch_signals()
        cdef Py_ssize_t index, slot
        cdef Operand* operand
        cdef View view
        for index, slot, offset in self.places:
            operand, view.data = &call.operands[index], arena
            if offset is None:  # its shape is among its values, which no signature covers
                call.describe(&view, QuantizedPanels(slots[slot]), False)
                if not same_shape(&view, &operand.view):
                    raise ValueError(
                        f"the quantised matrix must have shape {shape_of(&operand.view)}, "
                        f"got {shape_of(&view)}"
                    )
            elif slot < len(slots) - 1:
                describe_tensor(&view, slots[slot], operand.is_written)
            operand.view.data = view.data + (0 if offset is None else <Py_ssize_t>offset)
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
