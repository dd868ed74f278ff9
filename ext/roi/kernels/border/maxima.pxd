# Takes one border's samples, and their maxima.
#
# A sample blends two lines. Storing the lines first saves arithmetic when many samples share each.
# Otherwise it is quicker to blend them afresh for each sample, which gives the same bits.

from roi.kernels.border.lines cimport GROUP_VECTORS, Rows, Side, blend_any_border, rows_in_strips
from roi.kernels.border.taps cimport Tap, blend
from roi.kernels.border.workspace cimport Workspace
from roi.problem cimport BorderProblem
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, REGISTERS, less, load, maximum, prefetch, prefetch_far, real, splat, store, vec, where,
)

cdef enum:
    MOST_VECTORS = 2 * GROUP_VECTORS

# Two runs to prefetch while a border is pooled: its own cells are in cache, so memory is idle.
cdef struct NextCells:
    const char* cells[2]
    Py_ssize_t channel  # their stride
    Py_ssize_t step  # the bytes by which each sample advances them


cdef inline vec sample_of(
    const real* lines, Py_ssize_t pitch, const Tap* tap, Py_ssize_t lane
) noexcept nogil:
    cdef const real* line = lines + tap.line[lane] * pitch
    return blend(splat(tap.near[lane]), load(line), splat(tap.far[lane]), load(line + pitch))


cdef inline vec take_sample(
    Rows rows, Py_ssize_t c, const Tap* tap, Py_ssize_t lane, bint afresh
) noexcept nogil:
    if not afresh:
        return sample_of(rows.near + c, rows.along, tap, lane)
    cdef Py_ssize_t cell = tap.offset[lane] * rows.along + c, next = cell + rows.along
    cdef vec far = splat(rows.far_weight), near = splat(1) - far
    return blend(
        splat(tap.near[lane]), blend(near, load(rows.near + cell), far, load(rows.far + cell)),
        splat(tap.far[lane]), blend(near, load(rows.near + next), far, load(rows.far + next)),
    )


cdef inline void fetch(NextCells ahead, Py_ssize_t turn, bint packed) noexcept nogil:
    """Each sample prefetches a whole cell of a packed slab, or a part of a cell in place."""
    cdef int i
    for i in range(2):
        if packed:
            prefetch(ahead.cells[i] + turn * ahead.step)
            prefetch(ahead.cells[i] + turn * ahead.step + 64)
        else:
            prefetch_far(ahead.cells[i] + turn * ahead.step)


cdef inline void pool_vectors(
    char* values, real* argmax, Rows rows, const Tap* taps, Py_ssize_t lane, Py_ssize_t pool_size,
    int vectors, bint keep_argmax, bint afresh, NextCells ahead, bint packed,
) noexcept nogil:
    cdef vec best[MOST_VECTORS]
    cdef vec winner[MOST_VECTORS]
    cdef vec sample, index = splat(0)
    cdef Py_ssize_t i
    cdef int v
    fetch(ahead, 0, packed)
    for v in range(vectors):
        best[v] = take_sample(rows, v * LANES, taps, lane, afresh)
        winner[v] = index
    for i in range(1, pool_size + 1):
        index = index + splat(1)
        fetch(ahead, i, packed)
        for v in range(vectors):
            sample = take_sample(rows, v * LANES, taps + i, lane, afresh)
            if keep_argmax:
                winner[v] = where(less(best[v], sample), index, winner[v])
            best[v] = maximum(sample, best[v])
    for v in range(vectors):
        store(values + v * sizeof(vec), best[v])
        if keep_argmax:
            store(argmax + v * LANES, winner[v])


cdef inline Py_ssize_t pool_groups(
    char* values, real* argmax, Rows rows, const Tap* taps, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t c, Py_ssize_t channels, int vectors, bint keep_argmax, bint afresh, NextCells ahead,
    bint packed,
) noexcept nogil:
    """Pools `vectors` vectors of channels at a time, from `c` on. Returns the next channel."""
    cdef NextCells later = ahead
    cdef Rows part = rows
    if not packed:
        later.step = vectors * LANES * ahead.step >> 8
    while c + (vectors - 1) * LANES < channels:
        part.near, part.far = rows.near + c, rows.far + c
        later.cells[0] = ahead.cells[0] + c * ahead.channel
        later.cells[1] = ahead.cells[1] + c * ahead.channel
        pool_vectors(
            values + c * sizeof(real), argmax + c, part, taps, lane, pool_size, vectors,
            keep_argmax, afresh, later, packed,
        )
        c += vectors * LANES
    return c


cdef inline void pool_channels(
    char* values, real* argmax, Rows rows, const Tap* taps, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t channels, bint keep_argmax, bint afresh, NextCells ahead, bint packed,
) noexcept nogil:
    cdef Py_ssize_t c = 0
    # Twice a group halves the work on taps, where there are registers to spare.
    if not packed and (3 + 2 * keep_argmax) * MOST_VECTORS <= REGISTERS:
        c = pool_groups(
            values, argmax, rows, taps, lane, pool_size, c, channels, MOST_VECTORS, keep_argmax,
            afresh, ahead, packed,
        )
    c = pool_groups(
        values, argmax, rows, taps, lane, pool_size, c, channels, GROUP_VECTORS, keep_argmax,
        afresh, ahead, packed,
    )
    pool_groups(
        values, argmax, rows, taps, lane, pool_size, c, channels, 1, keep_argmax, afresh, ahead,
        packed,
    )


cdef inline void pool_border(
    char* values, real* argmax, Rows rows, const Tap* taps, Py_ssize_t lane,
    const BorderProblem* problem, Py_ssize_t channels, bint afresh, NextCells ahead, bint packed,
) noexcept nogil:
    """Writes whole vectors."""
    cdef Py_ssize_t size = problem.pool_size
    if problem.argmax.data == NULL:
        pool_channels(
            values, argmax, rows, taps, lane, size, channels, False, afresh, ahead, packed
        )
    else:
        pool_channels(values, argmax, rows, taps, lane, size, channels, True, afresh, ahead, packed)


cdef inline void pool_any_border(
    char* values, real* argmax, const Workspace* work, const Side* side, Py_ssize_t lane,
    const Tile* tile, const NextCells* ahead,
) noexcept nogil:
    """`ahead.step` is given for 256 channels, and each group of vectors scales it to its own."""
    out_of_line()
    cdef Rows rows = rows_in_strips(work, side, lane, tile)
    cdef Py_ssize_t channels = tile.channels
    if rows.near != NULL:
        pool_border(values, argmax, rows, work.taps, lane, tile.border, channels, True, ahead[0], 0)
        return
    blend_any_border(work, side, lane, tile)
    rows = Rows(work.lines, work.lines, work.pitch, 0)
    pool_border(values, argmax, rows, work.taps, lane, tile.border, channels, False, ahead[0], 0)
