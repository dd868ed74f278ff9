# Copies between the caller's memory and scratch, where channels are adjacent. `_tiling/slabs.py`
# describes slabs and bands.

from math.convert cimport bytes_of
from math.copy cimport FAST_INT32, PREFETCH_NEXT_ROWS, read_matrix, write_matrix
from math.feature_map cimport FeatureMap
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport real

cdef enum:
    COPIED_AT_ONCE = 1024  # cells


cdef inline void read_to_scratch(
    const Matrix* block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns,
    bint onward,
) noexcept nogil:
    out_of_line()
    cdef Panels to = Panels(<char*>scratch, bytes_of(pitch), PANEL_BYTES)
    read_matrix(&to, block, rows, columns, (PREFETCH_NEXT_ROWS if onward else 0) | FAST_INT32)


cdef inline void read_block(
    Matrix block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    read_to_scratch(&block, scratch, pitch, rows, columns, True)


cdef inline void read_patch(
    Matrix block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """The same, when the rows that follow are not wanted next."""
    out_of_line()
    read_to_scratch(&block, scratch, pitch, rows, columns, False)


cdef inline void write_block(
    Matrix block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    write_matrix(
        &block, <char*>scratch, bytes_of(pitch), rows, columns, PREFETCH_NEXT_ROWS | FAST_INT32
    )


ctypedef void (*BlockCopy)(Matrix, real*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef inline void* claim(const Tile* tile, size_t* used, size_t size) noexcept nogil:
    cdef size_t start = used[0]
    used[0] += (size + 63) // 64 * 64
    return <void*>(<size_t>tile.scratch + start)


cdef inline Py_ssize_t slab_side(const Tile* tile) noexcept nogil:
    """The reals in one side of a packed slab."""
    return tile.slabs.rows * tile.slabs.row_pixels * tile.slabs.channels


cdef inline real* slab_cell(
    const Tile* tile, Py_ssize_t side, Py_ssize_t y, Py_ssize_t x
) noexcept nogil:
    cdef Py_ssize_t row = side * tile.slabs.rows + y - tile.slab_top
    return <real*>tile.slab + (row * tile.slabs.row_pixels + x) * tile.slabs.channels


cdef inline char* map_origin(const Tile* tile, Py_ssize_t side) noexcept nogil:
    cdef const FeatureMap* features = tile.features
    cdef Py_ssize_t channel = side * features.channels + tile.channel
    return features.data + tile.image * features.image + channel * features.channel


cdef inline bint copy_cells(
    BlockCopy copy, const Tile* tile, Py_ssize_t side, Py_ssize_t y, Py_ssize_t x, Py_ssize_t end
) noexcept nogil:
    """Copies part of a row between the feature map and a packed slab."""
    out_of_line()
    cdef const FeatureMap* features = tile.features
    cdef Matrix block = Matrix(NULL, features.column, features.channel, features.format)
    cdef Py_ssize_t count
    while x < end:
        count = min(end - x, <Py_ssize_t>COPIED_AT_ONCE)
        block.data = map_origin(tile, side) + y * features.row + x * features.column
        copy(block, slab_cell(tile, side, y, x), tile.slabs.channels, count, tile.channels)
        x += count
        if x < end and interrupted(tile.watch):
            return False
    return True


cdef inline bint copy_rows(
    BlockCopy copy, const Tile* tile, Py_ssize_t top, Py_ssize_t bottom
) noexcept nogil:
    cdef Py_ssize_t width = tile.features.width, side, y
    for side in range(tile.features.groups):
        for y in range(top, bottom):
            if interrupted(tile.watch) or not copy_cells(copy, tile, side, y, 0, width):
                return False
    return True
