# The forward pass: walks a tile's borders, and takes the samples of each.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from math.convert cimport real_format, scatter, write_run
from math.matrix cimport Matrix
from roi.kernels.border.lines cimport Side, blend_any_border, describe_sides
from roi.kernels.border.maxima cimport NextCells, pool_any_border, sample_of
from roi.kernels.border.order cimport ordered_borders
from roi.kernels.border.packed cimport pool_packed_tile
from roi.kernels.border.planes cimport find_spots, list_lines, pool_plane
from roi.kernels.border.taps cimport find_taps
from roi.kernels.border.values cimport border_address
from roi.kernels.border.workspace cimport BATCH_BORDERS, Workspace, start_tile
from roi.kernels.slabs cimport map_origin, write_block
from roi.kernels.sorting cimport number_of
from roi.problem cimport MAXIMA, BorderProblem, BorderValues
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.formats cimport item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, ireal, prefetch_far, real, store
from tiling.arithmetic cimport ceil_div
from tiling.border cimport BY_PLANE, PARTS


cdef inline void write_border(
    const Tile* tile, const BorderValues* values, Py_ssize_t border, real* row
) noexcept nogil:
    out_of_line()
    cdef char* to = border_address(tile, values, border)
    write_run(to, values.channel, row, tile.channels, values.format)


cdef inline const char* next_row_cell(Side* side, Py_ssize_t row) noexcept nogil:
    """The next cell to prefetch. With a box for each cell, the calls cover the next row."""
    if side.fetched_row != row:
        side.fetched_row, side.fetched_cells = row, 0
    side.fetched_cells += 1
    return (
        side.data + min(row + 2, side.last_across) * side.across
        + min(side.fetched_cells - 1, side.last_along) * side.along
    )


cdef inline void write_maxima(
    const Workspace* work, Side* side, const Tile* tile, Py_ssize_t lane, Py_ssize_t border,
    Py_ssize_t later,
) noexcept nogil:
    """Pools one border, and prefetches the results of the `later` one and cells of the map."""
    out_of_line()
    cdef const BorderValues* values = &tile.border.values
    cdef const BorderValues* argmax = &tile.border.argmax
    cdef char* pooled = <char*>work.values
    cdef Py_ssize_t line
    cdef NextCells ahead
    ahead.cells[0] = ahead.cells[1] = border_address(tile, values, later)
    ahead.channel = item_size(values.format)
    ahead.step = <int>(256 * ahead.channel + 255) // <int>tile.border.pool_size
    if tile.border_plan.whole_rows:
        ahead.cells[1] = next_row_cell(side, <Py_ssize_t>work.spans.fixed_cell[lane])
    if (
        values.format == real_format() and values.channel == sizeof(real)
        and tile.channels % LANES == 0
    ):
        pooled = border_address(tile, values, border)
    pool_any_border(pooled, work.argmax, work, side, lane, tile, &ahead)
    if pooled == <char*>work.values:
        write_border(tile, values, border, work.values)
    if argmax.data != NULL:
        write_border(tile, argmax, border, work.argmax)
        for line in range(0, 4 * tile.channels + 63, 64):
            prefetch_far(border_address(tile, argmax, later) + line)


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
    """Cuts a wide tile into parts by channel, each with four `sides`. Returns their number."""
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


cdef inline Py_ssize_t border_at(const uint64_t* order, Py_ssize_t place) noexcept nogil:
    return place if order == NULL else number_of(order[place])


cdef inline bint walk_borders(const Tile* tile, Py_ssize_t side) noexcept nogil:
    """Takes one border at a time: those of one side if the plan says so, or else all in turn."""
    out_of_line()
    cdef Workspace work
    cdef Tile parts[PARTS]
    cdef Side sides[4 * PARTS]
    cdef Side* seen
    cdef ireal borders[LANES]
    cdef bint by_side = tile.border_plan.sharing.by_side
    cdef Py_ssize_t count = tile.count if by_side else 4 * tile.count
    cdef Py_ssize_t base = 4 * tile.first, group, first, part, lane, later
    start_tile(&work, tile)
    cdef Py_ssize_t part_count = split_tile(parts, sides, &work, tile)
    cdef const uint64_t* order = ordered_borders(&work, side, count) if by_side else NULL
    for group in range((count + LANES - 1) // LANES):
        first = group * LANES
        for lane in range(LANES):
            borders[lane] = border_at(order, min(first + lane, count - 1))
        find_taps(&work.spans, work.taps, work.boxes, borders, &work.limits, tile.border.pool_size)
        for part in range(part_count):
            for lane in range(min(count - first, <Py_ssize_t>LANES)):
                seen = &sides[4 * part + (borders[lane] & 3)]
                if tile.border.which == MAXIMA:
                    later = base + border_at(order, min(first + lane + LANES, count - 1))
                    write_maxima(&work, seen, &parts[part], lane, base + borders[lane], later)
                    continue
                blend_any_border(&work, seen, lane, &parts[part])
                write_samples(&work, &parts[part], lane, base + borders[lane])
                if interrupted(tile.watch):
                    return False
        if interrupted(tile.watch):
            return False
    return True


cdef inline bint walk_planes(const Tile* tile, Py_ssize_t side) noexcept nogil:
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef const BorderValues* values = &problem.values
    cdef const BorderValues* argmax = &problem.argmax
    cdef Py_ssize_t border = 4 * tile.first + side, stride = tile.features.channel, group, lane, c
    cdef const char* plane = map_origin(tile, side)
    cdef ireal borders[LANES]
    cdef Workspace work
    start_tile(&work, tile)
    for group in range(ceil_div(tile.count, LANES)):
        for lane in range(LANES):
            borders[lane] = 4 * min(group * LANES + lane, tile.count - 1) + side
        find_taps(&work.spans, work.taps, work.boxes, borders, &work.limits, problem.pool_size)
        find_spots(
            work.spots + group * (problem.pool_size + 1), &work.spans, work.taps, tile, not side & 1
        )
    cdef Py_ssize_t lines = list_lines(work.plane_lines, work.spots, tile, plane)
    for c in range(tile.channels):
        pool_plane(
            work.values, work.argmax, work.spots, tile, plane, plane + stride, work.plane_lines,
            lines, not side & 1,
        )
        plane += stride
        scatter(
            border_address(tile, values, border) + c * values.channel, values.box, work.values,
            tile.count, values.format,
        )
        if argmax.data != NULL:
            scatter(
                border_address(tile, argmax, border) + c * argmax.channel, argmax.box, work.argmax,
                tile.count, argmax.format,
            )
    return not interrupted(tile.watch)


cdef inline bint walk_sides(const Tile* tile) noexcept nogil:
    """The units are every box's top border, then every left one, and so on."""
    cdef Py_ssize_t boxes = tile.border.box_count, unit = tile.first, end = unit + tile.count
    cdef Tile one_side = tile[0]
    while unit < end:
        one_side.first = unit % boxes
        one_side.count = min(boxes - one_side.first, end - unit)
        if not (
            walk_planes(&one_side, unit // boxes) if tile.border_plan.path == BY_PLANE
            else walk_borders(&one_side, unit // boxes)
        ):
            return False
        unit += one_side.count
    return True


cdef inline bint forward_tile(const Tile* tile) noexcept nogil:
    out_of_line()
    if tile.slab != NULL and tile.border.which == MAXIMA:
        return pool_packed_tile(tile)
    return walk_sides(tile) if tile.border_plan.sharing.by_side else walk_borders(tile, 0)
