# Finds the cells along one border, or blends them into lines.

from math.convert cimport read_run, real_format
from math.feature_map cimport FeatureMap
from roi.kernels.border.taps cimport ZERO_LINES, blend
from roi.kernels.border.workspace cimport Strip, Workspace
from roi.kernels.slabs cimport slab_cell, slab_side
from roi.problem cimport BorderProblem
from roi.tile cimport Tile
from runtime.formats cimport Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, load_first, prefetch, real, splat, store, vec
from tiling.border cimport GROUP_BYTES

cdef enum:
    # Each of these vectors keeps its own maximum, so that none waits for another.
    GROUP_VECTORS = GROUP_BYTES // sizeof(vec)
    CELLS_AHEAD = 8

# A slab, packed or in place, as the borders of one side see it.
cdef struct Side:
    const char* data
    Format format
    Py_ssize_t along, across, channel  # strides
    Py_ssize_t last_along, last_across  # cells
    Strip* strips  # for even rows and for odd ones
    Py_ssize_t fetched_row, fetched_cells

# The two rows (or columns) that a border follows, from its first cell on, in whole vectors.
cdef struct Rows:
    const real* near
    const real* far
    Py_ssize_t along  # reals
    real far_weight


cdef inline void describe_sides(Side* sides, const Tile* tile, Strip* strips) noexcept nogil:
    out_of_line()
    cdef const BorderProblem* problem = tile.border
    cdef FeatureMap source = problem.features
    cdef Py_ssize_t side, side_stride = tile.features.channels * source.channel
    if tile.slab == NULL:
        source.data += tile.image * source.image + tile.channel * source.channel
    else:
        source.data = <char*>slab_cell(tile, 0, 0, 0)
        source.format, source.channel = real_format(), sizeof(real)
        source.column = tile.slabs.channels * sizeof(real)
        source.row = tile.slabs.row_pixels * source.column
        side_stride = slab_side(tile) * sizeof(real)
    if tile.channels == 1:
        source.channel = item_size(source.format)
    for side in range(4):
        sides[side] = Side(
            source.data + side * side_stride, source.format,
            source.row if side & 1 else source.column, source.column if side & 1 else source.row,
            source.channel,
            (tile.features.height if side & 1 else tile.features.width) - 1,
            (tile.features.width if side & 1 else tile.features.height) - 1,
            strips, -1, 0,
        )


cdef inline void blend_line(
    real* line, const real* near, const real* far, vec far_weight, Py_ssize_t channels
) noexcept nogil:
    cdef vec near_weight = splat(1) - far_weight
    cdef Py_ssize_t c = 0, _vector
    while c + GROUP_VECTORS * LANES <= channels:
        for _vector in range(GROUP_VECTORS):
            store(line + c, blend(near_weight, load(near + c), far_weight, load(far + c)))
            c += LANES
    while c + LANES <= channels:
        store(line + c, blend(near_weight, load(near + c), far_weight, load(far + c)))
        c += LANES
    if c < channels:
        store(line + c, blend(
            near_weight, load_first(near + c, channels - c),
            far_weight, load_first(far + c, channels - c),
        ))


