# Finds and copies the values of borders in the caller's memory.

from math.matrix cimport Matrix
from roi.kernels.slabs cimport BlockCopy
from roi.problem cimport BorderValues
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport real


cdef inline char* border_address(
    const Tile* tile, const BorderValues* values, Py_ssize_t border
) noexcept nogil:
    """Borders are numbered 4 * box + side."""
    return (
        values.data + tile.image * values.image + tile.channel * values.channel
        + (border >> 2) * values.box + (border & 3) * values.side
    )


cdef inline void copy_boxes(
    BlockCopy copy, const Tile* tile, const BorderValues* values, Py_ssize_t first,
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
