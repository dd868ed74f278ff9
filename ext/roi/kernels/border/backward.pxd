# The backward pass: checks the argmax, and adds the boxes to a band, one after another.

from libc.stdlib cimport llabs
from libc.string cimport memset

from math.convert cimport gather
from roi.kernels.border.reach cimport RowRange, rows_of_boxes
from roi.kernels.border.scatter cimport add_batch
from roi.kernels.border.streams cimport STREAMS, Stream, map_stream, values_stream
from roi.kernels.border.values cimport border_address, copy_boxes
from roi.kernels.border.workspace cimport BATCH_BORDERS, Workspace, lay_out, load_boxes
from roi.kernels.slabs cimport read_block
from roi.kernels.window cimport Window, lower_band, sum_band
from roi.problem cimport BorderProblem, BorderValues
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport ireal, real
from tiling.border cimport BATCH, SLIDING

cdef enum:
    CHECKED_AT_ONCE = 1024


cdef inline bint all_in_range(
    const Tile* tile, const char* source, Py_ssize_t stride, Py_ssize_t count
) noexcept nogil:
    out_of_line()
    cdef real staged[CHECKED_AT_ONCE]
    cdef Py_ssize_t part, i
    cdef real limit = <real>tile.border.pool_size
    cdef ireal outside = 0
    while count > 0 and not interrupted(tile.watch):
        part = min(count, <Py_ssize_t>CHECKED_AT_ONCE)
        gather(staged, source, stride, part, tile.border.argmax.format)
        for i in range(part):
            outside |= (staged[i] < 0) | (staged[i] > limit)
        source += part * stride
        count -= part
    return count == 0 and not outside


cdef inline bint check_argmax_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef const BorderValues* argmax = &tile.border.argmax
    cdef Py_ssize_t first = 4 * tile.first, borders = 4 * tile.count, i
    cdef const char* source
    if argmax.box == 4 * argmax.side and argmax.side == tile.channels * argmax.channel:
        source = border_address(tile, argmax, first)
        return all_in_range(tile, source, argmax.channel, borders * tile.channels)
    if argmax.box == 4 * argmax.side and llabs(argmax.side) <= llabs(argmax.channel):
        for i in range(tile.channels):
            source = border_address(tile, argmax, first) + i * argmax.channel
            if not all_in_range(tile, source, argmax.side, borders):
                return False
    else:
        for i in range(first, first + borders):
            source = border_address(tile, argmax, i)
            if not all_in_range(tile, source, argmax.channel, tile.channels):
                return False
    return True


cdef inline bint misses_band(
    const Workspace* work, const Tile* band, Py_ssize_t count
) noexcept nogil:
    """Whether none of the loaded boxes reaches the band."""
    cdef RowRange rows
    cdef Py_ssize_t box
    for box in range(count):
        rows = rows_of_boxes(work, band, box, 1)
        if rows.bottom > band.first and rows.top < band.first + band.count:
            return False
    return True


cdef inline bint follow_boxes(Window* band, const Workspace* work, Py_ssize_t count) noexcept nogil:
    """Fails if another thread has moved the boxes since they were measured."""
    cdef RowRange rows = rows_of_boxes(work, &band.tile, 0, count)
    return lower_band(band, rows.bottom) and max(rows.top, band.tile.first - 1) >= band.top


cdef inline bint add_borders(Window* band) noexcept nogil:
    out_of_line()
    cdef const Tile* tile = &band.tile
    cdef const BorderProblem* problem = tile.border
    cdef Workspace work
    cdef Py_ssize_t done = 0, batch_in_row = 0, count, top
    cdef Stream streams[STREAMS]
    lay_out(&work, tile)
    # Padding is computed too, and subnormals can be slow.
    memset(work.values, 0, BATCH_BORDERS * work.pitch * sizeof(real))
    streams[2] = Stream(NULL, 0, 0, 0)
    while done < problem.box_count and not interrupted(tile.watch):
        count, top = min(problem.box_count - done, <Py_ssize_t>BATCH), band.top
        load_boxes(work.boxes, tile, done, count)
        if not misses_band(&work, tile, count):
            if tile.border_plan.path == SLIDING:
                if not follow_boxes(band, &work, count):
                    return False
                batch_in_row = 0 if band.top > top else batch_in_row + 1
                streams[2] = map_stream(tile, band.top, batch_in_row)
            copy_boxes(read_block, tile, &problem.values, done, count, work.values, work.pitch)
            copy_boxes(read_block, tile, &problem.argmax, done, count, work.argmax, work.pitch)
            streams[0] = values_stream(tile, &problem.values, done + count)
            streams[1] = values_stream(tile, &problem.argmax, done + count)
            add_batch(&work, tile, 4 * count, streams)
        done += count
    return done == problem.box_count


cdef inline bint backward_band(const Tile* tile) noexcept nogil:
    out_of_line()
    return sum_band(tile, tile.border_plan.depth, add_borders)
