# Both products for a single query, as in generation. Memory sets their pace, so they read keys and
# values in place and in order. The chains are those of products.pxd.
#
# Each function returns False, with nothing done, for operands that do not suit it.

from math.convert cimport bytes_of
from math.matrix cimport Matrix, starting_at
from rows.kernels.products cimport CHAIN_LENGTH
from rows.kernels.staging cimport is_ready
from rows.kernels.workspace cimport AttentionWorkspace
from rows.problem cimport K, V
from rows.tile cimport QueryTile, RowSpan
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, REGISTERS, fma, load, load_transposed_blocks, prefetch, real, splat, store,
    vec,
)
from tiling.machine cimport CACHE_LINE

cdef enum:
    KEY_VECTORS = 2  # of chains that run together
    KEY_RUN = KEY_VECTORS * LANES
    LINE_BLOCKS = CACHE_LINE // 16
    VALUE_VECTORS = 128 // REGISTERS
    VALUE_RUN = VALUE_VECTORS * LANES
    VALUES_AHEAD = 16  # rows


cdef inline void score_run(
    real* scores, const real* query, Matrix keys, Py_ssize_t size
) noexcept nogil:
    """The keys are transposed in registers, while the next run's are prefetched line by line."""
    cdef vec sums[KEY_VECTORS]
    cdef vec columns[BLOCK_LANES]
    cdef const char* ahead = starting_at(keys, KEY_RUN, 0).data
    cdef Py_ssize_t within = 0, at
    cdef int i, j
    for j in range(KEY_VECTORS):
        sums[j] = splat(0)
    for at from 0 <= at < size by BLOCK_LANES:
        for _ in range(KEY_RUN // LINE_BLOCKS):
            prefetch(ahead + within)
            within += CACHE_LINE
            if within >= bytes_of(size):
                ahead, within = ahead + keys.row_step, 0
        for j in range(KEY_VECTORS):
            load_transposed_blocks(columns, starting_at(keys, j * LANES, at).data, keys.row_step, 1)
            for i in range(BLOCK_LANES):
                sums[j] = fma(splat(query[at + i]), columns[i], sums[j])
    for j in range(KEY_VECTORS):
        store(scores + j * LANES, sums[j])


cdef inline bint score_lone_query(
    const QueryTile* tile, const AttentionWorkspace* work
) noexcept nogil:
    out_of_line()
    cdef Matrix keys = tile.operands[K]
    cdef Py_ssize_t size = tile.problem.key_size, key, start
    cdef RowSpan span = work.queries[0].span
    if not is_ready(keys.format, keys.column_step) or span.end - span.first < KEY_RUN:
        return False
    if size > CHAIN_LENGTH or size % BLOCK_LANES:
        return False
    keys.column_step = sizeof(real)  # as a constant
    for key from span.first <= key < span.end by KEY_RUN:
        start = min(key, span.end - KEY_RUN)  # the last run overlaps the one before
        score_run(work.scores + start, work.scaled, starting_at(keys, start, 0), size)
    return True


cdef inline void mix_run(
    real* totals, const real* weights, Matrix values, Py_ssize_t count
) noexcept nogil:
    cdef vec sums[VALUE_VECTORS]
    cdef const char* row = values.data
    cdef Py_ssize_t key
    cdef int j
    for j in range(VALUE_VECTORS):
        sums[j] = splat(0)
    for key in range(count):
        for j in range(bytes_of(VALUE_RUN) // CACHE_LINE):
            prefetch(row + VALUES_AHEAD * values.row_step + j * CACHE_LINE)
        for j in range(VALUE_VECTORS):
            sums[j] = fma(splat(weights[key]), load(row + j * sizeof(vec)), sums[j])
        row += values.row_step
    for j in range(VALUE_VECTORS):
        store(totals + j * LANES, load(totals + j * LANES) + sums[j])


cdef inline bint mix_lone_query(
    const QueryTile* tile, const AttentionWorkspace* work
) noexcept nogil:
    out_of_line()
    cdef Matrix values = tile.operands[V]
    cdef Py_ssize_t size = tile.problem.value_size, key, column
    cdef RowSpan span = work.queries[0].span
    if not is_ready(values.format, values.column_step) or size % VALUE_RUN:
        return False
    for key from span.first <= key < span.end by CHAIN_LENGTH:
        for column from 0 <= column < size by VALUE_RUN:
            mix_run(
                work.sums + column, work.scores + key, starting_at(values, key, column),
                min(span.end - key, <Py_ssize_t>CHAIN_LENGTH),
            )
    return True
