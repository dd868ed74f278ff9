# A tile of softmax or of a norm. Rows that are not contiguous reals pass through scratch.

from math.convert cimport bytes_of
from math.copy cimport write_matrix
from rows.kernels.norms cimport norm_rows
from rows.kernels.softmax cimport Rows, log_softmax_rows, softmax_rows
from rows.kernels.staging cimport is_ready, stage, staggered
from rows.problem cimport LOG_SOFTMAX, SOFTMAX
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport real


cdef inline size_t normalise_scratch(const RowTile* largest) noexcept nogil:
    if is_ready(largest.x.format, largest.x.column_step):
        if is_ready(largest.out.format, largest.out.column_step):
            return 0
    return bytes_of(largest.rows * staggered(largest.length))


cdef inline void normalise_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t pitch = staggered(tile.length)
    cdef Rows rows = Rows(
        tile.x.data, tile.out.data, tile.x.row_step, tile.out.row_step, tile.rows, tile.length
    )
    cdef bint writes_directly = is_ready(tile.out.format, tile.out.column_step)
    if not is_ready(tile.x.format, tile.x.column_step):
        stage(<real*>tile.scratch, pitch, tile.x, tile.rows, tile.length)
        rows.x, rows.x_step = tile.scratch, bytes_of(pitch)
    if not writes_directly:
        rows.y, rows.y_step = tile.scratch, bytes_of(pitch)
    if tile.problem.function == SOFTMAX:
        softmax_rows(&rows)
    elif tile.problem.function == LOG_SOFTMAX:
        log_softmax_rows(&rows)
    else:
        norm_rows(tile, &rows)
    if not writes_directly:
        write_matrix(&tile.out, rows.y, rows.y_step, tile.rows, tile.length, 0)
