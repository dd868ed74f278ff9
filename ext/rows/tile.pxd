# What the drivers hand to the kernels.

from math.matrix cimport Matrix
from rows.problem cimport OPERANDS, AttentionProblem, RowProblem, Vector
from runtime cimport kernels_of
from runtime.formats cimport FLOAT64, Format

cdef extern from "runtime/targets.h":
    enum: FAMILY_rows

cdef struct RowTile:
    const RowProblem* problem
    Matrix x, out  # the first sheet
    Py_ssize_t sheets, rows, length
    Py_ssize_t statistics  # the offset of the first row's mean and scale
    const void* weight  # contiguous reals, or NULL
    const void* bias
    bint sweeps  # as in the plan
    char* scratch

# The keys that a query sees lie from `first` up to `end`.
cdef struct RowSpan:
    Py_ssize_t first, end
    double lowest  # a key whose mask is at most this is masked
    bint is_plain  # the mask hides none of those keys, and adds nothing to their scores

# Queries that share their keys and values. Number i is query i // group, of head i % group.
cdef struct QueryTile:
    const AttentionProblem* problem
    Matrix operands[OPERANDS]  # of the group's first head
    const RowSpan* spans  # the same, or NULL without a mask
    Py_ssize_t head_spans, query_spans  # the steps among them
    Py_ssize_t group, first, count
    Py_ssize_t capacity  # the plan's tile
    bint packs, looks_ahead
    char* scratch

# A core's scratch for attention starts with this: the keys that are packed there.
cdef struct PackedKeys:
    const char* k
    const char* v
    Py_ssize_t first, end

cdef struct RowKernels:
    size_t (*row_scratch)(const RowTile* largest) noexcept nogil
    void (*read_vector)(void* reals, const Vector* source, Py_ssize_t length) noexcept nogil
    void (*reduce)(const RowTile* tile) noexcept nogil
    # Long rows are reduced in two steps. Each segment's sums take a real for each of a tile's rows.
    void (*sum_segment)(const RowTile* segment, char* sums) noexcept nogil
    void (*join)(const RowTile* tile, char* sums, Py_ssize_t segments, size_t step) noexcept nogil
    void (*statistics)(const RowTile* tile) noexcept nogil
    void (*cumsum)(const RowTile* tile) noexcept nogil
    void (*normalise)(const RowTile* tile) noexcept nogil
    size_t (*attention_scratch)(const QueryTile* largest) noexcept nogil
    RowSpan (*find_span)(const Vector* mask, Py_ssize_t keys, char* scratch) noexcept nogil
    void (*attend)(const QueryTile* tile) noexcept nogil


cdef inline const RowKernels* row_kernels(Format out) noexcept nogil:
    return <const RowKernels*>kernels_of(FAMILY_rows, out == FLOAT64)