cdef inline void extend_strip(
    Strip* strip, Py_ssize_t end, const Side* side, Py_ssize_t channels, Py_ssize_t pitch
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t cell, offset
    cdef const char* source
    # A lone pair of cells is a sparse sample's, and what follows it is not wanted.
    cdef bint streaming = end - strip.first > 2 and side.channel == item_size(side.format)
    for cell in range(strip.end, end):
        source = strip.source + min(cell, side.last_along) * side.along
        if streaming:
            for offset in range(0, channels * side.channel + 63, 64):
                prefetch(source + CELLS_AHEAD * side.along + offset)
        read_run(
            strip.copies + (cell - strip.first) * pitch, source, side.channel, channels, side.format
        )
    strip.end = end


cdef inline const real* through_strip(
    const Side* side, Py_ssize_t row, Py_ssize_t cell, Py_ssize_t count, Py_ssize_t channels,
    Py_ssize_t pitch,
) noexcept nogil:
    """Copies of `count` cells. The strip starts afresh unless they are in it, or follow closely."""
    cdef Strip* strip = &side.strips[row & 1]
    cdef const char* source = side.data + min(row, side.last_across) * side.across
    if (
        strip.source != source or strip.side != side or cell < strip.first
        or cell > strip.end + count - 2 or cell + count > strip.first + strip.capacity
    ):
        strip.source, strip.side, strip.first, strip.end = source, side, cell, cell
    if strip.end < cell + count:
        extend_strip(strip, cell + count, side, channels, pitch)
    return strip.copies + (cell - strip.first) * pitch


cdef inline void blend_cells(
    real* line, Py_ssize_t cell, Py_ssize_t count, const Workspace* work, const Side* side,
    Py_ssize_t lane, Py_ssize_t channels, Py_ssize_t pitch, bint direct,
) noexcept nogil:
    """Past the edge of the map, where the weight is 0, the last cell stands for the next."""
    cdef Py_ssize_t row = <Py_ssize_t>work.spans.fixed_cell[lane], i
    cdef Py_ssize_t along = side.along, last = side.last_along
    cdef Py_ssize_t across = side.across if row < side.last_across else 0
    cdef const char* near = side.data + row * side.across + cell * along
    cdef vec far_weight = splat(work.spans.fixed_far[lane])
    if direct:
        for i in range(cell, cell + count):
            blend_line(line, <const real*>near, <const real*>(near + across), far_weight, channels)
            line += pitch
            near += along if i < last else 0
    elif count:
        blend_line(
            line, through_strip(side, row, cell, count, channels, pitch),
            through_strip(side, row + 1, cell, count, channels, pitch), far_weight, count * pitch,
        )


cdef inline void blend_border(
    const Workspace* work, const Side* side, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t channels, Py_ssize_t pitch, bint direct,
) noexcept nogil:
    """`direct` reads the cells where they are, as adjacent reals, and not through a strip."""
    cdef Py_ssize_t i
    if not work.spans.sparse >> lane & 1:
        blend_cells(
            work.lines + ZERO_LINES * pitch, <Py_ssize_t>work.spans.first[lane],
            <Py_ssize_t>work.spans.cells[lane], work, side, lane, channels, pitch, direct,
        )
        return
    for i in range(pool_size + 1):
        if work.taps[i].line[lane]:
            blend_cells(
                work.lines + work.taps[i].line[lane] * pitch, <Py_ssize_t>work.taps[i].cell[lane],
                2, work, side, lane, channels, pitch, direct,
            )


cdef inline Rows rows_in_strips(
    const Workspace* work, const Side* side, Py_ssize_t lane, const Tile* tile
) noexcept nogil:
    """The border's rows, if its samples are best blended straight from the strips; else NULLs."""
    cdef Py_ssize_t row = <Py_ssize_t>work.spans.fixed_cell[lane], pitch = work.pitch, skipped = 0
    cdef Py_ssize_t first = <Py_ssize_t>work.spans.first[lane]
    cdef Py_ssize_t count = <Py_ssize_t>work.spans.cells[lane]
    cdef bint sparse = work.spans.sparse >> lane & 1
    if (
        tile.slab != NULL or not work.spans.whole >> lane & 1
        or count <= 3 * tile.border.pool_size // 2 or (sparse and not tile.border_plan.whole_rows)
    ):
        return Rows(NULL, NULL, 0, 0)
    if sparse:
        first, count, skipped = 0, side.last_along + 2, first * pitch
    return Rows(
        through_strip(side, row, first, count, tile.channels, pitch) + skipped,
        through_strip(side, row + 1, first, count, tile.channels, pitch) + skipped,
        pitch, work.spans.fixed_far[lane],
    )


cdef inline void blend_any_border(
    const Workspace* work, const Side* side, Py_ssize_t lane, const Tile* tile
) noexcept nogil:
    out_of_line()
    cdef bint plain = side.format == real_format() and side.channel == sizeof(real)
    # A strip pays only if the next border can read the same cells. Otherwise it just adds a copy.
    cdef bint shares_cells = tile.border_plan.sharing.by_side and not work.spans.sparse >> lane & 1
    if tile.slab != NULL or (plain and not shares_cells):
        blend_border(work, side, lane, tile.border.pool_size, tile.channels, work.pitch, True)
    else:
        blend_border(work, side, lane, tile.border.pool_size, tile.channels, work.pitch, False)
