# The backward pass: checks the argmax, and adds the boxes to a band, one after another.

from libc.stdlib cimport labs
from libc.string cimport memset

from math.convert cimport gather
from roi.kernels.border.scatter cimport add_batch
from roi.kernels.border.values cimport border_address, copy_boxes
from roi.kernels.border.workspace cimport BATCH_BORDERS, Workspace, lay_out, load_boxes
from roi.kernels.slabs cimport read_block, sum_band
from roi.problem cimport BorderProblem, BorderValues
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport ireal, real
from tiling.border cimport BATCH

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
    if argmax.box == 4 * argmax.side and labs(argmax.side) <= labs(argmax.channel):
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
    """Whether all the loaded boxes do, however their steps are rounded."""
    cdef real drift = (band.border.pool_size + 4) * <real>2.0 ** -22
    cdef real top = band.first, bottom = band.first + band.count, low, high, slack
    cdef Py_ssize_t box
    for box in range(count):
        low = min(work.boxes[4 * box + 1], work.boxes[4 * box + 3])
        high = max(work.boxes[4 * box + 1], work.boxes[4 * box + 3])
        slack = 2 + drift * max(high, -low)
        if not (high + slack < top or low - slack > bottom):
            return False
    return True


cdef inline bint add_borders(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef Workspace work
    cdef Py_ssize_t done = 0, count
    lay_out(&work, tile)
    # Padding is computed too, and subnormals can be slow.
    memset(work.values, 0, BATCH_BORDERS * work.pitch * sizeof(real))
    while done < problem.box_count and not interrupted(tile.watch):
        count = min(problem.box_count - done, <Py_ssize_t>BATCH)
        load_boxes(&work, tile, done, count)
        if not misses_band(&work, tile, count):
            copy_boxes(read_block, tile, &problem.values, done, count, work.values, work.pitch)
            copy_boxes(read_block, tile, &problem.argmax, done, count, work.argmax, work.pitch)
            add_batch(&work, tile, 4 * count)
        done += count
    return done == problem.box_count


cdef inline bint backward_band(const Tile* tile) noexcept nogil:
    out_of_line()
    return sum_band(tile, add_borders)
