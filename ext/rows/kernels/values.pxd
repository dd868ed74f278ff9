# The weighted sum of the values.
#
# A query's keys form chains of CHAIN_LENGTH, counted from its own first key, whose sums are added
# in order. The queries of a group run through their keys together, with a weight of 0 wherever a
# key is not their own. That changes no bit unless the value is not finite, and then `mix_alone`
# starts again.

from libc.string cimport memcpy, memset

from math.convert cimport bytes_of, gather
from math.matrix cimport Matrix, starting_at
from rows.kernels.products cimport CHAIN_LENGTH, STRIP, RowProduct, multiply
from rows.kernels.staging cimport is_ready, stage
from rows.kernels.workspace cimport WINDOW, Query, AttentionWorkspace, packed_values
from rows.problem cimport MASK, V
from rows.tile cimport QueryTile, RowSpan
from runtime.inlining cimport out_of_line
from simd cimport LANES, real
from tiling.attention cimport QUERY_GROUP

# The keys that any of some queries see.
cdef struct Reach:
    Py_ssize_t first, end
    Py_ssize_t latest_first  # of any one query
    Py_ssize_t rows  # from the first of these queries, that can be multiplied in one call


cdef inline Reach reach_of(const Query* queries, Py_ssize_t count) noexcept nogil:
    cdef Reach reach = Reach(0, 0, 0, count)
    cdef const RowSpan* span
    cdef Py_ssize_t i
    for i in range(count):
        span = &queries[i].span
        if span.end:
            reach.first = min(reach.first, span.first) if reach.end else span.first
            reach.end, reach.latest_first = (
                max(reach.end, span.end), max(reach.latest_first, span.first)
            )
    return reach


cdef inline void join_reaches(Reach* reaches, Py_ssize_t queries) noexcept nogil:
    """Lets neighbouring groups that see the same keys be multiplied in one call."""
    cdef const Reach* following
    cdef Py_ssize_t i
    for i in range((queries - 1) // QUERY_GROUP - 1, -1, -1):
        following = &reaches[i + 1]
        if reaches[i].end == following.end and (
            reaches[i].first == reaches[i].latest_first == following.first == following.latest_first
        ):
            reaches[i].rows += following.rows


cdef inline RowProduct weighing(
    const AttentionWorkspace* work, Py_ssize_t row, Py_ssize_t key, Py_ssize_t end,
    Py_ssize_t column,
) noexcept nogil:
    """The product of the weights from `key` to `end` with staged values, added to the sums."""
    return RowProduct(
        work.scores + row * work.score_pitch + key, <const char*>work.staged_values,
        work.sums + row * work.value_pitch + column, work.score_pitch, bytes_of(STRIP),
        work.value_pitch, end - key, True,
    )


cdef inline void mix_chain(
    const QueryTile* tile, const AttentionWorkspace* work, RowProduct* product, Py_ssize_t rows,
    Py_ssize_t key, Py_ssize_t column,
) noexcept nogil:
    cdef Py_ssize_t columns = min(tile.problem.value_size - column, <Py_ssize_t>STRIP)
    cdef Matrix values = starting_at(tile.operands[V], key, column)
    if tile.packs:
        product.b = <const char*>packed_values(tile, work, key, column)
        product.b_step = bytes_of(work.value_width)
    elif is_ready(values.format, values.column_step) and columns % LANES == 0:
        product.b, product.b_step = values.data, values.row_step
    else:
        stage(work.staged_values, STRIP, values, product.depth, columns)
    multiply(product, rows, columns)


cdef inline void mix_staggered(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t row, Py_ssize_t rows,
    const Reach* reach, Py_ssize_t offset, Py_ssize_t column,
) noexcept nogil:
    """One chain of each query, where they start at different keys, as under a sliding window."""
    out_of_line()
    cdef Py_ssize_t key = reach.first + offset, first, count, i
    cdef Py_ssize_t end = min(reach.latest_first + offset + CHAIN_LENGTH, reach.end)
    cdef RowProduct product
    if end - key > WINDOW:
        for i in range(row, row + rows):
            first = work.queries[i].span.first + offset
            end = min(first + CHAIN_LENGTH, work.queries[i].span.end)
            if first < end:
                product = weighing(work, i, first, end, column)
                mix_chain(tile, work, &product, 1, first, column)
        return
    for i in range(rows):
        first = work.queries[row + i].span.first + offset
        count = min(work.queries[row + i].span.end - first, <Py_ssize_t>CHAIN_LENGTH)
        memset(work.windows + i * WINDOW, 0, bytes_of(end - key))
        if count > 0:
            memcpy(
                work.windows + i * WINDOW + (first - key),
                work.scores + (row + i) * work.score_pitch + first, bytes_of(count),
            )
    product = weighing(work, row, key, end, column)
    product.a, product.a_pitch = work.windows, WINDOW
    mix_chain(tile, work, &product, rows, key, column)


cdef inline void mix_values(
    const QueryTile* tile, const AttentionWorkspace* work, const Reach* reaches, Py_ssize_t longest
) noexcept nogil:
    """Adds to `work.sums`. The groups take turns, so that a chain's values stay in L1."""
    cdef const Reach* reach
    cdef RowProduct product
    cdef Py_ssize_t column, offset, row, rows, key
    for column from 0 <= column < tile.problem.value_size by STRIP:
        for offset from 0 <= offset < longest by CHAIN_LENGTH:
            row = 0
            while row < tile.count:
                reach = &reaches[row // QUERY_GROUP]
                key, rows = reach.first + offset, reach.rows
                if key < reach.end and reach.latest_first == reach.first:
                    product = weighing(work, row, key, min(key + CHAIN_LENGTH, reach.end), column)
                    mix_chain(tile, work, &product, rows, key, column)
                elif key < reach.end:
                    mix_staggered(tile, work, row, rows, reach, offset, column)
                row += rows


cdef inline void mix_alone(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t row
) noexcept nogil:
    """One query's sums, with zeros for the values of its masked keys."""
    out_of_line()
    cdef const Query* query = &work.queries[row]
    cdef const Matrix* mask = &tile.operands[MASK]
    cdef RowProduct product
    cdef Py_ssize_t key, count, column, columns, i
    memset(work.sums + row * work.value_pitch, 0, bytes_of(work.value_pitch))
    for key from query.span.first <= key < query.span.end by CHAIN_LENGTH:
        count = min(query.span.end - key, <Py_ssize_t>CHAIN_LENGTH)
        if not query.span.is_plain:
            gather(
                work.mask_row, query.mask + key * mask.column_step, mask.column_step, count,
                mask.format,
            )
        for column from 0 <= column < tile.problem.value_size by STRIP:
            columns = min(tile.problem.value_size - column, <Py_ssize_t>STRIP)
            stage(
                work.staged_values, STRIP, starting_at(tile.operands[V], key, column), count,
                columns,
            )
            for i in range(0 if query.span.is_plain else count):
                if work.mask_row[i] <= query.span.lowest:
                    memset(work.staged_values + i * STRIP, 0, bytes_of(STRIP))
            product = weighing(work, row, key, key + count, column)
            multiply(&product, 1, columns)
