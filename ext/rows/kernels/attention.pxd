# Attention for a tile of queries: all their scores, then the weights, then the values.
#
# A query's scores are held whole, so its maximum is known before any exponential is taken, and no
# sum is ever rescaled. That is what makes its result independent of the tile that it falls in.

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from math.convert cimport bytes_of, real_format, write_run
from math.matrix cimport Matrix
from rows.kernels.lone_query cimport mix_lone_query, score_lone_query
from rows.kernels.masks cimport apply_mask
from rows.kernels.products cimport CHAIN_LENGTH, STRIP, RowProduct, multiply
from rows.kernels.softmax cimport log_of_sum, scale_row
from rows.kernels.staging cimport as_reals, is_ready
from rows.kernels.sums cimport STORED_EXPS, row_maximum, row_totals
from rows.kernels.values cimport Reach, join_reaches, mix_alone, mix_values, reach_of
from rows.kernels.workspace cimport (
    Query, AttentionWorkspace, key_strip, lay_out, pack_head, pack_key_strip,
)
from rows.problem cimport LOG_SUMS, MASK, OUT, AttentionProblem, K, Q, V, Vector
from rows.tile cimport QueryTile, RowSpan
from runtime.formats cimport item_size
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, equal, fma, lane_bits, load, prefetch_far, real, splat, store, store_first, vec,
)
from tiling.attention cimport MOST_QUERIES, QUERY_GROUP
from tiling.machine cimport CACHE_LINE

cdef enum:
    MOST_GROUPS = MOST_QUERIES // QUERY_GROUP


cdef inline char* row_of(
    const QueryTile* tile, int operand, Py_ssize_t head, Py_ssize_t query
) noexcept nogil:
    cdef const Matrix* matrix = &tile.operands[operand]
    return matrix.data + head * tile.problem.heads.steps[operand] + query * matrix.row_step


cdef inline void read_queries(const QueryTile* tile, const AttentionWorkspace* work) noexcept nogil:
    out_of_line()
    cdef const AttentionProblem* problem = tile.problem
    cdef const Matrix* q = &tile.operands[Q]
    cdef Py_ssize_t index = tile.first // tile.group, head = tile.first % tile.group, row
    cdef Query* query
    cdef real* scaled
    cdef const real* given
    for row in range(tile.count):
        query, scaled = &work.queries[row], work.scaled + row * work.key_pitch
        if tile.spans != NULL:
            query.span = tile.spans[head * tile.head_spans + index * tile.query_spans]
            query.mask = row_of(tile, MASK, head, index)
        else:
            query.span = RowSpan(
                0, min(index + 1, problem.keys) if problem.causal else problem.keys, 0, True
            )
        query.out = row_of(tile, OUT, head, index)
        query.log_sum = row_of(tile, LOG_SUMS, head, index)
        query.given = row_of(tile, Q, head, index)
        given = as_reals(scaled, query.given, q.column_step, problem.key_size, q.format)
        scale_row(scaled, given, problem.key_size, <real>problem.scale)
        head += 1
        if head == tile.group:
            head, index = 0, index + 1
    memset(work.sums, 0, bytes_of(tile.count * work.value_pitch))


