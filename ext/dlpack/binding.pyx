"""Views a DLPack capsule, or a tensor, as an ndarray.

`numpy.from_dlpack` takes several times as long, refuses bfloat16, and may give a read-only view.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF, PyTypeObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from runtime.settings cimport tw_private_note_pytorch

import ml_dtypes
import numpy

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* kind, cnp.dtype stolen_dtype, int ndim, const cnp.npy_intp* shape,
        const cnp.npy_intp* strides, void* data, int flags, void* parent
    )

cdef enum:
    CPU = 1
    MAX_AXES = 64  # NumPy's limit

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
    int64_t* strides
    uint64_t byte_offset

# DLPack's `DLPackExchangeAPI`, of major version 1, as far as it is used here.
cdef struct Exchange:
    uint32_t major, minor
    void* older
    void* owning_functions[3]
    int (*describe)(void* tensor, Exported* described) except -1

cdef const Exchange* exchange = NULL

cdef dict DTYPES = {
    code << 8 | 8 * numpy.dtype(kind).itemsize: numpy.dtype(kind)
    for code, kinds in {
        0: "bhil", 1: "BHIL", 2: "efd", 4: [ml_dtypes.bfloat16], 5: "FD", 6: "?"
    }.items()
    for kind in kinds
}


def view(capsule):
    """A writable view, which keeps the capsule, and through it the memory, alive."""
    return array_of(<const Exported*>PyCapsule_GetPointer(capsule, "dltensor"), capsule)


def view_tensor(tensor):
    """The same without a capsule, and so far quicker, for the PyTorch that the switch needs."""
    global exchange
    cdef Exported described
    if exchange == NULL:
        table = type(tensor).__dlpack_c_exchange_api__
        exchange = <const Exchange*>PyCapsule_GetPointer(table, "dlpack_exchange_api")
    if exchange.major != 1 or exchange.describe == NULL:
        raise BufferError("its version of DLPack is unknown")
    try:
        exchange.describe(<void*>tensor, &described)
        return array_of(&described, tensor)
    except (RuntimeError, ValueError) as error:  # the second: its shape is too large for NumPy
        raise BufferError(error) from None


cdef array_of(const Exported* tensor, owner):
    cdef cnp.npy_intp strides[MAX_AXES]
    cdef bint is_empty = False
    cdef int axis
    cdef cnp.dtype dtype = DTYPES.get(tensor.type_code << 8 | tensor.bits)
    tw_private_note_pytorch()
    if dtype is None or tensor.lanes != 1:
        raise BufferError("NumPy has no such dtype")
    if tensor.ndim > MAX_AXES:
        raise BufferError(f"it has more than {MAX_AXES} dimensions")
    for axis in range(tensor.ndim):
        is_empty |= tensor.shape[axis] == 0
        if tensor.strides != NULL:
            strides[axis] = tensor.strides[axis] * (tensor.bits // 8)
    if tensor.device_type != CPU or (tensor.data == NULL and not is_empty):
        raise BufferError("it has no values in the CPU's memory")
    if is_empty:
        return numpy.empty([tensor.shape[axis] for axis in range(tensor.ndim)], dtype)

    Py_INCREF(dtype)
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, tensor.ndim, <const cnp.npy_intp*>tensor.shape,
        &strides[0] if tensor.strides != NULL else NULL, tensor.data + tensor.byte_offset,
        cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    cnp.set_array_base(array, owner)
    return array
