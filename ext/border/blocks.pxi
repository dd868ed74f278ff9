# Copies matrices between the caller's memory and scratch, whose columns are adjacent channels.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from border.problem cimport BorderProblem, BorderValues, FeatureMap
from border.tile cimport Tile
from runtime cimport interrupted

cdef enum:
    ROWS_AHEAD = 12  # short rows, far apart, get no help from the CPU's own prefetcher

cdef struct Block:
    char* data
    Format format
    Py_ssize_t row, column  # strides


cdef inline vec load_lanes(Format format, const char* source) noexcept nogil:
    cdef real lanes[LANES]
    if format != INT32:
        return load_as(format, source)
    cast_run[int32_t](lanes, source, 4, LANES, 0)
    return load(lanes)


cdef inline void write_indices(
    char* destination, Py_ssize_t stride, const real* source, Py_ssize_t count
) noexcept nogil:
    cdef int32_t index
    cdef Py_ssize_t i
    for i in range(count):
        index = <int32_t>source[i]
        memcpy(destination + i * stride, &index, 4)


cdef inline void store_lanes(Format format, char* destination, vec v) noexcept nogil:
    cdef real lanes[LANES]
    if format != INT32:
        store_as(format, destination, v)
    elif sizeof(real) == 4:
        store(destination, from_bits(truncate(v)))
    else:
        store(lanes, v)
        write_indices(destination, 4, lanes, LANES)


cdef inline void copy_squares(
    Block block, Format format, real* scratch, Py_ssize_t pitch, Py_ssize_t rows,
    Py_ssize_t columns, bint writing,
) noexcept nogil:
    """Transposes LANES x LANES squares, for a block whose rows are adjacent."""
    cdef vec square[LANES]
    cdef Py_ssize_t next_block = rows * block.row, r, c, i
    cdef char* outer
    cdef real* inner
    for c in range(columns // LANES):
        for r in range(rows // LANES):
            outer = block.data + (r * block.row + c * block.column) * LANES
            inner = scratch + (r * pitch + c) * LANES
            for i in range(LANES):
                if writing:
                    square[i] = load(inner + i * pitch)
                else:
                    square[i] = load_lanes(format, outer + i * block.column)
                prefetch(outer + i * block.column + next_block)
            transpose(square)
            for i in range(LANES):
                if writing:
                    store_lanes(format, outer + i * block.column, square[i])
                else:
                    store(inner + i * pitch, square[i])


cdef inline void copy_row(
    Block block, char* outer, real* inner, Py_ssize_t count, bint writing
) noexcept nogil:
    cdef Py_ssize_t i
    if block.format == real_format() and block.column == sizeof(real) and count % LANES == 0:
        for i in range(count // LANES):
            if writing:
                store(outer + i * sizeof(vec), load(inner + i * LANES))
            else:
                store(inner + i * LANES, load(outer + i * sizeof(vec)))
    elif not writing:
        gather(inner, outer, block.column, count, block.format)
    elif block.format != INT32:
        scatter(outer, block.column, inner, count, block.format)
    elif block.column == 4:
        write_indices(outer, 4, inner, count)
    else:
        write_indices(outer, block.column, inner, count)


cdef inline void copy_block(
    Block block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns, bint writing
) noexcept nogil:
    cdef Format format = block.format
    cdef Py_ssize_t square_rows = 0, done, offset, r
    cdef char* outer
    if block.row == item_size(format) and (
        format == real_format() or format == INT32 or is_half(format)
    ):
        square_rows = rows - rows % LANES
        if format == real_format():
            copy_squares(block, real_format(), scratch, pitch, rows, columns, writing)
        else:
            copy_squares(block, format, scratch, pitch, rows, columns, writing)
    for r in range(0 if columns % LANES else square_rows, rows):
        done = columns - columns % LANES if r < square_rows else 0
        outer = block.data + r * block.row + done * block.column
        if block.column == item_size(format):
            for offset in range(0, min(columns * block.column, 128) + 63, 64):
                prefetch(outer + ROWS_AHEAD * block.row + offset)
        copy_row(block, outer, scratch + r * pitch + done, columns - done, writing)


cdef void read_block(
    Block block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    copy_block(block, scratch, pitch, rows, columns, False)


cdef void write_block(
    Block block, real* scratch, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    copy_block(block, scratch, pitch, rows, columns, True)


ctypedef void (*BlockCopy)(Block, real*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef inline char* border_address(
    const Tile* tile, const BorderValues* values, Py_ssize_t border
) noexcept nogil:
    """Borders are numbered 4 * box + side."""
    return (
        values.data + tile.image * values.image + tile.channel * values.channel
        + (border >> 2) * values.box + (border & 3) * values.side
    )


cdef void copy_boxes(
    BlockCopy copy, const Tile* tile, const BorderValues* values, Py_ssize_t first,
    Py_ssize_t count, real* scratch, Py_ssize_t pitch,
) noexcept nogil:
    """Copies the values of `count` boxes, a row of scratch for each border."""
    cdef Block block = Block(NULL, values.format, values.side, values.channel)
    cdef Py_ssize_t together = count if values.box == 4 * values.side else 1, box = 0
    while box < count:
        block.data = border_address(tile, values, 4 * (first + box))
        copy(block, scratch + 4 * box * pitch, pitch, 4 * together, tile.channels)
        box += together


cdef inline Py_ssize_t slab_side(const Tile* tile) noexcept nogil:
    """The reals in one side of a packed slab."""
    return (tile.problem.height + 1) * tile.row_pixels * tile.channel_block


cdef bint copy_slab(
    BlockCopy copy, const Tile* tile, Py_ssize_t first_row, Py_ssize_t rows
) noexcept nogil:
    """Copies rows between the feature map and a packed slab."""
    cdef const BorderProblem* problem = tile.problem
    cdef const FeatureMap* features = &problem.features
    cdef Block block = Block(NULL, features.format, features.column, features.channel)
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
