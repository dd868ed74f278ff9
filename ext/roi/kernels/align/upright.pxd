# The bins of an upright box. Its weights are a product of two axes' weights, so a row of bins
# first blends its rows of cells into one "line" for each column, and then samples the lines:
#
#     bin = sum over x of weight(x) * (sum over y of weight(y) * cell[y][x])
#
# Samples that are close share cells, which are then read once. Backward takes the steps in reverse.

from libc.stdint cimport int32_t
from libc.string cimport memset

from math.convert cimport bytes_of
from math.feature_map cimport FeatureMap
from roi.kernels.align.frames cimport X, Y
from roi.kernels.align.samples cimport list_samples
from roi.kernels.align.workspace cimport (
    WIDEST, NextRows, BinAxis, BinWork, CellRange, add_to_cell, fetch_bin, load_cell, must_stop,
    pack_cells,
)
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, real, splat, store, vec

cdef enum:
    ROWS_AT_ONCE = 4
    WIDEST_GAP = 24  # up to this many cells between two samples are packed along with them


cdef inline void find_axis_taps(
    BinWork* work, int which, Py_ssize_t bins, Py_ssize_t size
) noexcept nogil:
    out_of_line()
    cdef BinAxis* axis = &work.axes[which]
    cdef const FeatureMap* features = work.tile.features
    list_samples(work, which, bins, -1, <real>size if features.height and features.width else -2)
    cdef real one = 1, share = one / work.frame.extents[which].samples, last = size - 1, spot
    cdef Py_ssize_t i, cell, previous = -2, slot = -2
    cdef BinAxis taps = axis[0]
    for i in range(taps.count):
        spot = min(max(taps.positions[i], <real>0), last)
        cell = <Py_ssize_t>spot
        spot -= cell
        slot += min(cell - previous, 2)
        taps.slots[i], taps.near[i], taps.far[i] = slot, (one - spot) * share, spot * share
        # Past the edge of the map, where the weight is 0, the last cell stands for the next.
        taps.cells[slot], taps.cells[slot + 1] = cell, min(cell + 1, size - 1)
        previous = cell
    axis.cell_count = slot + 2


cdef inline void find_upright_taps(BinWork* work) noexcept nogil:
    cdef Py_ssize_t i
    find_axis_taps(work, X, work.sampling.columns, work.tile.features.width)
    find_axis_taps(work, Y, work.sampling.rows, work.tile.features.height)
    for i in range(work.axes[X].cell_count):
        work.offsets[i] = work.axes[X].cells[i] * work.column_stride


cdef inline void pack_upright(BinWork* work) noexcept nogil:
    cdef const BinAxis* across = &work.axes[X]
    cdef const BinAxis* down = &work.axes[Y]
    cdef Py_ssize_t first = 0, i, j
    for i in range(across.cell_count):
        if i + 1 == across.cell_count or across.cells[i + 1] - across.cells[i] > WIDEST_GAP:
            for j in range(down.cell_count):
                pack_cells(work, down.cells[j], across.cells[first], across.cells[i])
            first = i + 1


cdef inline CellRange weigh_rows(BinWork* work, Py_ssize_t bin_row) noexcept nogil:
    """Returns the slots of the rows of cells under a row of bins, and sets their weights."""
    cdef const BinAxis* down = &work.axes[Y]
    cdef CellRange samples = down.bins[bin_row]
    cdef real* weights = work.row_weights
    cdef Py_ssize_t i, slot, end
    if samples.first == samples.end:
        return CellRange(0, 0)
    end = down.slots[samples.first]
    for i in range(samples.first, samples.end):
        slot = down.slots[i]
        weights[slot + 1] = down.far[i] + (weights[slot + 1] if slot + 1 < end else <real>0)
        weights[slot] = down.near[i] + (weights[slot] if slot < end else <real>0)
        end = slot + 2
    return CellRange(down.slots[samples.first], end)


cdef inline void blend_rows(
    const BinWork* work, const char* origin, Py_ssize_t slot, int rows, bint fresh, int vectors,
    Py_ssize_t lanes,
) noexcept nogil:
    """Adds `rows` rows of cells to the lines."""
    cdef const char* starts[ROWS_AT_ONCE]
    cdef vec weights[ROWS_AT_ONCE]
    cdef const Py_ssize_t* offsets = work.offsets
    cdef real* line = work.lines
    cdef Py_ssize_t i, offset
    cdef vec total
    cdef int r, v
    for r in range(rows):
        starts[r] = origin + work.axes[Y].cells[slot + r] * work.row_stride
        weights[r] = splat(work.row_weights[slot + r])
    for i in range(work.axes[X].cell_count):
        offset = offsets[i]
        for v in range(vectors):
            total = splat(0) if fresh else load(line)
            for r in range(rows):
                total = fma(weights[r], load_cell(starts[r] + offset, v, vectors, lanes), total)
            store(line, total)
            line += LANES


cdef inline void sample_lines(
    const BinWork* work, char* values, Py_ssize_t step, Py_ssize_t c, int vectors
) noexcept nogil:
    cdef BinAxis across = work.axes[X]
    cdef NextRows ahead = work.ahead
    cdef const real* lines = work.lines
    cdef const real* line
    cdef vec totals[WIDEST]
    cdef Py_ssize_t b, i
    cdef int v
    for b in range(work.sampling.columns):
        fetch_bin(ahead, b, c, vectors)
        for v in range(vectors):
            totals[v] = splat(0)
        for i in range(across.bins[b].first, across.bins[b].end):
            line = lines + across.slots[i] * vectors * LANES
            for v in range(vectors):
                totals[v] = fma(splat(across.near[i]), load(line + v * LANES), totals[v])
                totals[v] = fma(splat(across.far[i]), load(line + (vectors + v) * LANES), totals[v])
        for v in range(vectors):
            store(values + b * step + v * sizeof(vec), totals[v])


