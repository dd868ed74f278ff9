# Small products side by side, one in each lane. Every element of a and b is a row of `real`, with a
# column for each product, so nothing is broadcast and no lane is idle.

from gemm.block cimport Block
from gemm.kernels.finish cimport address, finish_columns
from math.convert cimport bytes_of
from math.matrix cimport Matrix
from simd cimport LANES, fma, keep_order, load, real, splat, vec

cdef enum:
    HEIGHT = 2
    WIDTH = 4


cdef inline void interleaved_tile(
    const Block* block, Py_ssize_t offset, Py_ssize_t row, Py_ssize_t column, int height, int width
) noexcept nogil:
    """A tile that overhangs the result repeats its last row or column."""
    cdef const char* a = block.a.data + offset
    cdef const char* b = block.b.data + offset
    cdef Py_ssize_t rows[HEIGHT]
    cdef Py_ssize_t columns[WIDTH]
    cdef vec sums[HEIGHT][WIDTH]
    cdef vec right
    cdef Py_ssize_t _p
    cdef int i, j
    for j in range(width):
        columns[j] = min(column + j, block.columns - 1)
    for i in range(height):
        rows[i] = min(row + i, block.rows - 1)
        for j in range(width):
            sums[i][j] = splat(0)
            keep_order()
    for _p in range(block.depth):
        for i in range(height):
            for j in range(width):
                right = load(b + columns[j] * block.b.column_step)
                sums[i][j] = fma(load(a + rows[i] * block.a.row_step), right, sums[i][j])
        a += block.a.column_step
        b += block.b.row_step
    for i in range(height):
        for j in range(width):
            (<vec*>block.chains)[rows[i] * block.columns + columns[j]] = sums[i][j]


cdef inline void interleaved_tiles(const Block* block, Py_ssize_t offset) noexcept nogil:
    cdef Py_ssize_t row = 0, column
    while row < block.rows:
        column = 0
        while column + 1 < block.columns:
            interleaved_tile(block, offset, row, column, HEIGHT, WIDTH)
            column += WIDTH
        if column < block.columns:
            interleaved_tile(block, offset, row, column, HEIGHT, 1)
        row += HEIGHT


cdef inline void multiply_interleaved(const Block* shared, Py_ssize_t items) noexcept nogil:
    cdef Block block = shared[0], ending = shared[0]
    cdef Py_ssize_t item = 0
    ending.rows, ending.columns = block.rows * block.columns, items
    while item < items:
        if ending.rows == 1:
            interleaved_tile(&block, bytes_of(item), 0, 0, 1, 1)
        else:
            interleaved_tiles(&block, bytes_of(item))
        finish_columns(&ending, <vec*>block.chains, item, min(item + LANES, items))
        item += LANES


cdef inline void add_up(
    const Matrix* totals, const Matrix* chains, Py_ssize_t rows, Py_ssize_t count, bint first
) noexcept nogil:
    cdef Py_ssize_t row, i
    cdef real total
    for row in range(rows):
        # -0 is the one number that changes nothing it is added to.
        total = -0.0 if first else (<real*>address(totals, row, 0))[0]
        for i in range(count):
            total += (<real*>address(chains, row, i))[0]
        (<real*>address(totals, row, 0))[0] = total
