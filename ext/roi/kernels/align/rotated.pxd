# The bins of a rotated box, a row of samples at a time. Each sample has four cells of its own.

from libc.math cimport NAN
from libc.string cimport memset

from math.convert cimport bytes_of
from math.feature_map cimport FeatureMap
from roi.kernels.align.frames cimport X, Y, Frame, absolute
from roi.kernels.align.samples cimport list_samples
from roi.kernels.align.workspace cimport (
    WIDEST, BinAxis, BinWork, Corners, CellRange, add_to_cell, fetch_bin, load_cell, must_stop,
    pack_cells,
)
from roi.kernels.positions cimport clamped, is_inside, whole_part
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, fma, from_bits, lane_bits, less, less_equal, load, mask, real, splat, store, truncate,
    vec,
)

cdef extern from * nogil:
    int lowest_bit "__builtin_ctz"(unsigned bits)
    int leading_zeros "__builtin_clz"(unsigned bits)

cdef enum:
    PACKED_RUN = 16  # cells are packed in such runs, which transpose as quickly as one cell
    MOST_UNSEARCHED = 128  # a longer row of samples is searched for the part inside the band


cdef inline void list_rotated_samples(BinWork* work) noexcept nogil:
    """Along each of the box's axes, keeps the samples within the map's projection on that axis."""
    out_of_line()
    cdef const Frame* frame = work.frame
    cdef double width = work.tile.features.width, height = work.tile.features.height
    cdef double x = (width - 1) / 2 - frame.centre[X], y = (height - 1) / 2 - frame.centre[Y]
    cdef double middle, reach
    cdef real along_x, along_y
    cdef int axis
    for axis in range(2):
        along_x = frame.sine if axis == Y else frame.cosine
        along_y = frame.cosine if axis == Y else -frame.sine
        middle = x * along_x + y * along_y
        reach = ((width + 1) * absolute(along_x) + (height + 1) * absolute(along_y)) / 2 + 1
        list_samples(
            work, axis, work.sampling.rows if axis == Y else work.sampling.columns,
            <real>(middle - reach), <real>(middle + reach) if width * height > 0 else <real>NAN,
        )


cdef inline Py_ssize_t samples_before(const BinWork* work, real down, real y) noexcept nogil:
    """How many of a row of samples come before it crosses `y`, up or down the map."""
    cdef const Frame* frame = work.frame
    cdef Py_ssize_t low = 0, high = work.axes[X].count, middle
    cdef real at
    while low < high:
        middle = (low + high) // 2
        at = (down * frame.cosine - work.axes[X].positions[middle] * frame.sine) + frame.centre[Y]
        if at > y if frame.sine > 0 else at < y:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline CellRange find_corners(
    BinWork* work, real down, Py_ssize_t top, Py_ssize_t bottom
) noexcept nogil:
    """Finds the cells of a row of samples. Returns the samples that touch rows top to bottom."""
    out_of_line()
    cdef const Frame* frame = work.frame
    cdef const BinAxis* across = &work.axes[X]
    cdef real width = work.tile.features.width, height = work.tile.features.height
    cdef vec one = splat(1)
    cdef vec share = one / splat(frame.extents[X].samples * frame.extents[Y].samples)
    cdef vec along, x, y, row, column, upper, lower
    cdef CellRange found = CellRange(0, 0)
    cdef Corners* corners
    cdef mask wanted
    cdef unsigned lanes
    cdef Py_ssize_t i = 0, end = across.count
    cdef real above = top - 3, below = bottom + 3
    if end > MOST_UNSEARCHED:
        i = samples_before(work, down, below if frame.sine > 0 else above) & -LANES
        end = samples_before(work, down, above if frame.sine > 0 else below)
    corners = work.corners + i // LANES
    while i < end:
        along = load(across.positions + i)
        x = (splat(down * frame.sine) + along * splat(frame.cosine)) + splat(frame.centre[X])
        y = (splat(down * frame.cosine) - along * splat(frame.sine)) + splat(frame.centre[Y])
        wanted = is_inside(x, splat(width)) & is_inside(y, splat(height))
        x, y = clamped(x, splat(width) - one), clamped(y, splat(height) - one)
        # The last cell is the far one of its pair, so that both are on the map.
        column = clamped(whole_part(x), splat(max(width - 2, <real>0)))
        row = clamped(whole_part(y), splat(max(height - 2, <real>0)))
        lanes = lane_bits(wanted & less_equal(splat(top - 1), row) & less(row, splat(bottom)))
        if lanes:  # positions never turn back, so these are consecutive
            found.first = found.first if found.end else i + lowest_bit(lanes)
            found.end = i + 32 - leading_zeros(lanes)
        x, y = x - column, y - row
        upper, lower = (one - y) * share, y * share
        store(corners.row, from_bits(truncate(row)))
        store(corners.column, from_bits(truncate(column)))
        store(corners.weights[0], upper * (one - x))
        store(corners.weights[1], upper * x)
        store(corners.weights[2], lower * (one - x))
        store(corners.weights[3], lower * x)
        corners += 1
        i += LANES
    return found


