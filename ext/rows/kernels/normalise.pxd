# A tile of softmax or of a norm. Rows that are not contiguous reals pass through scratch.

from math.convert cimport bytes_of
from rows.kernels.columns cimport softmax_across, softmax_short
from rows.kernels.norms cimport norm_rows
from rows.kernels.softmax cimport RealRows, log_softmax_rows, softmax_rows
from rows.kernels.staging cimport is_ready, stage, staggered, unstage
from rows.problem cimport CHAINS, LOG_SOFTMAX, SOFTMAX, RowProblem
from rows.tile cimport RowTile
from runtime.formats cimport item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, real
from tiling.rows cimport TILE_ROWS


cdef inline bint runs_across(const RowTile* tile) noexcept nogil:
    return (
        tile.problem.function in (SOFTMAX, LOG_SOFTMAX) and tile.rows >= LANES
        and 0 < tile.length <= CHAINS and tile.out.column_step != item_size(tile.out.format)
    )


cdef inline size_t normalise_scratch(const RowTile* largest) noexcept nogil:
    if is_ready(largest.x.format, largest.x.column_step):
        if is_ready(largest.out.format, largest.out.column_step):
            return 0
    return bytes_of(min(largest.rows, <Py_ssize_t>TILE_ROWS) * staggered(largest.length))


cdef inline void normalise_along(const RowTile* tile) noexcept nogil:
    cdef Py_ssize_t pitch = staggered(tile.length)
    cdef RealRows rows = RealRows(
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
        unstage(tile.out, <real*>rows.y, pitch, tile.rows, tile.length)


cdef inline void normalise_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef const RowProblem* problem = tile.problem
    cdef RowTile part = tile[0]
    cdef bint is_across = runs_across(tile)
    cdef Py_ssize_t height = tile.rows if is_across else TILE_ROWS, sheet, row
    for sheet in range(tile.sheets):
        for row from 0 <= row < tile.rows by height:
            part.x.data = tile.x.data + sheet * problem.sheets.x + row * problem.rows.x
            part.out.data = tile.out.data + sheet * problem.sheets.out + row * problem.rows.out
            part.statistics = tile.statistics + sheet * problem.sheets.statistics
            part.statistics += row * problem.rows.statistics
            part.rows = min(tile.rows - row, height)
            if is_across:
                softmax_across(&part)
            else:
                normalise_along(&part)
