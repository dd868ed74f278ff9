# One call of a row function, or of attention. Steps are in bytes, and nothing need be aligned.

from math.matrix cimport Matrix
from runtime cimport Status, Watch
from runtime.formats cimport FLOAT64, Format, item_size
from runtime.view cimport MAX_AXES
from tiling.attention cimport AttentionPlan, AttentionSizes
from tiling.rows cimport RowPlan, RowSizes

cdef enum:
    # These keep the size of attention's scratch from overflowing.
    MAX_KEYS = 1 << 30
    MAX_HEAD_SIZE = 1 << 16
    # These fix the order of summation, and so the bits: see kernels/sums.pxd.
    SUM_BLOCK = 1024
    CHAINS = 32
    MOST_INNER = 4  # elements along a sum's inner axes, so there are at most two

cdef enum RowFunction:
    SUM
    MEAN
    NORM
    VAR
    STD
    LOGSUMEXP
    CUMSUM
    SOFTMAX
    LOG_SOFTMAX
    LAYER_NORM
    RMS_NORM

cdef struct RowAxis:
    Py_ssize_t extent, x, out  # the last two are steps
    Py_ssize_t statistics  # the step in the means and in the scales

cdef struct Vector:
    const char* data  # or NULL
    Py_ssize_t step
    Format format

# A sheet is the rows along one axis, and a stack is the sheets along a second. The matrices are the
# first sheet, and `axes` lead to the other stacks. Inputs are in any format.
# `out` is a float in this machine's byte order, with one column if the function reduces. The work
# is done in float64 if that is its format or the function is CUMSUM, and otherwise in float32.
cdef struct RowProblem:
    RowFunction function
    Matrix x, out
    Py_ssize_t length
    RowAxis rows, sheets
    int ndim
    RowAxis axes[MAX_AXES]
    # A reduction may also span these axes, the last first. A sum takes at most two.
    int inner_axes
    RowAxis inner[MAX_AXES]
    const char* x_end  # just past the element of x with the highest address
    Vector weight, bias
    double eps, ddof
    char* means  # a real for each row, or NULL
    char* scales  # the same, for 1 / sqrt(variance + eps)
    Watch* watch

cdef enum:
    Q
    K
    V
    MASK
    OUT
    LOG_SUMS  # one column
    OPERANDS

cdef struct BatchAxis:
    Py_ssize_t extent
    Py_ssize_t steps[OPERANDS]

# The matrices are the first head, with a row for each query or key. MASK and LOG_SUMS may have NULL
# data. Query head h takes key head h // key_group and value head h // value_group. OUT decides the
# precision, as above, and LOG_SUMS has that precision.
cdef struct AttentionProblem:
    Matrix operands[OPERANDS]
    Py_ssize_t queries, keys, key_size, value_size, key_group, value_group
    BatchAxis heads
    int ndim
    BatchAxis axes[MAX_AXES]
    double scale
    bint causal
    Watch* watch

cdef extern Status run_rows "tw_private_rows"(
    const RowProblem* problem, const RowPlan* plan
) noexcept nogil

cdef extern Status run_attention "tw_private_attention"(
    const AttentionProblem* problem, const AttentionPlan* plan
) noexcept nogil


cdef inline Py_ssize_t real_bytes(Format out) noexcept nogil:
    return 8 if out == FLOAT64 else 4


cdef inline Py_ssize_t working_bytes(const RowProblem* problem) noexcept nogil:
    return 8 if problem.function == CUMSUM else real_bytes(problem.out.format)


cdef inline bint reduces(RowFunction function) noexcept nogil:
    return function <= LOGSUMEXP


cdef inline bint is_summed(RowFunction function) noexcept nogil:
    """Whether it reads a row once, so that it can take the row in parts, or an axis at a time."""
    return function <= NORM


cdef inline Py_ssize_t inner_length(const RowProblem* problem) noexcept nogil:
    cdef Py_ssize_t length = 1
    cdef int i
    for i in range(problem.inner_axes):
        length *= problem.inner[i].extent
    return length


cdef inline Py_ssize_t whole_length(const RowProblem* problem) noexcept nogil:
    return problem.length * inner_length(problem)


cdef inline Py_ssize_t distance(Py_ssize_t step) noexcept nogil:
    return max(step, -step)


cdef inline bint is_side_by_side(const Matrix* rows) noexcept nogil:
    """Whether neighbouring rows lie closer together than a row's own elements."""
    return 0 < distance(rows.row_step) < distance(rows.column_step)


cdef inline Py_ssize_t stack_count(const RowProblem* problem) noexcept nogil:
    cdef Py_ssize_t stacks = 1
    cdef int axis
    for axis in range(problem.ndim):
        stacks *= problem.axes[axis].extent
    return stacks


cdef inline RowSizes row_sizes(const RowProblem* problem) noexcept nogil:
    cdef Py_ssize_t rows = problem.rows.extent, even_rows = rows, size = item_size(problem.x.format)
    cdef bint side_by_side = is_side_by_side(&problem.x)
    if problem.function > CUMSUM:
        side_by_side |= is_side_by_side(&problem.out)
    elif problem.inner_axes and not is_summed(problem.function):
        side_by_side &= distance(problem.rows.x) < distance(problem.inner[0].x)
    if problem.sheets.x == rows * problem.rows.x:
        even_rows *= problem.sheets.extent
    return RowSizes(
        stack_count(problem), problem.sheets.extent, rows, even_rows, problem.length,
        inner_length(problem), SUM_BLOCK, working_bytes(problem), is_summed(problem.function),
        problem.function == CUMSUM, side_by_side,
        problem.rows.x == size and problem.x.column_step == even_rows * size,
    )


cdef inline Py_ssize_t head_group(const AttentionProblem* problem) noexcept nogil:
    """How many query heads in a row share both their keys and their values."""
    cdef Py_ssize_t a = problem.key_group, b = problem.value_group
    while b:
        a, b = b, a % b
    return a


cdef inline Py_ssize_t masked_queries(const AttentionProblem* problem) noexcept nogil:
    """How many queries of a head differ in their masks."""
    return problem.queries if problem.causal or problem.operands[MASK].row_step else 1


cdef inline AttentionSizes attention_sizes(const AttentionProblem* problem) noexcept nogil:
    cdef Py_ssize_t group = head_group(problem), heads = problem.heads.extent // group
    cdef Py_ssize_t mask_rows = masked_queries(problem) if problem.operands[MASK].data else 0
    cdef int axis
    if problem.heads.steps[MASK]:
        mask_rows *= problem.heads.extent
    for axis in range(problem.ndim):
        heads *= problem.axes[axis].extent
        if problem.axes[axis].steps[MASK]:
            mask_rows *= problem.axes[axis].extent
    return AttentionSizes(
        heads, group * problem.queries, problem.keys, problem.key_size, problem.value_size,
        real_bytes(problem.operands[OUT].format), mask_rows,
    )
