"""What the PyTorch switch does for every operator.

Each product flushes the caches, so that in Python these would cost several microseconds a call.
"""

cimport numpy as cnp
from libc.string cimport memcpy

cnp.import_array()

cdef enum:
    SAMPLES = 16


def dense_strides(tuple shape not None):
    """In elements, of a contiguous tensor."""
    cdef list strides = list(shape)
    cdef size_t step = 1  # if it wraps, PyTorch refuses the size
    cdef Py_ssize_t axis
    for axis in range(len(shape) - 1, -1, -1):
        strides[axis] = step
        step *= max(<size_t>shape[axis], <size_t>1)
    return tuple(strides)


def place_of(cnp.ndarray matrix not None):
    """Equal for two matrices only if they are the same view of the same memory."""
    cdef Py_ssize_t place[6]
    if cnp.PyArray_NDIM(matrix) != 2:
        raise ValueError("matrix must have two dimensions")
    place[0], place[1] = <Py_ssize_t>cnp.PyArray_BYTES(matrix), cnp.PyArray_TYPE(matrix)
    place[2], place[3] = cnp.PyArray_DIM(matrix, 0), cnp.PyArray_DIM(matrix, 1)
    place[4], place[5] = cnp.PyArray_STRIDE(matrix, 0), cnp.PyArray_STRIDE(matrix, 1)
    return (<char*>place)[:sizeof(place)]


def samples_of(cnp.ndarray matrix not None):
    """The bytes of a few values along the diagonal from corner to corner."""
    cdef char samples[SAMPLES * 8]
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(matrix), row, column, i
    if cnp.PyArray_NDIM(matrix) != 2 or size > 8 or not cnp.PyArray_SIZE(matrix):
        raise ValueError("matrix must have two dimensions, and hold floats")
    for i in range(SAMPLES):
        row = (cnp.PyArray_DIM(matrix, 0) - 1) * i // (SAMPLES - 1)
        column = (cnp.PyArray_DIM(matrix, 1) - 1) * i // (SAMPLES - 1)
        memcpy(samples + i * size, cnp.PyArray_GETPTR2(matrix, row, column), size)
    return samples[:SAMPLES * size]
