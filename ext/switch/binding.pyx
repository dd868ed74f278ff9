"""What the PyTorch switch does for every operator, and shortcuts for a model's usual calls.

Each product flushes the caches, so that in Python these would cost several microseconds a call.
A shortcut gives what the operator's override would, or None to leave the call to it. It runs no
Python frame, which `torch.compile` would trace.
"""

cimport cython
cimport numpy as cnp

from runtime.formats cimport FORMATS, NO_FORMAT
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport shape_of

import ml_dtypes
import numpy
import torch

from tilewise._native import rows
from tilewise._native.dlpack import view_tensor
from tilewise._native.runtime import machine
from tilewise._tiling.attention import plan_attention
from tilewise._tiling.rows import plan_rows

cnp.import_array()

cdef dict TORCH_FLOATS = {
    cnp.NPY_FLOAT16: torch.float16,
    numpy.dtype(ml_dtypes.bfloat16).num: torch.bfloat16,
    cnp.NPY_FLOAT: torch.float32,
    cnp.NPY_DOUBLE: torch.float64,
}
cdef list DTYPES = [getattr(torch, FORMATS[format].name.decode()) for format in range(NO_FORMAT)]
cdef object view = view_tensor
cdef object RowCall = rows.RowCall
cdef object AttentionCall = rows.AttentionCall
cdef Py_ssize_t KEY_LIMIT = rows.KEY_LIMIT, HEAD_SIZE_LIMIT = rows.HEAD_SIZE_LIMIT
cdef object empty_like = torch.empty_like, is_flash_allowed = torch._C._get_flash_sdp_enabled
# A third of the cost of `torch.empty`, and deaf to the default device.
cdef object empty_strided = torch._C._dynamo.guards._empty_strided_cpu


cpdef empty(tuple shape, dtype):
    """A contiguous tensor."""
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


@cython.final
@cython.auto_pickle(False)
cdef class Shortcut:
    """Calls `quick`, with `context` before the arguments, and `general` if that gives None."""

    cdef object quick, general
    cdef tuple context

    def __cinit__(self, general, quick, *context):
        self.general, self.quick, self.context = general, quick, context

    def __call__(self, *args, **kwargs):
        try:
            result = self.quick(*(self.context + args), **kwargs)
            if result is not None:
                return result
        except BufferError:  # NumPy cannot view a tensor
            pass
        return self.general(*args, **kwargs)


cdef torch_float(cnp.ndarray array):
    """Its tensor's dtype, or None unless it holds floats along some axis."""
    if cnp.PyArray_NDIM(array) == 0 or cnp.PyArray_SIZE(array) == 0:
        return None
    return TORCH_FLOATS.get(cnp.PyArray_TYPE(array))


cdef list sizes_of(cnp.ndarray array):
    return [cnp.PyArray_DIM(array, axis) for axis in range(cnp.PyArray_NDIM(array))]


cdef Py_ssize_t row_length(cnp.ndarray array) noexcept:
    return cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1)


cdef bint fits(cnp.ndarray parameter, int ndim, Py_ssize_t length, cnp.ndarray x) noexcept:
    return parameter is None or (
        cnp.PyArray_TYPE(parameter) == cnp.PyArray_TYPE(x) and cnp.PyArray_NDIM(parameter) == ndim
        and cnp.PyArray_DIM(parameter, 0) == length
    )


cdef view_or_none(tensor):
    return None if tensor is None else view(tensor)


cdef run_rows(call, list shape, dtype):
    result = empty(tuple(shape), dtype)
    call.write_to(view(result))
    call.run(plan_rows(call.sizes, machine()))
    return result


def reduce(str function, x, dim, bint keepdim=False, *, dtype=None):
    if dtype is not None:
        return None
    cdef cnp.ndarray values = view(x)
    cdef int ndim = cnp.PyArray_NDIM(values)
    dtype = torch_float(values)
    if dtype is None or dim is None or len(dim) != 1 or not -ndim <= dim[0] < ndim:
        return None
    cdef int axis = (dim[0] + ndim) % ndim
    shape = sizes_of(values)
    shape[axis:axis + 1] = [1] if keepdim else []
    return run_rows(RowCall(function, values, axis), shape, dtype)


def layer_norm(x, row_shape, weight=None, bias=None, double eps=1e-5, cudnn_enable=True):
    cdef cnp.ndarray values = view(x), factors = view_or_none(weight), terms = view_or_none(bias)
    dtype = torch_float(values)
    if dtype is None or len(row_shape) != 1 or row_shape[0] != row_length(values):
        return None
    if not fits(factors, 1, row_length(values), values):
        return None
    if not fits(terms, 1, row_length(values), values):
        return None
    return run_rows(RowCall("layer_norm", values, -1, factors, terms, eps), sizes_of(values), dtype)


cdef bint are_heads(cnp.ndarray x, cnp.ndarray q) noexcept:
    """Of the batch, size and dtype of q's, with contiguous rows."""
    return (
        fits(x, 4, q.shape[0], q) and 0 < x.shape[1] and 0 < x.shape[2] <= KEY_LIMIT
        and x.shape[3] == q.shape[3] <= HEAD_SIZE_LIMIT
        and x.strides[3] == cnp.PyArray_ITEMSIZE(x) and x.shape[3] > 1
    )


cdef bint masks_scores(cnp.ndarray mask, cnp.ndarray q, cnp.ndarray k) noexcept:
    cdef int axis
    if cnp.PyArray_NDIM(mask) != 4 or cnp.PyArray_TYPE(mask) != cnp.NPY_BOOL:
        return False
    for axis in range(3):
        if mask.shape[axis] not in (1, q.shape[axis]):
            return False
    return mask.shape[3] == k.shape[2]


def attention(
    q, k, v, mask=None, double dropout=0, bint causal=False, *, scale=None, bint enable_gqa=False
):
    """For calls that PyTorch would give to its flash kernel, whose result is laid out like q."""
    cdef cnp.ndarray queries = view(q), keys = view(k), values = view(v), seen = view_or_none(mask)
    if dropout or torch_float(queries) is None or not is_flash_allowed():
        return None
    if not (are_heads(queries, queries) and are_heads(keys, queries) and are_heads(values, keys)):
        return None
    if keys.shape[1] != values.shape[1] or keys.shape[2] != values.shape[2]:
        return None
    if queries.shape[1] % keys.shape[1] if enable_gqa else queries.shape[1] != keys.shape[1]:
        return None
    if seen is not None and (causal or not masks_scores(seen, queries, keys)):
        return None
    result = empty_like(q)
    call = AttentionCall(queries, keys, values, seen, causal, scale)
    call.write_to(view(result))
    call.run(plan_attention(call.sizes, machine()))
    return result
