"""Reads PyTorch's tensors through DLPack, as views for a native call or as ndarrays.

`numpy.from_dlpack` takes several times as long, refuses bfloat16, and may give a read-only view.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from runtime.formats cimport FORMATS, NO_FORMAT, Format
from runtime.settings cimport tw_private_note_pytorch
from runtime.view cimport MAX_AXES, element_count
from tilewise._native.runtime cimport array_on

import sys

cnp.import_array()

cdef enum:
    CPU = 1

# DLPack's `DLTensor`, with which the struct in a capsule named "dltensor" begins.
cdef struct Exported:
    char* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t type_code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in elements, or NULL for C order
    uint64_t byte_offset

# DLPack's `DLPackExchangeAPI`, of major version 1, as far as it is used here.
cdef struct Exchange:
    uint32_t major, minor
    void* older
    void* owning_functions[3]
    int (*describe)(void* tensor, Exported* described) except -1

# PyTorch has one table for reading and one for writing, which ends a storage's copy-on-write state.
cdef const Exchange* for_reading = NULL
cdef const Exchange* for_writing = NULL
cdef PyTypeObject* tensor_type = NULL

cdef double nothing  # what an empty tensor's view points to, since NULL means "absent" to a driver


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class Loan:
    """The base of an array on a tensor's memory, which it keeps alive."""

    cdef object owner


def view(capsule):
    """A writable array on the memory of a tensor that any version of PyTorch has exported."""
    cdef View described
    read_exported(&described, <const Exported*>PyCapsule_GetPointer(capsule, "dltensor"))
    return lent_array(&described, capsule)


def view_tensor(tensor):
    """The same without a capsule, and so far quicker, for the PyTorch that the switch needs."""
    cdef View described
    describe_tensor(&described, tensor, True)
    return lent_array(&described, tensor)


cdef lent_array(const View* view, owner):
    cdef Loan loan = Loan.__new__(Loan)
    loan.owner = owner
    try:
        return array_on(view, loan)
    except ValueError as error:  # its shape is too large for NumPy
        raise BufferError(error) from None


cdef bint is_pytorchs(operand) noexcept:
    cdef PyObject* owner = <PyObject*>operand
    while owner != NULL and cnp.PyArray_Check(<object>owner):
        owner = cnp.PyArray_BASE(<cnp.ndarray>owner)
    if owner == <PyObject*>operand:
        return tensor_type != NULL and PyObject_TypeCheck(operand, tensor_type)
    return owner != NULL and type(<object>owner) is Loan


cdef const Exchange* exchange_of(kind) except NULL:
    cdef const Exchange* table = <const Exchange*>PyCapsule_GetPointer(
        kind.__dlpack_c_exchange_api__, "dlpack_exchange_api"
    )
    if table.major != 1 or table.describe == NULL:
        raise BufferError("its version of DLPack is unknown")
    return table


cdef int describe_tensor(View* view, tensor, bint is_written) except -1:
    global for_reading, for_writing, tensor_type
    cdef Exported exported
    if tensor_type == NULL:
        torch = sys.modules["torch"]
        read_only = getattr(torch.utils.dlpack, "ReadOnlyTensorWrapper", torch.Tensor)
        for_reading, for_writing = exchange_of(read_only), exchange_of(torch.Tensor)
        kind = torch.Tensor
        tensor_type = <PyTypeObject*>kind
    if not PyObject_TypeCheck(tensor, tensor_type):
        raise TypeError(f"expected an array or a tensor, got {type(tensor).__name__}")
    try:
        (for_writing if is_written else for_reading).describe(<void*>tensor, &exported)
    except RuntimeError as error:
        raise BufferError(error) from None
    return read_exported(view, &exported)


cdef Format format_of(const Exported* tensor) except -1:
    cdef Format format
    for format in range(NO_FORMAT if tensor.lanes == 1 else 0):
        if FORMATS[format].dlpack_code == tensor.type_code:
            if 8 * FORMATS[format].size == tensor.bits:
                return format
    raise BufferError("NumPy has no such dtype")


cdef int read_exported(View* view, const Exported* tensor) except -1:
    cdef size_t dense_step = tensor.bits // 8
    cdef int axis
    tw_private_note_pytorch()
    if tensor.ndim > MAX_AXES:
        raise BufferError(f"it has more than {MAX_AXES} dimensions")
    view.data = tensor.data + tensor.byte_offset
    view.format, view.ndim = format_of(tensor), tensor.ndim
    for axis in reversed(range(tensor.ndim)):
        view.shape[axis], view.steps[axis] = tensor.shape[axis], dense_step
        if tensor.strides != NULL:
            view.steps[axis] = tensor.strides[axis] * (tensor.bits // 8)
        dense_step *= tensor.shape[axis]
    if tensor.device_type != CPU or (tensor.data == NULL and element_count(view)):
        raise BufferError("it has no values in the CPU's memory")
    if tensor.data == NULL:
        view.data = <char*>&nothing
    return 0
