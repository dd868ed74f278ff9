# A core's scratch for attention, and the packing of keys and values into it.
#
#   keys     [strip of keys][key_size][STRIP]     transposed, so that a vector holds several keys
#   values   [strip of columns][key][value_width]
#
# If the plan packs, these hold the whole head, and outlive the tile. Otherwise `keys` holds the one
# strip in use, and values are read where they are, or through `staged_values`.

from math.convert cimport bytes_of
from math.matrix cimport starting_at, transposed
from rows.kernels.products cimport CHAIN_LENGTH, STRIP
from rows.kernels.staging cimport LINE, stage, staggered
from rows.problem cimport AttentionProblem, K, V
from rows.tile cimport PackedKeys, QueryTile, RowSpan
from simd cimport LANES, real
from tiling.arithmetic cimport ceil_div, round_up
from tiling.attention cimport QUERY_GROUP

cdef enum:
    WINDOW = 2 * CHAIN_LENGTH  # keys that cover one chain of each query in a group

cdef struct Query:
    RowSpan span
    const char* given
    const char* mask
    char* out
    char* log_sum
    real largest, total

cdef struct AttentionWorkspace:
    Query* queries
    real* scaled  # [query][key_pitch]
    real* scores  # [query][score_pitch], and then the weights
    real* sums  # [query][value_pitch]
    real* mask_row
    real* windows  # [QUERY_GROUP][WINDOW]
    real* staged_values  # [WINDOW][STRIP]
    real* keys
    real* values
    real* end
    Py_ssize_t key_pitch, score_pitch, value_pitch, value_width


cdef inline AttentionWorkspace lay_out(const QueryTile* tile, char* scratch) noexcept nogil:
    cdef const AttentionProblem* problem = tile.problem
    cdef Py_ssize_t strips = ceil_div(problem.keys, STRIP) if tile.packs else 1
    cdef Py_ssize_t records = ceil_div(tile.capacity * sizeof(Query), sizeof(real))
    cdef AttentionWorkspace work
    work.key_pitch, work.value_pitch = staggered(problem.key_size), staggered(problem.value_size)
    work.score_pitch = staggered(problem.keys + LANES)
    work.value_width = min(round_up(problem.value_size, LANES), <Py_ssize_t>STRIP)
    work.queries = <Query*>(<real*>scratch + LINE)  # after the PackedKeys
    work.scaled = <real*>work.queries + round_up(records, LINE)
    work.scores = work.scaled + tile.capacity * work.key_pitch
    work.sums = work.scores + tile.capacity * work.score_pitch
    work.mask_row = work.sums + tile.capacity * work.value_pitch
    work.windows = work.mask_row + work.score_pitch
    work.staged_values = work.windows + QUERY_GROUP * WINDOW
    work.keys = work.staged_values + WINDOW * STRIP
    work.values = work.end = work.keys + round_up(strips * problem.key_size * STRIP, LINE)
    if tile.packs:
        work.end += ceil_div(problem.value_size, STRIP) * problem.keys * work.value_width
    return work


cdef inline size_t attention_scratch(const QueryTile* largest) noexcept nogil:
    cdef AttentionWorkspace work = lay_out(largest, <char*>largest)  # any address will do
    return <char*>work.end - <char*>largest


cdef inline real* key_strip(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t key
) noexcept nogil:
    return work.keys + key * tile.problem.key_size if tile.packs else work.keys


cdef inline real* packed_values(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t key, Py_ssize_t column
) noexcept nogil:
    return work.values + (column // STRIP * tile.problem.keys + key) * work.value_width


cdef inline void pack_key_strip(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t key
) noexcept nogil:
    stage(
        key_strip(tile, work, key), STRIP, transposed(starting_at(tile.operands[K], key, 0)),
        tile.problem.key_size, min(tile.problem.keys - key, <Py_ssize_t>STRIP),
    )


cdef inline void pack_head(
    const QueryTile* tile, const AttentionWorkspace* work, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Packs those strips of keys from `first` to `end` that an earlier tile has not."""
    cdef const AttentionProblem* problem = tile.problem
    cdef PackedKeys* packed = <PackedKeys*>tile.scratch
    cdef const char* k = tile.operands[K].data
    cdef const char* v = tile.operands[V].data
    cdef Py_ssize_t key, column
    first, end = first // STRIP * STRIP, round_up(end, STRIP)
    if packed.k != k or packed.v != v or first > packed.end or end < packed.first:
        packed[0] = PackedKeys(k, v, first, first)
    for key from first <= key < end by STRIP:
        if packed.first <= key < packed.end:
            continue
        pack_key_strip(tile, work, key)
        for column from 0 <= column < problem.value_size by STRIP:
            stage(
                packed_values(tile, work, key, column), work.value_width,
                starting_at(tile.operands[V], key, column),
                min(problem.keys - key, <Py_ssize_t>STRIP),
                min(problem.value_size - column, <Py_ssize_t>STRIP),
            )
    packed.first, packed.end = min(packed.first, first), max(packed.end, end)
