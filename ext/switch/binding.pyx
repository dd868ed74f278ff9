# cython: binding=False, always_allow_keywords=False
"""New tensors for the results of the PyTorch switch, more quickly than Python could make them."""

from runtime.formats cimport FORMATS, NO_FORMAT
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport shape_of

import torch

cdef list DTYPES = [getattr(torch, FORMATS[format].name.decode()) for format in range(NO_FORMAT)]
cdef object empty_strided = None  # found at first use, since the RoI layers import this module too


cpdef empty(tuple shape, dtype):
    """A contiguous tensor."""
    global empty_strided
    if empty_strided is None:  # a third of the cost of `torch.empty`; it ignores the default device
        empty_strided = torch._C._dynamo.guards._empty_strided_cpu
    cdef list strides = list(shape)
    cdef size_t step = 1  # if it wraps, PyTorch refuses the size
    cdef Py_ssize_t axis
    for axis in range(len(shape) - 1, -1, -1):
        strides[axis] = step
        step *= max(<size_t>shape[axis], <size_t>1)
    return empty_strided(shape, tuple(strides), dtype)


def into_new_tensor(Call call not None):
    """Gives the call a contiguous tensor for its result, and returns the call."""
    call.out = empty(shape_of(call.result), DTYPES[call.result.format])
    call.adopt(call.out)
    return call
