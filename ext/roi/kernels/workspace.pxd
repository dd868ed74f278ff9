# A core's scratch, and the boxes that a tile loads into it.

from libc.stdint cimport uint64_t

from math.convert cimport gather
from math.matrix cimport Matrix
from roi.kernels.slabs cimport read_block
from roi.kernels.taps cimport ZERO_LINES, Limits, Spans, Tap, find_taps, limits_of
from roi.problem cimport Boxes
from roi.tile cimport BoxTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, ireal, real
from tiling.border cimport PARTS, PART_BYTES

cdef enum:
    BATCH = 16  # consecutive boxes whose values are transposed together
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
    real* boxes
    uint64_t* order
    real* lines
    Strip strips[2 * PARTS]
    real* values
    real* argmax


cdef inline void* claim(const BoxTile* tile, size_t* used, size_t size) noexcept nogil:
    cdef size_t start = used[0]
    used[0] += (size + 63) // 64 * 64
    return <void*>(<size_t>tile.scratch + start)


cdef inline size_t lay_out(Workspace* work, const BoxTile* tile) noexcept nogil:
    """Returns the bytes used."""
    out_of_line()
    cdef size_t used = 0, line, i
    work.pitch = (tile.channel_block + LANES - 1) // LANES * LANES
    work.pitch = min(work.pitch, <Py_ssize_t>(PART_BYTES // sizeof(real)))
    work.limits = limits_of(tile.problem)
    line = work.pitch * sizeof(real)
    work.taps = <Tap*>claim(tile, &used, (tile.problem.pool_size + 1) * sizeof(Tap))
    work.boxes = <real*>claim(tile, &used, 4 * tile.box_tile * sizeof(real))
    work.order = <uint64_t*>claim(tile, &used, 2 * 4 * tile.box_tile * sizeof(uint64_t))
    work.lines = <real*>claim(tile, &used, (ZERO_LINES + tile.lines) * line)
    for i in range(2 * PARTS):
        work.strips[i] = Strip(
            <real*>claim(tile, &used, tile.strip_cells * line), NULL, NULL, 0, 0, tile.strip_cells
        )
    work.values = <real*>claim(tile, &used, BATCH_BORDERS * line)
    work.argmax = <real*>claim(tile, &used, BATCH_BORDERS * line)
    return used


cdef inline size_t scratch_bytes(const BoxTile* tile) noexcept nogil:
    out_of_line()
    cdef Workspace work
    return lay_out(&work, tile)


cdef inline void load_boxes(
    Workspace* work, const BoxTile* tile, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    out_of_line()
    cdef const Boxes* boxes = &tile.problem.boxes
    cdef const char* source = boxes.data + tile.image * boxes.image + first * boxes.box
    if boxes.box == 4 * boxes.coordinate:
        gather(work.boxes, source, boxes.coordinate, 4 * count, boxes.format)
    else:
        read_block(
            Matrix(<char*>source, boxes.box, boxes.coordinate, boxes.format), work.boxes, 4,
            count, 4,
        )


cdef inline void find_consecutive_taps(
    Workspace* work, const BoxTile* tile, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """For LANES borders of the loaded boxes, or as many as come before `end`."""
    cdef ireal borders[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        borders[lane] = min(<ireal>(first + lane), <ireal>(end - 1))
    find_taps(&work.spans, work.taps, work.boxes, borders, &work.limits, tile.problem.pool_size)
