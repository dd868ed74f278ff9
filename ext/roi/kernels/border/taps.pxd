# Turns borders into taps: which cells each sample reads, and with what weights.
#
# One coordinate is fixed along a border, so its two rows (or columns) of cells are first blended
# into one. Each blended cell is a "line" of channels, and a sample blends two adjacent lines:
#
#     line:      0  1 | 2       3       4       5  ...
#     holds:     zeros| first  +1      +2      +3       if samples are close, and share cells
#                     | sample 0's two  sample 1's two  if they are sparse
#
# A sample outside the map reads the zeros. If its box is not finite, it does so with NaN weights.

from math.feature_map cimport FeatureMap
from roi.kernels.positions cimport clamped, is_inside, whole_part
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, fma, from_bits, iequal, ireal, isplat, ivec, lane_bits, less, load,
    load_columns, mask, maximum, minimum, real, splat, store, truncate, vec, where,
)

cdef enum:
    ZERO_LINES = 2

# One sample of LANES borders.
cdef struct Tap:
    ireal line[LANES]
    ireal offset[LANES]  # of `cell` from the first, in a border that is `whole`
    real cell[LANES]
    real near[LANES]  # the weight of `cell`
    real far[LANES]  # and of the next

# What the samples of each of LANES borders have in common.
cdef struct Spans:
    real first[LANES]
    real cells[LANES]  # from `first` on; 0 if the border passes outside the map
    real fixed_cell[LANES]
    real fixed_far[LANES]
    unsigned sparse  # a bit for each border whose samples share no cells
    unsigned whole  # a bit for each border that is all on the map, and fits `offset`

# For the x and the y axis.
cdef struct Limits:
    real inside[2]  # the largest position that is sampled
    real last[2]  # the largest that is not clamped


cdef inline real rounded_down(Py_ssize_t size) noexcept nogil:
    """Beyond 2^24, the nearest float could lie past the map."""
    cdef real nearest = <real>size
    return nearest * <real>(1 - 2.0 ** -24) if <size_t>nearest > <size_t>size else nearest


cdef inline Limits limits_of(const FeatureMap* features) noexcept nogil:
    out_of_line()
    cdef Limits limits
    cdef Py_ssize_t axis, size
    for axis in range(2):
        size = features.height if axis else features.width
        limits.inside[axis] = rounded_down(size) if features.height and features.width else -2
        limits.last[axis] = rounded_down(max(size - 1, 0))
    return limits


cdef inline vec blend(vec near_weight, vec near, vec far_weight, vec far) noexcept nogil:
    """Every path blends by this formula. Unlike near + t * (far - near), it cannot overflow."""
    return fma(far_weight, far, near_weight * near)


cdef inline void find_taps(
    Spans* spans, Tap* taps, const real* boxes, const ireal* borders, const Limits* limits,
    Py_ssize_t pool_size,
) noexcept nogil:
    """For LANES `borders`, each 4 * box + side."""
    out_of_line()
    cdef ivec numbers = bits(load(borders)), firsts = numbers & isplat(~3)
    cdef mask level = iequal(numbers & isplat(1), isplat(0))
    cdef mask onward = iequal(numbers & isplat(2), isplat(0))
    cdef vec box[4]
    cdef Py_ssize_t i, _step
    load_columns(boxes, &firsts, box)
    cdef vec along1 = where(level, box[0], box[1]), across1 = where(level, box[1], box[0])
    cdef vec along2 = where(level, box[2], box[3]), across2 = where(level, box[3], box[2])
    cdef vec start = where(onward, along1, along2), fixed = where(onward, across1, across2)
    cdef vec end = where(onward, along2, along1), opposite = where(onward, across2, across1)
    cdef vec zero = splat(0), one = splat(1)
    cdef vec poison = (start - start) + (fixed - fixed) + (end - end) + (opposite - opposite)
    cdef mask finite = equal(poison, zero)
    cdef vec step = where(finite, (end - start) / splat(<real>pool_size), zero)
    start = where(finite, start, zero)

    cdef vec limit = where(level, splat(limits.inside[0]), splat(limits.inside[1]))
    cdef vec last = where(level, splat(limits.last[0]), splat(limits.last[1]))
    cdef mask crosses = finite & is_inside(
        fixed, where(level, splat(limits.inside[1]), splat(limits.inside[0]))
    )
    fixed = clamped(fixed, where(level, splat(limits.last[1]), splat(limits.last[0])))
    store(spans.fixed_cell, whole_part(fixed))
    store(spans.fixed_far, fixed - whole_part(fixed))

    # Positions never turn back, so the first and the last bound them all.
    end = start
    for _step in range(pool_size):
        end = end + step
    cdef vec first = whole_part(clamped(minimum(start, end), last))
    cdef vec cells = whole_part(clamped(maximum(start, end), last)) - first + splat(2)
    cdef mask sparse = less(splat(<real>(2 * pool_size + 2)), cells)
    store(spans.first, first)
    store(spans.cells, where(crosses, cells, zero))
    spans.sparse = lane_bits(sparse)
    cdef mask whole = crosses & is_inside(start, limit) & is_inside(end, limit)
    whole &= less(cells, splat(1 << 23))
    spans.whole = lane_bits(whole)

    cdef vec position = start, own_line = zero, spot, cell, far, line
    for i in range(pool_size + 1):
        spot = clamped(position, last)
        cell = whole_part(spot)
        far = (spot - cell) + poison
        line = where(sparse, own_line, cell - first) + splat(ZERO_LINES)
        line = where(crosses & is_inside(position, limit), line, zero)
        store(taps[i].line, from_bits(truncate(line)))
        store(taps[i].offset, from_bits(truncate(where(whole, cell - first, zero))))
        store(taps[i].cell, cell)
        store(taps[i].near, one - far)
        store(taps[i].far, far)
        position = position + step
        own_line = own_line + splat(2)
