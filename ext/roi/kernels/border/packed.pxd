# The maxima of many boxes, from a packed slab.

from libc.string cimport memcpy

from roi.kernels.border.lines cimport GROUP_VECTORS, Rows, Side, blend_border, describe_sides
from roi.kernels.border.maxima cimport NextCells, pool_any_border, pool_border
from roi.kernels.border.reach cimport RowRange, rows_of_boxes
from roi.kernels.border.streams cimport (
    STREAMS, Stream, fetch_streams, map_stream, slab_stream, values_stream,
)
from roi.kernels.border.values cimport copy_boxes
from roi.kernels.border.workspace cimport Workspace, find_consecutive_taps, start_tile
from roi.kernels.slabs cimport copy_rows, read_block, slab_cell, write_block
from roi.kernels.window cimport Window, open_window, slide_down
from roi.problem cimport BorderProblem
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport LANES, real, vec
from tiling.border cimport BATCH

cdef enum:
    SHORT_POOL = 16  # the largest pool_size for which blending afresh can pay


cdef inline bint pack_rows(const Tile* tile, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
    """Past the edge of the map, where the weight is 0, the last cell stands for the next."""
    out_of_line()
    cdef Py_ssize_t width = tile.features.width, height = tile.features.height, side, y
    cdef Py_ssize_t cell = tile.slabs.channels * sizeof(real)
    cdef char* row
    if not copy_rows(read_block, tile, top, min(bottom, height)):
        return False
    for side in range(4):
        for y in range(top, bottom):
            row = <char*>slab_cell(tile, side, y, 0)
            if y < height:
                memcpy(row + width * cell, row + (width - 1) * cell, cell)
            else:
                memcpy(row, slab_cell(tile, side, y - 1, 0), (width + 1) * cell)
    return True


cdef inline bint pack_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t bottom = tile.first + tile.count
    return pack_rows(tile, tile.first, bottom + (bottom == tile.features.height))


cdef inline Py_ssize_t batch_size(const Tile* tile, Py_ssize_t first) noexcept nogil:
    return min(tile.count - first, <Py_ssize_t>BATCH)


cdef inline bint follow_boxes(Window* window, RowRange rows) noexcept nogil:
    """Fails if another thread has moved the boxes since they were measured."""
    if window.bottom == 0:
        open_window(window, window.depth, max(rows.bottom - window.depth, 0))
    return slide_down(window, rows.bottom, pack_rows, NULL) and rows.top >= window.top


cdef inline const char* first_cell(
    const Workspace* work, const Side* side, Py_ssize_t lane
) noexcept nogil:
    return (
        side.data + <Py_ssize_t>work.spans.fixed_cell[lane] * side.across
        + <Py_ssize_t>work.spans.first[lane] * side.along
    )


cdef inline void pool_batch(
    Workspace* work, const Side* sides, const Tile* tile, Py_ssize_t first, Py_ssize_t borders,
    Stream* streams,
) noexcept nogil:
    cdef Py_ssize_t full = GROUP_VECTORS * LANES, i, lane, next_lane
    cdef const BorderProblem* problem = tile.border
    cdef bint is_full_slab = tile.channels == full and work.pitch == full
    # 64-byte vectors are so slow to store that it is cheaper to blend each sample's lines afresh.
    cdef bint afresh = sizeof(vec) == 64 and problem.pool_size <= SHORT_POOL
    cdef char* values
    cdef real* argmax
    cdef const char* near
    cdef const Side* side
    cdef NextCells ahead
    cdef Rows rows
    for i in range(borders):
        lane = <size_t>i % LANES
        if lane == 0:
            find_consecutive_taps(work, tile, first + i, first + borders)
        fetch_streams(streams, i)
        values, argmax = <char*>(work.values + i * work.pitch), work.argmax + i * work.pitch
        next_lane = min(lane + 1, <Py_ssize_t>LANES - 1)
        side = &sides[(i + next_lane - lane) & 3]
        ahead.cells[0] = first_cell(work, side, next_lane)
        ahead.cells[1], ahead.channel = ahead.cells[0] + side.across, sizeof(real)
        ahead.step = 0 if work.spans.sparse >> next_lane & 1 or not is_full_slab else side.along
        side = &sides[i & 3]
        if not is_full_slab:
            pool_any_border(values, argmax, work, side, lane, tile, &ahead)
        elif afresh and work.spans.whole >> lane & 1:
            near = first_cell(work, side, lane)
            rows = Rows(
                <const real*>near, <const real*>(near + side.across), side.along // sizeof(real),
                work.spans.fixed_far[lane],
            )
            pool_border(values, argmax, rows, work.taps, lane, problem, full, True, ahead, True)
        else:
            blend_border(work, side, lane, problem.pool_size, full, full, True)
            rows = Rows(work.lines, work.lines, full, 0)
            pool_border(values, argmax, rows, work.taps, lane, problem, full, False, ahead, True)


cdef inline void pool_boxes(
    Workspace* work, const Tile* tile, Py_ssize_t first, Stream* streams
) noexcept nogil:
    """Takes the four sides of a batch of boxes together, as a planar output holds them."""
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef Py_ssize_t box = tile.first + first, count = batch_size(tile, first)
    cdef Side sides[4]
    describe_sides(sides, tile, NULL)
    streams[0] = values_stream(tile, &problem.values, box + count)
    pool_batch(work, sides, tile, 4 * first, 4 * count, streams)
    copy_boxes(write_block, tile, &problem.values, box, count, work.values, work.pitch)
    if problem.argmax.data != NULL:
        copy_boxes(write_block, tile, &problem.argmax, box, count, work.argmax, work.pitch)


cdef inline bint pool_in_order(Window* window, Workspace* work) noexcept nogil:
    cdef const Tile* tile = &window.tile
    cdef Py_ssize_t first = 0, batch_in_row = 0
    cdef Stream streams[STREAMS]
    cdef RowRange rows
    streams[1] = streams[2] = Stream(NULL, 0, 0, 0)
    while first < tile.count and not interrupted(tile.watch):
        if window.depth:
            rows = rows_of_boxes(work, tile, first, batch_size(tile, first))
            batch_in_row = 0 if rows.bottom > window.bottom else batch_in_row + 1
            if not follow_boxes(window, rows):
                return False
            streams[1] = map_stream(tile, window.bottom, batch_in_row)
            streams[2] = slab_stream(tile, window.bottom, batch_in_row)
        pool_boxes(work, tile, first, streams)
        first += BATCH
    return first >= tile.count


cdef inline bint pool_packed_tile(const Tile* tile) noexcept nogil:
    """Loads `box_tile` boxes at a time, and keeps the window from one load to the next."""
    out_of_line()
    cdef Window window = Window(tile[0], tile.border_plan.depth, 0, 0)
    cdef Py_ssize_t end = tile.first + tile.count
    cdef Workspace work
    while window.tile.first < end:
        window.tile.count = min(end - window.tile.first, tile.border_plan.sharing.box_tile)
        start_tile(&work, &window.tile)
        if not pool_in_order(&window, &work):
            return False
        window.tile.first += window.tile.count
    return True
