# A tile of softmax or of a norm. Rows that are not contiguous reals pass through scratch.

from math.convert cimport bytes_of
from math.copy cimport write_matrix
from math.matrix cimport starting_at
from rows.kernels.columns cimport softmax_across, softmax_short
from rows.kernels.norms cimport norm_rows
from rows.kernels.softmax cimport SoftmaxRows, log_softmax_rows, softmax_rows
from rows.kernels.staging cimport is_ready, stage, staggered
from rows.kernels.sums cimport CHAINS
from rows.problem cimport LOG_SOFTMAX, SOFTMAX, is_side_by_side
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, real
from tiling.rows cimport TILE_ROWS


cdef inline bint runs_across(const RowTile* tile) noexcept nogil:
    return (
        tile.problem.function in (SOFTMAX, LOG_SOFTMAX) and tile.rows >= LANES
        and 0 < tile.length <= CHAINS and is_side_by_side(&tile.x) and is_side_by_side(&tile.out)
    )


cdef inline size_t normalise_scratch(const RowTile* largest) noexcept nogil:
    if is_ready(largest.x.format, largest.x.column_step):
        if is_ready(largest.out.format, largest.out.column_step):
            return 0
    return bytes_of(min(largest.rows, <Py_ssize_t>TILE_ROWS) * staggered(largest.length))


cdef inline void normalise_along(const RowTile* tile) noexcept nogil:
    cdef Py_ssize_t pitch = staggered(tile.length)
    cdef SoftmaxRows rows = SoftmaxRows(
        tile.x.data, tile.out.data, tile.x.row_step, tile.out.row_step, tile.rows, tile.length
    )
    cdef bint writes_directly = is_ready(tile.out.format, tile.out.column_step)
    cdef bint is_short = 0 < tile.length <= LANES and tile.rows == TILE_ROWS
    if not is_ready(tile.x.format, tile.x.column_step):
        stage(<real*>tile.scratch, pitch, tile.x, tile.rows, tile.length)
        rows.x, rows.x_step = tile.scratch, bytes_of(pitch)
    if not writes_directly:
        rows.y, rows.y_step = tile.scratch, bytes_of(pitch)
    if tile.problem.function in (SOFTMAX, LOG_SOFTMAX) and is_short:
        softmax_short(&rows, tile.problem.function == LOG_SOFTMAX)
    elif tile.problem.function == SOFTMAX:
        softmax_rows(&rows)
    elif tile.problem.function == LOG_SOFTMAX:
        log_softmax_rows(&rows)
    else:
        norm_rows(tile, &rows)
    if not writes_directly:
        write_matrix(&tile.out, rows.y, rows.y_step, tile.rows, tile.length, 0)


cdef inline void normalise_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef RowTile part = tile[0]
    cdef Py_ssize_t row
    if runs_across(tile):
        softmax_across(tile)
        return
    for row from 0 <= row < tile.rows by TILE_ROWS:
        part.x, part.out = starting_at(tile.x, row, 0), starting_at(tile.out, row, 0)
        part.rows = min(tile.rows - row, <Py_ssize_t>TILE_ROWS)
        part.number = tile.number + row * tile.problem.rows.number
        normalise_along(&part)