cdef inline void pool_group(
    BinWork* work, char* values, Py_ssize_t step, CellRange slots, Py_ssize_t c, int vectors,
    Py_ssize_t lanes,
) noexcept nogil:
    cdef const char* origin = work.origin + bytes_of(c)
    cdef Py_ssize_t slot = slots.first, left
    while slot < slots.end and not must_stop(work, work.axes[X].cell_count):
        left = slots.end - slot  # never 1
        if left == 2:
            blend_rows(work, origin, slot, 2, slot == slots.first, vectors, lanes)
            slot += 2
        elif left == 3 or left == 5:
            blend_rows(work, origin, slot, 3, slot == slots.first, vectors, lanes)
            slot += 3
        else:
            blend_rows(work, origin, slot, 4, slot == slots.first, vectors, lanes)
            slot += 4
    sample_lines(work, values + bytes_of(c), step, c, vectors)


cdef inline void spread_to_lines(
    const BinWork* work, const real* grads, Py_ssize_t c, int vectors
) noexcept nogil:
    cdef BinAxis across = work.axes[X]
    cdef NextRows ahead = work.ahead
    cdef real* lines = work.lines
    cdef real* line
    cdef vec grad[WIDEST]
    cdef vec near, far
    cdef Py_ssize_t pitch = work.pitch, b, i
    cdef int v
    memset(lines, 0, across.cell_count * vectors * sizeof(vec))
    for b in range(work.sampling.columns):
        fetch_bin(ahead, b, c, vectors)
        for v in range(vectors):
            grad[v] = load(grads + b * pitch + v * LANES)
        for i in range(across.bins[b].first, across.bins[b].end):
            line = lines + across.slots[i] * vectors * LANES
            near, far = splat(across.near[i]), splat(across.far[i])
            for v in range(vectors):
                store(line, fma(near, grad[v], load(line)))
                store(line + vectors * LANES, fma(far, grad[v], load(line + vectors * LANES)))
                line += LANES


cdef inline void spread_group(
    BinWork* work, const real* grads, CellRange slots, Py_ssize_t c, int vectors, Py_ssize_t lanes
) noexcept nogil:
    cdef const Py_ssize_t* offsets = work.offsets
    cdef const real* lines = work.lines
    cdef Py_ssize_t count = work.axes[X].cell_count, slot, row, i
    cdef char* start
    cdef char* cell
    cdef vec weight, line
    cdef int v
    spread_to_lines(work, grads + c, c, vectors)
    for slot in range(slots.first, slots.end):
        row = work.axes[Y].cells[slot]
        if not 0 <= row - work.tile.first < work.tile.count or must_stop(work, count):
            continue
        start = work.origin + row * work.row_stride + bytes_of(c)
        weight = splat(work.row_weights[slot])
        for i in range(count):
            cell = start + offsets[i]
            for v in range(vectors):
                line = load(lines + (i * vectors + v) * LANES)
                add_to_cell(cell, v, vectors, lanes, weight, line)


cdef inline void upright_group(
    BinWork* work, char* values, Py_ssize_t step, CellRange slots, Py_ssize_t c, int vectors,
    bint backward,
) noexcept nogil:
    cdef Py_ssize_t lanes = min(work.tile.channels - c, <Py_ssize_t>LANES)
    if backward:
        spread_group(work, <const real*>values, slots, c, vectors, lanes)
    else:
        pool_group(work, values, step, slots, c, vectors, lanes)


cdef inline void upright_row(
    BinWork* work, char* values, Py_ssize_t step, Py_ssize_t bin_row, bint backward
) noexcept nogil:
    """The bins' values are `step` bytes apart, in whole vectors."""
    cdef CellRange slots = weigh_rows(work, bin_row)
    cdef Py_ssize_t c = 0, channels = work.tile.channels, b
    if slots.first == slots.end:
        for b in range(0 if backward else work.sampling.columns):
            memset(values + b * step, 0, bytes_of(channels))
        return
    while c + WIDEST * LANES <= channels:
        upright_group(work, values, step, slots, c, WIDEST, backward)
        c += WIDEST * LANES
    if c + 2 * LANES <= channels:
        upright_group(work, values, step, slots, c, 2, backward)
        c += 2 * LANES
    while c < channels:
        upright_group(work, values, step, slots, c, 1, backward)
        c += LANES


cdef inline void pool_upright_row(
    BinWork* work, char* values, Py_ssize_t step, Py_ssize_t bin_row
) noexcept nogil:
    out_of_line()
    upright_row(work, values, step, bin_row, False)


cdef inline void spread_upright_row(BinWork* work, real* grads, Py_ssize_t bin_row) noexcept nogil:
    out_of_line()
    upright_row(work, <char*>grads, bytes_of(work.pitch), bin_row, True)


cdef inline CellRange bin_rows_in_band(const BinWork* work) noexcept nogil:
    cdef const BinAxis* down = &work.axes[Y]
    cdef Py_ssize_t top = work.tile.first, bottom = top + work.tile.count
    cdef CellRange found = CellRange(work.sampling.rows, 0), samples
    cdef int32_t b
    for b in range(work.sampling.rows):
        samples = down.bins[b]
        if (
            samples.first < samples.end and down.cells[down.slots[samples.first]] < bottom
            and down.cells[down.slots[samples.end - 1] + 1] >= top
        ):
            found = CellRange(min(found.first, b), b + 1)
    return found
