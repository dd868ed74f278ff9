# Takes one border's samples from its lines, and their maxima.

from roi.kernels.border.lines cimport GROUP_VECTORS, blend
from roi.kernels.border.taps cimport Tap
from roi.kernels.border.workspace cimport Workspace
from roi.problem cimport BorderProblem
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport LANES, less, load, maximum, prefetch, real, splat, store, vec, where

# Two cells to prefetch meanwhile, since the lines are in the first cache and memory would be idle.
cdef struct NextCells:
    const char* cells[2]
    Py_ssize_t channel  # their stride


cdef inline vec sample_of(
    const real* lines, Py_ssize_t pitch, const Tap* tap, Py_ssize_t lane
) noexcept nogil:
    cdef const real* line = lines + tap.line[lane] * pitch
    return blend(splat(tap.near[lane]), load(line), splat(tap.far[lane]), load(line + pitch))


cdef inline void fetch(NextCells ahead, Py_ssize_t offset) noexcept nogil:
    cdef int i
    for i in range(2):
        prefetch(ahead.cells[i] + offset)
        prefetch(ahead.cells[i] + offset + 64)


cdef inline void pool_vectors(
    char* values, real* argmax, const real* lines, Py_ssize_t pitch, const Tap* taps,
    Py_ssize_t lane, Py_ssize_t pool_size, int vectors, bint keep_argmax, NextCells ahead,
    Py_ssize_t ahead_step,
) noexcept nogil:
    """With an `ahead_step`, each sample prefetches the cells one step further on."""
    cdef vec best[GROUP_VECTORS]
    cdef vec winner[GROUP_VECTORS]
    cdef vec sample, index = splat(0)
    cdef Py_ssize_t i
    cdef int v
    fetch(ahead, 0)
    for v in range(vectors):
        best[v] = sample_of(lines + v * LANES, pitch, taps, lane)
        winner[v] = index
    for i in range(1, pool_size + 1):
        index = index + splat(1)
        if ahead_step:
            fetch(ahead, i * ahead_step)
        for v in range(vectors):
            sample = sample_of(lines + v * LANES, pitch, taps + i, lane)
            if keep_argmax:
                winner[v] = where(less(best[v], sample), index, winner[v])
            best[v] = maximum(sample, best[v])
    for v in range(vectors):
        store(values + v * sizeof(vec), best[v])
        if keep_argmax:
            store(argmax + v * LANES, winner[v])


cdef inline void pool_channels(
    char* values, real* argmax, const Workspace* work, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t channels, Py_ssize_t pitch, bint keep_argmax, NextCells ahead, Py_ssize_t ahead_step,
) noexcept nogil:
    cdef const real* lines = work.lines
    cdef const Tap* taps = work.taps
    cdef Py_ssize_t c = 0
    while c + (GROUP_VECTORS - 1) * LANES < channels:
        pool_vectors(
            values + c * sizeof(real), argmax + c, lines + c, pitch, taps, lane, pool_size,
            GROUP_VECTORS, keep_argmax, ahead, ahead_step,
        )
        c += GROUP_VECTORS * LANES
        ahead.cells[0] += GROUP_VECTORS * LANES * ahead.channel
        ahead.cells[1] += GROUP_VECTORS * LANES * ahead.channel
    while c < channels:
        pool_vectors(
            values + c * sizeof(real), argmax + c, lines + c, pitch, taps, lane, pool_size,
            1, keep_argmax, ahead, 0,
        )
        c += LANES


cdef inline void pool_border(
    char* values, real* argmax, const Workspace* work, Py_ssize_t lane,
    const BorderProblem* problem, Py_ssize_t channels, Py_ssize_t pitch, NextCells ahead,
    Py_ssize_t ahead_step,
) noexcept nogil:
    """Writes whole vectors."""
    cdef Py_ssize_t size = problem.pool_size
    if problem.argmax.data == NULL:
        pool_channels(values, argmax, work, lane, size, channels, pitch, False, ahead, ahead_step)
    else:
        pool_channels(values, argmax, work, lane, size, channels, pitch, True, ahead, ahead_step)


cdef inline void pool_any_border(
    char* values, real* argmax, const Workspace* work, Py_ssize_t lane, const Tile* tile,
    const NextCells* ahead,
) noexcept nogil:
    out_of_line()
    pool_border(values, argmax, work, lane, tile.border, tile.channels, work.pitch, ahead[0], 0)
