# Copies matrices between the caller's memory and scratch, whose columns are adjacent channels.

from math.convert cimport bytes_of
from math.copy cimport INDICES, ONWARD, read_matrix, write_matrix
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from roi.problem cimport BorderProblem, BorderValues, FeatureMap
from roi.tile cimport BoxTile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport real


cdef inline void read_block(
    Matrix block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    cdef Panels to = Panels(<char*>scratch, bytes_of(pitch), PANEL_BYTES)
    read_matrix(&to, &block, rows, columns, ONWARD | INDICES)


cdef inline void write_block(
    Matrix block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    write_matrix(&block, <char*>scratch, bytes_of(pitch), rows, columns, ONWARD | INDICES)


ctypedef void (*BlockCopy)(Matrix, real*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef inline char* border_address(
    const BoxTile* tile, const BorderValues* values, Py_ssize_t border
) noexcept nogil:
    """Borders are numbered 4 * box + side."""
    return (
        values.data + tile.image * values.image + tile.channel * values.channel
        + (border >> 2) * values.box + (border & 3) * values.side
    )


cdef inline void copy_boxes(
    BlockCopy copy, const BoxTile* tile, const BorderValues* values, Py_ssize_t first,
    Py_ssize_t count, real* scratch, Py_ssize_t pitch,
) noexcept nogil:
    """Copies the values of `count` boxes, a row of scratch for each border."""
    out_of_line()
    cdef Matrix block = Matrix(NULL, values.side, values.channel, values.format)
    cdef Py_ssize_t together = count if values.box == 4 * values.side else 1, box = 0
    while box < count:
        block.data = border_address(tile, values, 4 * (first + box))
        copy(block, scratch + 4 * box * pitch, pitch, 4 * together, tile.channels)
        box += together


cdef inline Py_ssize_t slab_side(const BoxTile* tile) noexcept nogil:
    """The reals in one side of a packed slab."""
    return (tile.problem.height + 1) * tile.row_pixels * tile.channel_block


cdef inline bint copy_slab(
    BlockCopy copy, const BoxTile* tile, Py_ssize_t first_row, Py_ssize_t rows
) noexcept nogil:
    """Copies rows between the feature map and a packed slab."""
    out_of_line()
    cdef const BorderProblem* problem = tile.problem
    cdef const FeatureMap* features = &problem.features
    cdef Matrix block = Matrix(NULL, features.column, features.channel, features.format)
    cdef Py_ssize_t pitch = tile.channel_block, side, y, x
    for side in range(4):
        for y in range(first_row, first_row + rows):
            for x in range(0, problem.width, 1024):
                block.data = (
                    features.data + tile.image * features.image + y * features.row
                    + (side * problem.channels + tile.channel) * features.channel
                    + x * features.column
                )
                copy(
                    block,
                    <real*>tile.slab + side * slab_side(tile) + (y * tile.row_pixels + x) * pitch,
                    pitch, min(problem.width - x, 1024), tile.channels,
                )
                if interrupted(problem.watch):
                    return False
    return True