cdef inline void pack_corners(BinWork* work, CellRange found) noexcept nogil:
    out_of_line()
    cdef const FeatureMap* features = work.tile.features
    cdef Py_ssize_t row, column, first, last
    cdef size_t i
    for i in range(found.first, found.end):
        row = work.corners[i // LANES].row[i % LANES]
        column = work.corners[i // LANES].column[i % LANES]
        first, last = column & -PACKED_RUN, (column + 1) | (PACKED_RUN - 1)
        last = min(last, features.width - 1)
        pack_cells(work, row, first, last)
        pack_cells(work, min(row + 1, features.height - 1), first, last)


cdef inline void pack_rotated(BinWork* work) noexcept nogil:
    """If the plan packs whole rows, packs the box's. Otherwise `pack_corners` packs later."""
    cdef real last = work.tile.features.height - 1
    cdef real top = work.frame.top if work.frame.top > 0 else 0
    cdef real bottom = work.frame.bottom if work.frame.bottom < last else last
    cdef Py_ssize_t row
    if work.runs == 1 and top <= bottom:
        for row in range(<Py_ssize_t>top, <Py_ssize_t>bottom + 1):
            pack_cells(work, row, 0, 0)


cdef inline void rotated_group(
    const BinWork* work, real* values, CellRange found, Py_ssize_t c, int vectors, bint backward
) noexcept nogil:
    """Adds a row of samples to their bins, or backward the bins to the samples' cells."""
    cdef Py_ssize_t lanes = min(work.tile.channels - c, <Py_ssize_t>LANES), pitch = work.pitch
    cdef Py_ssize_t row_stride = work.row_stride, column_stride = work.column_stride, b
    cdef Py_ssize_t below = row_stride if work.tile.features.height > 1 else 0
    cdef Py_ssize_t beside = column_stride if work.tile.features.width > 1 else 0
    cdef const CellRange* bins = work.axes[X].bins
    cdef const Corners* all_corners = work.corners
    cdef const Corners* corners
    cdef char* origin = work.origin + bytes_of(c)
    cdef char* first
    cdef char* cell
    cdef vec held[WIDEST]
    cdef vec weight
    cdef size_t i, lane
    cdef int k, v
    values += c
    for b in range(work.sampling.columns):
        fetch_bin(work.ahead, b, c, vectors)
        for v in range(vectors):
            held[v] = load(values + v * LANES) if backward else splat(0)
        for i in range(max(bins[b].first, found.first), min(bins[b].end, found.end)):
            corners, lane = all_corners + i // LANES, i % LANES
            first = origin + corners.row[lane] * row_stride + corners.column[lane] * column_stride
            for k in range(4):
                cell = first + (k >> 1) * below + (k & 1) * beside
                weight = splat(corners.weights[k][lane])
                for v in range(vectors):
                    if backward:
                        add_to_cell(cell, v, vectors, lanes, weight, held[v])
                    else:
                        held[v] = fma(weight, load_cell(cell, v, vectors, lanes), held[v])
        for v in range(0 if backward else vectors):
            store(values + v * LANES, load(values + v * LANES) + held[v])
        values += pitch


cdef inline void rotated_row(
    BinWork* work, real* values, Py_ssize_t bin_row, bint backward
) noexcept nogil:
    cdef const Tile* tile = work.tile
    cdef const BinAxis* down = &work.axes[Y]
    cdef Py_ssize_t top = tile.first if backward else 0, i, c
    cdef Py_ssize_t bottom = top + tile.count if backward else tile.features.height
    cdef CellRange found
    for i in range(down.bins[bin_row].first, down.bins[bin_row].end):
        found = find_corners(work, down.positions[i], top, bottom)
        if not backward and tile.slab != NULL and work.runs > 1:
            pack_corners(work, found)
        if must_stop(work, work.axes[X].count + work.sampling.columns):
            return
        c = 0 if found.end else tile.channels
        while c + WIDEST * LANES <= tile.channels:
            rotated_group(work, values, found, c, WIDEST, backward)
            c += WIDEST * LANES
        if c + 2 * LANES <= tile.channels:
            rotated_group(work, values, found, c, 2, backward)
            c += 2 * LANES
        while c < tile.channels:
            rotated_group(work, values, found, c, 1, backward)
            c += LANES


cdef inline void pool_rotated_row(BinWork* work, real* values, Py_ssize_t bin_row) noexcept nogil:
    out_of_line()
    memset(values, 0, bytes_of(work.sampling.columns * work.pitch))
    rotated_row(work, values, bin_row, False)


cdef inline void spread_rotated_row(BinWork* work, real* grads, Py_ssize_t bin_row) noexcept nogil:
    out_of_line()
    rotated_row(work, grads, bin_row, True)
