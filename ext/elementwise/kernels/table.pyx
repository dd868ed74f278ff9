"""The elementwise kernels of one target and precision."""

from elementwise.kernels.compare cimport find_key, tally_tile
from elementwise.kernels.complex cimport complex_isclose_tile, split_tile
from elementwise.kernels.isclose cimport isclose_tile
from elementwise.problem cimport ElementwiseKernels
from elementwise.function_tiles cimport list_tiles
from math.convert cimport gather, scatter
from runtime.formats cimport Format, item_size
from simd cimport real

cdef ElementwiseKernels kernels


cdef void gather_tile(void* to, const char* source, Py_ssize_t n, Format format) noexcept nogil:
    gather(<real*>to, source, item_size(format), n, format)


cdef void scatter_tile(char* to, const void* source, Py_ssize_t n, Format format) noexcept nogil:
    scatter(to, item_size(format), <const real*>source, n, format)


cdef extern const void* kernel_table() noexcept nogil:
    list_tiles(kernels.tiles)
    kernels.isclose = isclose_tile
    kernels.complex_isclose = complex_isclose_tile
    kernels.split = split_tile
    kernels.tally = tally_tile
    kernels.find_key = find_key
    kernels.gather = gather_tile
    kernels.scatter = scatter_tile
    return &kernels
