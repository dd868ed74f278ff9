# The maxima of a few boxes on a planar map. Packing the map would take longer than all the rest, so
# this takes one plane at a time, a border in each lane, while the next one's cells stream in.

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from math.convert cimport bytes_of
from roi.kernels.border.taps cimport Spans, Tap, blend
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, iequal, ireal, isplat, ivec, lane_bits, less, load, load_columns, mask,
    maximum, minimum, prefetch_far, real, splat, store, truncate, vec, where,
)
from tiling.arithmetic cimport ceil_div
from tiling.border cimport BY_PLANE

# One sample of LANES borders.
cdef struct Spot:
    ivec starts[2]  # of four adjacent cells, in the two rows that it reads
    vec skipped[2]  # how many of the four come before its own, so as not to pass the plane's end
    vec before_last  # 1, or 0 in the last column
    vec inside  # 1 or 0
    vec near, far, fixed_far
    bint skips  # whether any lane does


cdef inline size_t spots_bytes(const Tile* tile) noexcept nogil:
    cdef Py_ssize_t groups = ceil_div(tile.border_plan.sharing.box_tile, LANES)
    return (tile.border_plan.path == BY_PLANE) * groups * (tile.border.pool_size + 1) * sizeof(Spot)


cdef inline void find_spots(
    Spot* spots, const Spans* spans, const Tap* taps, const Tile* tile, bint level
) noexcept nogil:
    cdef vec width = splat(tile.features.width), last_row = splat(tile.features.height - 1)
    cdef vec last_start = splat(tile.features.height * tile.features.width - 4)
    cdef vec fixed = load(spans.fixed_cell), x, y, cell
    cdef Py_ssize_t i
    cdef int row
    for i in range(tile.border.pool_size + 1):
        x, y = load(taps[i].cell) if level else fixed, fixed if level else load(taps[i].cell)
        for row in range(2):
            cell = minimum(y + splat(row), last_row) * width + x
            spots[i].starts[row] = truncate(minimum(cell, last_start))
            spots[i].skipped[row] = cell - minimum(cell, last_start)
        spots[i].skips = lane_bits(less(last_start, cell)) != 0
        spots[i].before_last = minimum(width - splat(1) - x, splat(1))
        spots[i].inside = where(iequal(bits(load(taps[i].line)), isplat(0)), splat(0), splat(1))
        spots[i].near, spots[i].far = load(taps[i].near), load(taps[i].far)
        spots[i].fixed_far = load(spans.fixed_far)


cdef inline Py_ssize_t plane_lines(const Tile* tile) noexcept nogil:
    """The most cache lines in a plane, with one to spare at each end."""
    cdef Py_ssize_t cells = tile.features.height * tile.features.width
    return bytes_of(cells) // 64 + 4 if tile.border_plan.path == BY_PLANE else 0


cdef inline Py_ssize_t list_lines(
    int32_t* lines, const Spot* spots, const Tile* tile, const char* plane
) noexcept nogil:
    """The offsets of the cache lines that are read, in this plane and those that follow."""
    out_of_line()
    cdef Py_ssize_t slack = 63 if tile.features.channel % 64 else 0, count = 0, i, lane, start
    cdef Py_ssize_t origin = 64 + <size_t>plane % 64
    cdef ireal starts[2 * LANES]
    cdef bint is_read
    memset(lines, 0, plane_lines(tile) * sizeof(int32_t))
    for i in range(ceil_div(tile.count, LANES) * (tile.border.pool_size + 1)):
        memcpy(starts, spots[i].starts, sizeof(starts))
        for lane in range(2 * LANES):
            start = origin + bytes_of(starts[lane])
            lines[(start - slack) >> 6] = lines[start >> 6] = True
            lines[(start + bytes_of(4) - 1 + slack) >> 6] = True
    for i in range(plane_lines(tile)):
        is_read, lines[count] = lines[i], 64 * i - origin
        count += is_read
    return count


cdef inline void load_pair(
    vec* pair, const real* plane, const Spot* spot, int row, bint skips
) noexcept nogil:
    """Past the edge of the map, where the weight is 0, the last cell stands for the next."""
    cdef vec four[4]
    cdef int i
    load_columns(plane, &spot.starts[row], four)
    pair[0], pair[1] = four[0], four[1]
    for i in range(1, 4 if skips else 1):
        pair[0] = where(equal(spot.skipped[row], splat(i)), four[i], pair[0])
        pair[1] = where(equal(spot.skipped[row], splat(i)), four[min(i + 1, 3)], pair[1])
    pair[1] = where(less(splat(0), spot.before_last), pair[1], pair[0])


cdef inline vec sample_at(
    const real* plane, const Spot* spot, bint level, bint skips
) noexcept nogil:
    cdef vec upper[2]
    cdef vec lower[2]
    load_pair(upper, plane, spot, 0, skips)
    load_pair(lower, plane, spot, 1, skips)
    cdef vec far = spot.fixed_far, near = splat(1) - far, zero = splat(0)
    cdef vec first = blend(near, upper[0], far, lower[0] if level else upper[1])
    cdef vec second = blend(near, upper[1] if level else lower[0], far, lower[1])
    cdef mask inside = less(zero, spot.inside)
    return blend(spot.near, where(inside, first, zero), spot.far, where(inside, second, zero))


cdef inline void pool_plane(
    real* values, real* argmax, const Spot* spots, const Tile* tile, const char* plane,
    const char* next_plane, const int32_t* lines, Py_ssize_t line_count, bint level,
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t samples = tile.border.pool_size + 1, groups = ceil_div(tile.count, LANES)
    cdef Py_ssize_t at_once = ceil_div(line_count, groups * samples), line = 0, group, i, end
    cdef vec best = splat(0), winner, sample
    for group in range(groups):
        winner = splat(0)
        for i in range(samples):
            end = min(line + at_once, line_count)
            while line < end:
                prefetch_far(next_plane + lines[line])
                line += 1
            if spots.skips:
                sample = sample_at(<const real*>plane, spots, level, True)
            else:
                sample = sample_at(<const real*>plane, spots, level, False)
            spots += 1
            best = best if i else sample
            winner = where(less(best, sample), splat(i), winner)
            best = maximum(sample, best)
        store(values + group * LANES, best)
        store(argmax + group * LANES, winner)
