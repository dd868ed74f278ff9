# cython: binding=False, always_allow_keywords=False
"""New tensors for the results of the PyTorch switch, more quickly than Python could make them."""

from runtime.formats cimport FORMATS, NO_FORMAT
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport shape_of

import torch

cdef list DTYPES = [getattr(torch, FORMATS[format].name.decode()) for format in range(NO_FORMAT)]
cdef object empty_strided = None  # found at first use, since the RoI layers import this module too


cpdef empty(tuple shape, dtype, bint channels_last=False):
    """A contiguous tensor, or one that would be if its axis 1 were its last."""
    global empty_strided
    if empty_strided is None:  # a third of the cost of `torch.empty`; it ignores the default device
        empty_strided = torch._C._dynamo.guards._empty_strided_cpu
    cdef list strides = list(shape)
    cdef size_t step = 1  # if it wraps, PyTorch refuses the size
    cdef Py_ssize_t axis
    if channels_last:
        strides[1], step = 1, max(<size_t>shape[1], <size_t>1)
    for axis in range(len(shape) - 1, -1, -1):
        if not (channels_last and axis == 1):
            strides[axis] = step
            step *= max(<size_t>shape[axis], <size_t>1)
    return empty_strided(shape, tuple(strides), dtype)


def into_new_tensor(Call call not None, bint channels_last=False):
    """Gives the call such a tensor for its result, and returns the call."""
    call.out = empty(shape_of(call.result), DTYPES[call.result.format], channels_last)
    call.adopt(call.out)
    return call
