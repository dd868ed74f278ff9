# GEMM's micro-kernel, compiled to gather its operands through the block's tables.

from conv.epilogue cimport Ending
from conv.kernels.ending cimport end_rows
from gemm.block cimport Block
from gemm.kernels.shape cimport CHAINS_IN_FLIGHT, MR, NR_VECTORS
from gemm.kernels.tiles cimport Prefetcher, even_height, spread, strip, tile
from runtime.inlining cimport out_of_line
from simd cimport LANES


# Each height is a function of its own, so that each gets the registers to itself.

cdef inline void gather_1(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 1, row, True)


cdef inline void gather_2(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 2, row, True)


cdef inline void gather_3(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 3, row, True)


cdef inline void gather_4(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 4, row, True)


cdef inline void gather_5(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 5, row, True)


cdef inline void gather_6(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    strip(block, fetcher, 6, row, True)


# So is each width of a block with few channels, whose only tile would otherwise be a strip's last.

cdef inline void narrow_1(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    tile(block, fetcher, CHAINS_IN_FLIGHT, 1, row, 0, True)


cdef inline void narrow_2(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    tile(block, fetcher, MR, 2, row, 0, True)


cdef inline void narrow_3(const Block* block, Prefetcher* fetcher, Py_ssize_t row) noexcept nogil:
    out_of_line()
    tile(block, fetcher, MR, 3, row, 0, True)


cdef inline void multiply_gathered(const Block* block, const Ending* ending) noexcept nogil:
    cdef Py_ssize_t row = 0, rows
    cdef size_t vectors = (block.columns + LANES - 1) // LANES
    cdef Prefetcher fetcher
    fetcher.ahead.runs = 0
    if block.ahead.runs:
        fetcher = spread(block.ahead, block, block.rows)
    while row < block.rows:
        rows = even_height(block.rows - row)
        if vectors == 1 and block.rows - row >= CHAINS_IN_FLIGHT:
            rows = CHAINS_IN_FLIGHT
            narrow_1(block, &fetcher, row)
        elif NR_VECTORS > 2 and vectors == 2 and rows == MR:
            narrow_2(block, &fetcher, row)
        elif NR_VECTORS > 3 and vectors == 3 and rows == MR:
            narrow_3(block, &fetcher, row)
        elif MR > 4 and rows == 6:
            gather_6(block, &fetcher, row)
        elif MR > 4 and rows == 5:
            gather_5(block, &fetcher, row)
        elif rows == 4:
            gather_4(block, &fetcher, row)
        elif rows == 3:
            gather_3(block, &fetcher, row)
        elif rows == 2:
            gather_2(block, &fetcher, row)
        else:
            gather_1(block, &fetcher, row)
        if ending != NULL:
            end_rows(ending, &block.out, row, rows, block.columns)
        row += rows
