# A core's scratch, and the boxes that a tile loads into it.

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from math.convert cimport gather
from math.matrix cimport Matrix
from roi.kernels.border.planes cimport Spot, plane_lines, spots_bytes
from roi.kernels.border.taps cimport ZERO_LINES, Limits, Spans, Tap, find_taps, limits_of
from roi.kernels.slabs cimport claim, read_block
from roi.problem cimport Boxes
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport LANES, ireal, real
from tiling.border cimport BATCH, BY_PLANE, PARTS, PART_BYTES, BorderPlan

cdef enum:
    BATCH_BORDERS = 4 * BATCH

# Copies of consecutive cells of one row (or column) of a map that is read in place. They are real,
# aligned and adjacent, whereas in the map they may lie a page apart and evict one another.
cdef struct Strip:
    real* copies
    const char* source  # the row
    const void* side
    Py_ssize_t first, end, capacity  # cells

cdef struct Workspace:
    Py_ssize_t pitch  # reals from one line, or one border's values, to the next
    Limits limits
    Spans spans
    Tap* taps
    Spot* spots
    int32_t* plane_lines
    real* boxes
    uint64_t* order
    real* lines
    Strip strips[2 * PARTS]
    real* values
    real* argmax


cdef inline size_t lay_out(Workspace* work, const Tile* tile) noexcept nogil:
    """Returns the bytes used."""
    out_of_line()
    cdef const BorderPlan* plan = tile.border_plan
    cdef size_t used = 0, line, results, i
    cdef size_t boxes = plan.sharing.box_tile
    work.pitch = (tile.slabs.channels + LANES - 1) // LANES * LANES
    work.pitch = min(work.pitch, <Py_ssize_t>(PART_BYTES // sizeof(real)))
    work.limits = limits_of(tile.features)
    line = work.pitch * sizeof(real)
    results = max(BATCH_BORDERS * line, (plan.path == BY_PLANE) * (boxes + LANES) * sizeof(real))
    work.taps = <Tap*>claim(tile, &used, (tile.border.pool_size + 1) * sizeof(Tap))
    work.spots = <Spot*>claim(tile, &used, spots_bytes(tile))
    work.plane_lines = <int32_t*>claim(tile, &used, plane_lines(tile) * sizeof(int32_t))
    work.boxes = <real*>claim(tile, &used, 4 * boxes * sizeof(real))
    work.order = <uint64_t*>claim(tile, &used, 2 * boxes * sizeof(uint64_t))
    work.lines = <real*>claim(tile, &used, (ZERO_LINES + plan.lines) * line)
    for i in range(2 * PARTS):
        work.strips[i] = Strip(
            <real*>claim(tile, &used, plan.strip_cells * line), NULL, NULL, 0, 0, plan.strip_cells
        )
    work.values = <real*>claim(tile, &used, results)
    work.argmax = <real*>claim(tile, &used, results)
    return used


cdef inline size_t scratch_bytes(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef Workspace work
    return lay_out(&work, tile)


cdef inline void load_boxes(
    real* corners, const Tile* tile, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    out_of_line()
    cdef const Boxes* boxes = &tile.border.boxes
    cdef const char* source = boxes.data + tile.image * boxes.image + first * boxes.box
    if boxes.box == 4 * boxes.coordinate:
        gather(corners, source, boxes.coordinate, 4 * count, boxes.format)
    else:
        read_block(
            Matrix(<char*>source, boxes.box, boxes.coordinate, boxes.format), corners, 4, count, 4,
        )


cdef inline void start_tile(Workspace* work, const Tile* tile) noexcept nogil:
    out_of_line()
    lay_out(work, tile)
    load_boxes(work.boxes, tile, tile.first, tile.count)
    memset(work.lines, 0, ZERO_LINES * work.pitch * sizeof(real))


cdef inline void find_consecutive_taps(
    Workspace* work, const Tile* tile, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """For LANES borders of the loaded boxes, or as many as come before `end`."""
    cdef ireal borders[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        borders[lane] = min(<ireal>(first + lane), <ireal>(end - 1))
    find_taps(&work.spans, work.taps, work.boxes, borders, &work.limits, tile.border.pool_size)
