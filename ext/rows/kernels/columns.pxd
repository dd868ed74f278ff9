# Softmax of short rows, with a row in each lane, in the same order as along a row.

from libc.math cimport INFINITY

from math.convert cimport read_run, real_format, write_run
from math.copy cimport load_square
from math.exp_nonpositive cimport exp_nonpositive
from math.matrix cimport Matrix, starting_at
from rows.kernels.softmax cimport RealRows, log_of_sum, result_row, source_row
from rows.kernels.sums cimport fold_lanes
from rows.problem cimport CHAINS, SOFTMAX
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, maximum, prefetch_far, real, splat, store_first, transpose, vec
from tiling.rows cimport TILE_ROWS

cdef enum:
    BYTES_AHEAD = 128


cdef inline void softmax_lanes(vec* held, Py_ssize_t length, bint is_log) noexcept nogil:
    """In place, with one of each row's elements in each vector."""
    cdef vec chains[CHAINS]
    cdef vec largest = splat(-INFINITY), last
    cdef Py_ssize_t i
    for i in range(length):
        largest = maximum(held[i], largest)
    largest = largest + splat(0)  # never -0
    for i in range(length):
        chains[i] = exp_nonpositive(held[i] - largest)
        held[i] = held[i] - largest if is_log else chains[i]
    last = fold_lanes(chains, length)
    last = log_of_sum(last) if is_log else splat(1) / last
    for i in range(length):
        held[i] = held[i] - last if is_log else held[i] * last


cdef inline void softmax_columns(
    Matrix x, Matrix out, Py_ssize_t rows, Py_ssize_t length, bint is_log
) noexcept nogil:
    cdef vec held[CHAINS]
    cdef Py_ssize_t i
    for i in range(length):
        held[i] = splat(0)
        prefetch_far(x.data + i * x.column_step + BYTES_AHEAD)
        prefetch_far(out.data + i * out.column_step + BYTES_AHEAD)
        read_run(<real*>&held[i], x.data + i * x.column_step, x.row_step, rows, x.format)
    softmax_lanes(held, length, is_log)
    for i in range(length):
        write_run(out.data + i * out.column_step, out.row_step, <real*>&held[i], rows, out.format)


cdef inline void softmax_across(const RowTile* tile) noexcept nogil:
    """For rows that lie side by side, with at most one element in each chain."""
    out_of_line()
    cdef bint is_log = tile.problem.function != SOFTMAX
    cdef Matrix x, out
    cdef Py_ssize_t row
    for row from 0 <= row < tile.rows by LANES:
        x, out = starting_at(tile.x, row, 0), starting_at(tile.out, row, 0)
        if tile.length == 1 and row + LANES <= tile.rows:  # as constants, they remove every loop
            softmax_columns(x, out, LANES, 1, is_log)
        else:
            softmax_columns(x, out, min(tile.rows - row, <Py_ssize_t>LANES), tile.length, is_log)


cdef inline void softmax_short(const RealRows* given, bint is_log) noexcept nogil:
    """For TILE_ROWS rows that each fit in a vector, and are transposed."""
    out_of_line()
    cdef RealRows rows = given[0]
    cdef vec held[LANES]
    cdef Py_ssize_t row
    cdef int i
    for row from 0 <= row < TILE_ROWS by LANES:
        load_square(
            held, <const char*>source_row(&rows, row), rows.x_step, LANES, rows.length,
            real_format(),
        )
        softmax_lanes(held, rows.length, is_log)
        transpose(held)
        for i in range(LANES):
            store_first(result_row(&rows, row + i), held[i], rows.length)
