# Depthwise convolution. Each lane is a channel, with weights of its own, and adds as GEMM does.

from conv.epilogue cimport Ending
from conv.kernels.ending cimport end_rows
from gemm.block cimport Block
from gemm.kernels.finish cimport finish_vector
from gemm.kernels.shape cimport CHAINS_IN_FLIGHT
from math.convert cimport bytes_of, real_format
from math.copy cimport panel_offset
from simd cimport LANES, fma, keep_order, load, opaque, splat, vec


cdef inline void depthwise_strip(const Block* block, int rows, Py_ssize_t row) noexcept nogil:
    cdef const char* patches[CHAINS_IN_FLIGHT]
    cdef const char* weights
    cdef vec sums[CHAINS_IN_FLIGHT]
    cdef vec weight
    cdef Py_ssize_t column = 0, place, tap
    cdef int i
    for i in range(rows):
        patches[i] = opaque(block.a.data + block.row_places[row + i])
    while column < block.columns:
        weights = block.b.data + panel_offset(column, block.panel_step, real_format())
        for i in range(rows):
            sums[i] = splat(0)
            keep_order()  # or this may become a memset, and the sums then stay in memory
        for tap in range(block.depth):
            weight = load(weights + block.places[tap].b)
            place = block.places[tap].a + bytes_of(column)
            for i in range(rows):
                sums[i] = fma(load(patches[i] + place), weight, sums[i])
        finish_vector(block, sums, rows, row, column)
        column += LANES


cdef inline void multiply_depthwise(const Block* shared, const Ending* ending) noexcept nogil:
    cdef Block block = shared[0]  # a copy, which the compiler knows that stores leave alone
    cdef Py_ssize_t row = 0, rows
    while row < block.rows:
        if row + CHAINS_IN_FLIGHT <= block.rows:
            rows = CHAINS_IN_FLIGHT
            depthwise_strip(&block, CHAINS_IN_FLIGHT, row)
        else:
            rows = 1
            depthwise_strip(&block, 1, row)
        if ending != NULL:
            end_rows(ending, &shared.out, row, rows, block.columns)
        row += rows
