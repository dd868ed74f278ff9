# The backward pass: sums each gradient into a packed slab, box after box, then unpacks the slab.

from libc.stdlib cimport labs

from math.convert cimport gather
from roi.kernels.border.taps cimport Tap
from roi.kernels.border.values cimport border_address, copy_boxes
from roi.kernels.border.workspace cimport (
    BATCH, Workspace, find_consecutive_taps, lay_out, load_boxes,
)
from roi.kernels.slabs cimport read_block, slab_cell, sum_band
from roi.problem cimport BorderProblem, BorderValues
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport LANES, ireal, real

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


cdef inline void add_border(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t side, const real* grads,
    const real* argmax,
) noexcept nogil:
    """Each channel has its own winner, so this is scalar. The slab's margin takes weights of 0."""
    cdef Py_ssize_t column = tile.slabs.channels, row = tile.slabs.row_pixels * column, c
    cdef Py_ssize_t along = row if side & 1 else column, across = column if side & 1 else row
    cdef Py_ssize_t fixed = <Py_ssize_t>work.spans.fixed_cell[lane]
    cdef real* origin = slab_cell(tile, side, 0, 0) + fixed * across
    cdef real fixed_far = work.spans.fixed_far[lane], fixed_near = 1 - fixed_far, near, far
    cdef size_t winner, last = tile.border.pool_size
    cdef const Tap* taps = work.taps
    cdef real* cell
    for c in range(tile.channels):
        winner = <Py_ssize_t>argmax[c]
        # It was checked, but another thread may have written to it since.
        if winner > last or not taps[winner].line[lane]:
            continue
        cell = origin + <Py_ssize_t>taps[winner].cell[lane] * along + c
        near, far = grads[c] * taps[winner].near[lane], grads[c] * taps[winner].far[lane]
        cell[0] += near * fixed_near
        cell[across] += near * fixed_far
        cell[along] += far * fixed_near
        cell[along + across] += far * fixed_far


cdef inline bint add_borders(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef Workspace work
    cdef Py_ssize_t done = 0, count, i, lane
    lay_out(&work, tile)
    while done < problem.box_count and not interrupted(tile.watch):
        count = min(problem.box_count - done, <Py_ssize_t>BATCH)
        load_boxes(&work, tile, done, count)
        copy_boxes(read_block, tile, &problem.values, done, count, work.values, work.pitch)
        copy_boxes(read_block, tile, &problem.argmax, done, count, work.argmax, work.pitch)
        for i in range(4 * count):
            lane = <size_t>i % LANES
            if lane == 0:
                find_consecutive_taps(&work, tile, i, 4 * count)
            add_border(
                &work, tile, lane, i & 3, work.values + i * work.pitch, work.argmax + i * work.pitch
            )
        done += count
    return done == problem.box_count


cdef inline bint backward_band(const Tile* tile) noexcept nogil:
    out_of_line()
    return sum_band(tile, add_borders)
