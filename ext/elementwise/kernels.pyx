"""The elementwise kernels of one target and precision."""

from elementwise.problem cimport *
from simd cimport *

include "simd/convert.pxi"
include "functions.pxi"
include "isclose.pxi"

cdef Kernels kernels


cdef void gather_tile(void* to, const char* source, Py_ssize_t n, Format format) noexcept nogil:
    gather(<real*>to, source, item_size(format), n, format)


cdef void scatter_tile(char* to, const void* source, Py_ssize_t n, Format format) noexcept nogil:
    scatter(to, item_size(format), <const real*>source, n, format)


cdef extern const void* kernel_table() noexcept nogil:
    kernels.unary[<int>ACOSH] = <UnaryTile>acosh_tile
    kernels.unary[<int>NDTRI] = <UnaryTile>ndtri_tile
    kernels.unary[<int>NDTR] = <UnaryTile>ndtr_tile
    kernels.isclose = isclose_tile
    kernels.gather = gather_tile
    kernels.scatter = scatter_tile
    return &kernels
