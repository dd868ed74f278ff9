# Products of a stack of small matrices, each a single block.
#
# Choosing a tile takes longer than a 4 x 4 product, so each tile is chosen once and
# then run at the same place in a few matrices.

from gemm.block cimport Block
from gemm.kernels.finish cimport finish
from gemm.kernels.shape cimport MAX_ACCUMULATORS, MR
from gemm.kernels.tiles cimport Prefetcher, even_height, run_chains
from gemm.problem cimport StackAxis
from math.convert cimport bytes_of, real_format
from simd cimport LANES, prefetch, vec


cdef inline void prefetch_next_batch(
    const Block* block, const StackAxis* batch, Py_ssize_t offset, Py_ssize_t stop
) noexcept nogil:
    while offset < stop:
        prefetch(block.a.data + batch.size * batch.a_step + offset)
        prefetch(block.b.data + batch.size * batch.b_step + offset)
        prefetch(block.out.data + batch.size * batch.out_step + offset)
        offset += 64


cdef inline void stacked_tile(
    const Block* first, const StackAxis* axis, int rows, int vectors, Py_ssize_t row,
    Py_ssize_t column, Py_ssize_t tail, Py_ssize_t back,
) noexcept nogil:
    cdef Block block = first[0]
    cdef StackAxis steps = axis[0]
    cdef vec sums[MAX_ACCUMULATORS]
    cdef Prefetcher idle
    cdef Py_ssize_t _item
    # A strip's first tile fetches its share of every operand, taking them to be of one size.
    cdef Py_ssize_t start = bytes_of(row * max(block.columns, block.depth))
    cdef Py_ssize_t stop = 0 if column else start + bytes_of(rows * max(block.columns, block.depth))
    idle.ahead.runs, block.partial.data = 0, NULL
    block.finishes = block.alpha != 1 or block.addend.data != NULL or block.relu
    for _item in range(steps.size):
        prefetch_next_batch(&block, &steps, start, stop)
        run_chains(
            &block, &idle, sums, rows, vectors, row, column, tail, back, real_format(), False,
            False,
        )
        finish(&block, sums, rows, vectors, row, column, tail, back, False)
        block.a.data += steps.a_step
        block.b.data += steps.b_step
        block.out.data += steps.out_step


cdef inline void stacked_strip(
    const Block* block, const StackAxis* axis, int rows, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t column = 0, left = block.columns
    while left > LANES:
        stacked_tile(block, axis, rows, 2, row, column, LANES, bytes_of(max(2 * LANES - left, 0)))
        column += 2 * LANES
        left -= 2 * LANES
    if left > 0:
        stacked_tile(block, axis, rows, 1, row, column, left, 0)


cdef inline void multiply_stack(const Block* block, const StackAxis* axis) noexcept nogil:
    cdef Py_ssize_t row = 0, rows
    while row < block.rows:
        rows = even_height(block.rows - row)
        if rows == 1:
            stacked_strip(block, axis, 1, row)
        elif rows == 2:
            stacked_strip(block, axis, 2, row)
        elif rows == 3:
            stacked_strip(block, axis, 3, row)
        elif rows == 4:
            stacked_strip(block, axis, 4, row)
        elif MR > 4 and rows == 5:
            stacked_strip(block, axis, 5, row)
        elif MR > 5:
            stacked_strip(block, axis, 6, row)
        row += rows
