# The forward pass: walks a tile's borders, and for each blends its lines and takes its samples.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from math.convert cimport real_format, write_run
from math.matrix cimport Matrix
from roi.kernels.border.lines cimport (
    GROUP_VECTORS, Side, blend_any_border, blend_border, describe_sides,
)
from roi.kernels.border.maxima cimport NextCells, pool_any_border, pool_border, sample_of
from roi.kernels.border.order cimport ordered_borders
from roi.kernels.border.taps cimport ZERO_LINES, find_taps
from roi.kernels.border.values cimport border_address, copy_boxes
from roi.kernels.border.workspace cimport (
    BATCH, BATCH_BORDERS, Workspace, find_consecutive_taps, lay_out, load_boxes,
)
from roi.kernels.slabs cimport copy_rows, read_block, write_block
from roi.kernels.sorting cimport number_of
from roi.problem cimport BorderProblem, BorderValues
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport LANES, ireal, real, store
from tiling.border cimport PARTS


cdef inline void start_tile(Workspace* work, const Tile* tile) noexcept nogil:
    out_of_line()
    lay_out(work, tile)
    load_boxes(work, tile, tile.first, tile.count)
    memset(work.lines, 0, ZERO_LINES * work.pitch * sizeof(real))


cdef inline void pool_batch(
    Workspace* work, const Side* sides, const Tile* tile, Py_ssize_t first, Py_ssize_t borders
) noexcept nogil:
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef Py_ssize_t full = GROUP_VECTORS * LANES, i, lane, next_lane
    cdef char* values
    cdef real* argmax
    cdef const Side* next_side
    cdef NextCells ahead
    for i in range(borders):
        lane = <size_t>i % LANES
        if lane == 0:
            find_consecutive_taps(work, tile, first + i, first + borders)
        values, argmax = <char*>(work.values + i * work.pitch), work.argmax + i * work.pitch
        next_lane = min(lane + 1, <Py_ssize_t>LANES - 1)
        next_side = &sides[(i + next_lane - lane) & 3]
        ahead.cells[0] = (
            next_side.data + <Py_ssize_t>work.spans.fixed_cell[next_lane] * next_side.across
            + <Py_ssize_t>work.spans.first[next_lane] * next_side.along
        )
        ahead.cells[1], ahead.channel = ahead.cells[0] + next_side.across, sizeof(real)
        if tile.channels == full and work.pitch == full:  # the usual width, as a constant
            blend_border(work, &sides[i & 3], lane, problem.pool_size, full, full, True)
            pool_border(values, argmax, work, lane, problem, full, full, ahead, next_side.along)
        else:
            blend_any_border(work, &sides[i & 3], lane, tile)
            pool_any_border(values, argmax, work, lane, tile, &ahead)


cdef inline bint pool_packed_tile(const Tile* tile) noexcept nogil:
    """Takes the four sides of consecutive boxes together, as a planar output holds them."""
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef Workspace work
    cdef Side sides[4]
    cdef Py_ssize_t done = 0, box, count
    start_tile(&work, tile)
    describe_sides(sides, tile, NULL)
    while done < tile.count and not interrupted(tile.watch):
        box, count = tile.first + done, min(tile.count - done, <Py_ssize_t>BATCH)
        pool_batch(&work, sides, tile, 4 * done, 4 * count)
        copy_boxes(write_block, tile, &problem.values, box, count, work.values, work.pitch)
        if problem.argmax.data != NULL:
            copy_boxes(write_block, tile, &problem.argmax, box, count, work.argmax, work.pitch)
        done += count
    return done == tile.count


cdef inline void write_border(
    const Tile* tile, const BorderValues* values, Py_ssize_t border, real* row
) noexcept nogil:
    out_of_line()
    cdef char* to = border_address(tile, values, border)
    write_run(to, values.channel, row, tile.channels, values.format)


