# Softmax of short rows that lie side by side, a row in each lane, in the same order as along a row.

from libc.math cimport INFINITY

from math.convert cimport read_run, write_run
from math.decay cimport decay
from math.matrix cimport Matrix, starting_at
from rows.kernels.softmax cimport log_of_sum
from rows.kernels.sums cimport CHAINS
from rows.problem cimport SOFTMAX
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, maximum, prefetch_far, real, splat, vec

cdef enum:
    BYTES_AHEAD = 128


cdef inline void softmax_lanes(
    Matrix x, Matrix out, Py_ssize_t rows, Py_ssize_t length, bint is_log
) noexcept nogil:
    cdef vec held[CHAINS]
    cdef vec chains[CHAINS]
    cdef vec largest = splat(-INFINITY), last
    cdef Py_ssize_t used = length, half = CHAINS // 2, i
    chains[0] = splat(0)
    for i in range(length):
        held[i] = splat(0)
        prefetch_far(x.data + i * x.column_step + BYTES_AHEAD)
        read_run(<real*>&held[i], x.data + i * x.column_step, x.row_step, rows, x.format)
        largest = maximum(held[i], largest)
    largest = largest + splat(0)  # never -0
    for i in range(length):
        prefetch_far(out.data + i * out.column_step + BYTES_AHEAD)
        chains[i] = decay(held[i] - largest)
        held[i] = held[i] - largest if is_log else chains[i]
    while half:
        for i in range(used - half):
            chains[i] = chains[i] + chains[i + half]
        used, half = min(used, half), half // 2
    last = log_of_sum(chains[0]) if is_log else splat(1) / chains[0]
    for i in range(length):
        held[i] = held[i] - last if is_log else held[i] * last
        write_run(out.data + i * out.column_step, out.row_step, <real*>&held[i], rows, out.format)


cdef inline void softmax_across(const RowTile* tile) noexcept nogil:
    """For rows with at most one element in each chain."""
    out_of_line()
    cdef Py_ssize_t row
    for row from 0 <= row < tile.rows by LANES:
        softmax_lanes(
            starting_at(tile.x, row, 0), starting_at(tile.out, row, 0),
            min(tile.rows - row, <Py_ssize_t>LANES), tile.length, tile.problem.function != SOFTMAX,
        )
