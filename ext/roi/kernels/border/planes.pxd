# The maxima of a few boxes on a planar map. Packing the map would take longer than all the rest, so
# this takes one plane at a time, a border in each lane, while the next plane streams in.

from math.convert cimport bytes_of
from roi.kernels.border.taps cimport Spans, Tap, blend
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, iequal, isplat, ivec, less, load, load_columns, mask, maximum, minimum,
    prefetch_far, real, splat, store, truncate, vec, where,
)
from tiling.arithmetic cimport ceil_div

# One sample of LANES borders.
cdef struct Spot:
    ivec upper, lower  # where four adjacent cells start, in the two rows that it reads
    vec column  # which of the four is its first
    vec inside  # 1 or 0
    vec near, far, fixed_far


cdef inline size_t spots_bytes(const Tile* tile) noexcept nogil:
    cdef Py_ssize_t groups = ceil_div(tile.border_plan.box_tile, LANES)
    return tile.border_plan.by_plane * groups * (tile.border.pool_size + 1) * sizeof(Spot)


cdef inline void find_spots(
    Spot* spots, const Spans* spans, const Tap* taps, const Tile* tile, bint level
) noexcept nogil:
    cdef vec width = splat(tile.features.width), last_row = splat(tile.features.height - 1)
    cdef vec fixed = load(spans.fixed_cell), x, y, start
    cdef Py_ssize_t i
    for i in range(tile.border.pool_size + 1):
        x, y = load(taps[i].cell) if level else fixed, fixed if level else load(taps[i].cell)
        start = minimum(x, width - splat(4))
        spots[i].upper = truncate(y * width + start)
        spots[i].lower = truncate(minimum(y + splat(1), last_row) * width + start)
        spots[i].column = x - start
        spots[i].inside = where(iequal(bits(load(taps[i].line)), isplat(0)), splat(0), splat(1))
        spots[i].near, spots[i].far = load(taps[i].near), load(taps[i].far)
        spots[i].fixed_far = load(spans.fixed_far)


cdef inline void load_pair(
    vec* pair, const real* plane, const ivec* starts, vec column
) noexcept nogil:
    """Past the edge of the map, where the weight is 0, the last cell stands for the next."""
    cdef vec four[4]
    cdef int i
    load_columns(plane, starts, four)
    pair[0], pair[1] = four[0], four[1]
    for i in range(1, 4):
        pair[0] = where(equal(column, splat(i)), four[i], pair[0])
        pair[1] = where(equal(column, splat(i)), four[min(i + 1, 3)], pair[1])


cdef inline vec sample_at(const real* plane, const Spot* spot, bint level) noexcept nogil:
    cdef vec upper[2]
    cdef vec lower[2]
    load_pair(upper, plane, &spot.upper, spot.column)
    load_pair(lower, plane, &spot.lower, spot.column)
    cdef vec far = spot.fixed_far, near = splat(1) - far, zero = splat(0)
    cdef vec first = blend(near, upper[0], far, lower[0] if level else upper[1])
    cdef vec second = blend(near, upper[1] if level else lower[0], far, lower[1])
    cdef mask inside = less(zero, spot.inside)
    return blend(spot.near, where(inside, first, zero), spot.far, where(inside, second, zero))


cdef inline void pool_plane(
    real* values, real* argmax, const Spot* spots, const Tile* tile, const char* plane,
    const char* next_plane, bint level,
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t samples = tile.border.pool_size + 1, groups = ceil_div(tile.count, LANES)
    cdef Py_ssize_t cells = tile.features.height * tile.features.width, group, i, _line
    cdef Py_ssize_t lines = ceil_div(bytes_of(cells), 64 * groups * samples)
    cdef vec best = splat(0), winner, sample
    for group in range(groups):
        winner = splat(0)
        for i in range(samples):
            for _line in range(lines):
                prefetch_far(next_plane)
                next_plane += 64
            sample = sample_at(<const real*>plane, spots + group * samples + i, level)
            best = best if i else sample
            winner = where(less(best, sample), splat(i), winner)
            best = maximum(sample, best)
        store(values + group * LANES, best)
        store(argmax + group * LANES, winner)
