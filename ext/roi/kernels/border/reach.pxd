# Which rows of the map boxes reach, and so how many a slab must keep as it slides down with them.

from libc.math cimport INFINITY

from roi.kernels.border.taps cimport Limits, limits_of
from roi.kernels.border.workspace cimport Workspace, load_boxes
from roi.problem cimport BoxSurvey
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport real
from tiling.border cimport BATCH

cdef enum:
    BOXES_BETWEEN_POLLS = 1024

cdef struct Heights:
    real low, high

cdef struct RowRange:
    Py_ssize_t top, bottom


cdef inline Heights joined(Heights old, Heights new) noexcept nogil:
    """A NaN in `new` is dropped: its box reaches no row."""
    return Heights(
        new.low if new.low < old.low else old.low, new.high if new.high > old.high else old.high
    )


cdef inline Heights heights_of(const real* boxes, Py_ssize_t count) noexcept nogil:
    cdef Heights all = Heights(INFINITY, -INFINITY)
    cdef real first, second
    cdef Py_ssize_t box
    for box in range(count):
        first, second = boxes[4 * box + 1], boxes[4 * box + 3]
        all = joined(all, Heights(min(first, second), max(first, second)))
    return all


cdef inline RowRange rows_reached(
    Heights heights, const Limits* limits, Py_ssize_t pool_size
) noexcept nogil:
    """Allows for any rounding. It may end one row beyond the map, where the weight is 0."""
    cdef real drift = (pool_size + 4) * <real>2.0 ** -22 * max(heights.high, -heights.low)
    cdef real low = heights.low - drift, high = heights.high + drift, last = limits.last[1]
    if heights.low > heights.high:
        return RowRange(<Py_ssize_t>last + 2, 0)
    return RowRange(
        <Py_ssize_t>min(low, last) if low > 0 else 0,
        <Py_ssize_t>(max(high, <real>0) if high < last else last) + 2,
    )


cdef inline RowRange rows_of_boxes(
    const Workspace* work, const Tile* tile, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Heights heights = heights_of(work.boxes + 4 * first, count)
    return rows_reached(heights, &work.limits, tile.border.pool_size)


cdef inline Py_ssize_t window_depth(const Tile* given) noexcept nogil:
    """The most rows from a batch's top to the lowest so far, or 0 if that is most of the map.

    A tile's batches may start at any box, so they are measured in overlapping pairs.
    """
    out_of_line()
    cdef Tile tile = given[0]
    cdef Limits limits = limits_of(tile.features)
    cdef Py_ssize_t boxes = tile.border.box_count, depth = 2, image, bottom, first, count
    cdef real corners[4 * BATCH]
    cdef Heights previous, batch
    cdef RowRange rows
    for image in range(tile.features.images):
        tile.image, bottom, previous = image, 0, Heights(INFINITY, -INFINITY)
        first = 0
        while first < boxes:
            count = min(boxes - first, <Py_ssize_t>BATCH)
            load_boxes(corners, &tile, first, count)
            batch = heights_of(corners, count)
            rows = rows_reached(joined(previous, batch), &limits, tile.border.pool_size)
            bottom, previous = max(bottom, rows.bottom), batch
            depth = max(depth, bottom - rows.top)
            if 2 * depth > tile.features.height:
                return 0
            if first % BOXES_BETWEEN_POLLS == 0 and interrupted(tile.watch):
                return 0
            first += count
    return depth


cdef inline Py_ssize_t typical_side(const Tile* tile) noexcept nogil:
    """The mean length of the first few boxes' sides, in cells."""
    cdef Py_ssize_t count = min(tile.border.box_count, <Py_ssize_t>BATCH), i
    cdef real longest = max(tile.features.height, tile.features.width), total = 0, side
    cdef real corners[4 * BATCH]
    load_boxes(corners, tile, 0, count)
    for i in range(2 * count):
        side = abs(corners[i // 2 * 4 + i % 2 + 2] - corners[i // 2 * 4 + i % 2])
        total += side if side < longest else longest
    return <Py_ssize_t>(total / (2 * count))


cdef inline BoxSurvey survey_boxes(const Tile* tile) noexcept nogil:
    return BoxSurvey(window_depth(tile), typical_side(tile))