cdef inline void find_scores(
    const QueryTile* tile, const AttentionWorkspace* work, const Reach* reaches, const Reach* whole
) noexcept nogil:
    """The groups take turns, so that a strip of keys stays in L1."""
    cdef Py_ssize_t size = tile.problem.key_size, key, row, rows, first, end, start
    cdef const Reach* reach
    cdef RowProduct product
    product.a_pitch, product.c_pitch = work.key_pitch, work.score_pitch
    product.b_step = bytes_of(STRIP)
    for key from whole.first // STRIP * STRIP <= key < whole.end by STRIP:
        if not tile.packs:
            pack_key_strip(tile, work, key)
        row = 0
        while row < tile.count:
            reach = &reaches[row // QUERY_GROUP]
            first, end = max(key, reach.first // LANES * LANES), min(key + STRIP, reach.end)
            rows = reach.rows
            product.c = work.scores + row * work.score_pitch + first
            for start from 0 <= start < (max(size, 1) if first < end else 0) by CHAIN_LENGTH:
                product.a = work.scaled + row * work.key_pitch + start
                product.b = <const char*>(key_strip(tile, work, key) + start * STRIP + first - key)
                product.depth, product.adds = min(size - start, <Py_ssize_t>CHAIN_LENGTH), start > 0
                multiply(&product, rows, end - first)
            row += rows


cdef inline void clear(real* row, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t at
    for at from first <= at < end by LANES:
        store_first(row + at, splat(0), min(end - at, <Py_ssize_t>LANES))


cdef inline void prefetch_bytes(const char* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    for at from 0 <= at < size by CACHE_LINE:
        prefetch_far(start + at)
    prefetch_far(start + size - 1)


cdef inline void prefetch_ahead(
    const QueryTile* tile, const Query* query, Py_ssize_t number
) noexcept nogil:
    """Fetches this query's result and a row of the next head, while exp keeps the core busy."""
    cdef const AttentionProblem* problem = tile.problem
    cdef Py_ssize_t item = item_size(tile.operands[Q].format)
    prefetch_bytes(query.out, problem.value_size * item)
    if tile.looks_ahead:
        prefetch_bytes(query.given + tile.group * problem.heads.steps[Q], problem.key_size * item)
        if number < problem.keys:
            prefetch_bytes(row_of(tile, K, 1, number), problem.key_size * item)
            prefetch_bytes(row_of(tile, V, 1, number), problem.value_size * item)


cdef inline void find_weights(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t first_row, const Reach* reach
) noexcept nogil:
    """For a group: exp(score - largest) within each query's span, and 0 elsewhere in the reach."""
    out_of_line()
    cdef Py_ssize_t end_row = min(first_row + QUERY_GROUP, tile.count), row, first, end
    cdef Vector mask = Vector(NULL, tile.operands[MASK].column_step, tile.operands[MASK].format)
    cdef Query* query
    cdef real* scores
    for row in range(first_row, end_row):
        query, scores = &work.queries[row], work.scores + row * work.score_pitch
        first, end = query.span.first, query.span.end
        if not query.span.is_plain:
            mask.data = query.mask + first * mask.step
            apply_mask(scores + first, &mask, end - first, <real>query.span.lowest, work.mask_row)
        query.largest = row_maximum(scores + first, end - first)
        if query.largest == -INFINITY:  # then every weight is 0, as if no key were seen
            query.largest = 0
    for row in range(first_row, end_row):
        query, scores = &work.queries[row], work.scores + row * work.score_pitch
        first, end = query.span.first, query.span.end
        prefetch_ahead(tile, query, tile.first + row)
        query.total = row_totals(
            STORED_EXPS, scores + first, scores + first, end - first, query.largest
        ).terms
        clear(scores, reach.first, first)
        clear(scores, max(end, reach.first), reach.end)


cdef inline bint is_finite(const real* row, Py_ssize_t length) noexcept nogil:
    """Of whole vectors."""
    cdef vec zeros = splat(0)
    cdef Py_ssize_t at
    for at from 0 <= at < length by LANES:
        zeros = fma(load(row + at), splat(0), zeros)
    return lane_bits(equal(zeros, zeros)) == (1 << LANES) - 1


cdef inline void write_results(
    const QueryTile* tile, const AttentionWorkspace* work
) noexcept nogil:
    out_of_line()
    cdef const Matrix* out = &tile.operands[OUT]
    cdef Py_ssize_t size = tile.problem.value_size, row
    cdef const Query* query
    cdef real* sums
    cdef real factor
    for row in range(tile.count):
        query, sums = &work.queries[row], work.sums + row * work.value_pitch
        if not is_finite(sums, size):
            mix_alone(tile, work, row)
        factor = <real>1 / query.total if query.total != 0 else 0
        if is_ready(out.format, out.column_step):
            scale_row(<real*>query.out, sums, size, factor)
        else:
            scale_row(sums, sums, size, factor)
            write_run(query.out, out.column_step, sums, size, out.format)


cdef inline void write_log_sums(
    const QueryTile* tile, const AttentionWorkspace* work
) noexcept nogil:
    out_of_line()
    cdef real logs[MOST_QUERIES + LANES]
    cdef real log_sum
    cdef Py_ssize_t row
    store(logs + tile.count // LANES * LANES, splat(1))
    for row in range(tile.count):
        logs[row] = work.queries[row].total
    for row from 0 <= row < tile.count by LANES:
        store(logs + row, log_of_sum(load(logs + row)))
    for row in range(tile.count):
        log_sum = work.queries[row].largest + logs[row] if work.queries[row].total != 0 else 0
        memcpy(work.queries[row].log_sum, &log_sum, sizeof(real))


cdef inline void attend_tile(const QueryTile* tile) noexcept nogil:
    out_of_line()
    cdef AttentionWorkspace work = lay_out(tile, tile.scratch)
    cdef Reach reaches[MOST_GROUPS]
    cdef Reach* reach
    cdef Reach whole
    cdef Py_ssize_t row, longest = 0
    cdef bint is_lone = tile.count == 1 and not tile.packs
    read_queries(tile, &work)
    whole = reach_of(work.queries, tile.count)
    for row from 0 <= row < tile.count by QUERY_GROUP:
        reach = &reaches[row // QUERY_GROUP]
        reach[0] = reach_of(work.queries + row, min(tile.count - row, <Py_ssize_t>QUERY_GROUP))
        longest = max(longest, reach.end - reach.first)
    join_reaches(reaches, tile.count)
    if tile.packs:
        pack_head(tile, &work, whole.first, whole.end)
    if not (is_lone and score_lone_query(tile, &work)):
        find_scores(tile, &work, reaches, &whole)
    for row from 0 <= row < tile.count by QUERY_GROUP:
        find_weights(tile, &work, row, &reaches[row // QUERY_GROUP])
    if not (is_lone and mix_lone_query(tile, &work)):
        mix_values(tile, &work, reaches, longest)
    write_results(tile, &work)
    if tile.problem.operands[LOG_SUMS].data != NULL:
        write_log_sums(tile, &work)