cdef inline void write_maxima(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t border, Py_ssize_t later
) noexcept nogil:
    """Meanwhile fetches the place of a `later` border's results."""
    out_of_line()
    cdef const BorderValues* values = &tile.border.values
    cdef NextCells ahead
    ahead.cells[0] = ahead.cells[1] = border_address(tile, values, later)
    ahead.cells[1] += 64
    ahead.channel = values.channel
    if tile.border.argmax.data != NULL:
        ahead.cells[1] = border_address(tile, &tile.border.argmax, later)
    if (
        values.format == real_format() and values.channel == sizeof(real)
        and tile.channels % LANES == 0
    ):
        pool_any_border(border_address(tile, values, border), work.argmax, work, lane, tile, &ahead)
    else:
        pool_any_border(<char*>work.values, work.argmax, work, lane, tile, &ahead)
        write_border(tile, values, border, work.values)
    if tile.border.argmax.data != NULL:
        write_border(tile, &tile.border.argmax, border, work.argmax)


cdef inline void write_samples(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t border
) noexcept nogil:
    out_of_line()
    cdef const BorderValues* values = &tile.border.values
    cdef Matrix block = Matrix(
        border_address(tile, values, border), values.sample, values.channel, values.format
    )
    cdef Py_ssize_t samples = tile.border.pool_size + 1, pitch = work.pitch, first = 0, rows, i, c
    while first < samples:
        rows = min(samples - first, <Py_ssize_t>BATCH_BORDERS)
        for i in range(rows):
            for c in range((tile.channels + LANES - 1) // LANES):
                store(
                    work.values + i * pitch + c * LANES,
                    sample_of(work.lines + c * LANES, pitch, work.taps + first + i, lane),
                )
        write_block(block, work.values, pitch, rows, tile.channels)
        block.data += rows * values.sample
        first += rows


cdef inline Py_ssize_t split_tile(
    Tile* parts, Side* sides, Workspace* work, const Tile* tile
) noexcept nogil:
    """Returns the number of parts. Each has four `sides`."""
    out_of_line()
    cdef Py_ssize_t count = (tile.channels + work.pitch - 1) // work.pitch, i
    cdef Py_ssize_t strip_bytes = tile.border_plan.strip_cells * work.pitch * sizeof(real)
    for i in range(count):
        parts[i] = tile[0]
        parts[i].channel += i * work.pitch
        parts[i].channels = min(work.pitch, tile.channels - i * work.pitch)
        describe_sides(sides + 4 * i, &parts[i], work.strips + 2 * i)
        if parts[i].channels < work.pitch:  # padding is blended too, and subnormals can be slow
            memset(work.strips[2 * i].copies, 0, strip_bytes)
            memset(work.strips[2 * i + 1].copies, 0, strip_bytes)
    return count


cdef inline bint walk_borders(const Tile* tile, bint keep_samples) noexcept nogil:
    """Takes one border at a time, in the order that suits a map read in place."""
    out_of_line()
    cdef Workspace work
    cdef Tile parts[PARTS]
    cdef Side sides[4 * PARTS]
    cdef ireal borders[LANES]
    cdef Py_ssize_t count = 4 * tile.count, base = 4 * tile.first, group, first, part, lane, later
    start_tile(&work, tile)
    cdef Py_ssize_t part_count = split_tile(parts, sides, &work, tile)
    cdef const uint64_t* order = ordered_borders(&work, count) if tile.slab == NULL else NULL
    for group in range((count + LANES - 1) // LANES):
        first = group * LANES
        for lane in range(LANES):
            borders[lane] = min(first + lane, count - 1)
            if order != NULL:
                borders[lane] = number_of(order[borders[lane]])
        find_taps(&work.spans, work.taps, work.boxes, borders, &work.limits, tile.border.pool_size)
        for part in range(part_count):
            for lane in range(min(count - first, <Py_ssize_t>LANES)):
                blend_any_border(&work, &sides[4 * part + (borders[lane] & 3)], lane, &parts[part])
                if not keep_samples:
                    later = number_of(order[min(first + lane + LANES, count - 1)])
                    write_maxima(&work, &parts[part], lane, base + borders[lane], base + later)
                    continue
                write_samples(&work, &parts[part], lane, base + borders[lane])
                if interrupted(tile.watch):
                    return False
        if interrupted(tile.watch):
            return False
    return True


cdef inline bint pack_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    return copy_rows(read_block, tile, tile.first, tile.first + tile.count)


cdef inline bint pool_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    return walk_borders(tile, False) if tile.slab == NULL else pool_packed_tile(tile)


cdef inline bint sample_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    return walk_borders(tile, True)
