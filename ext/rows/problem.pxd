# One call of a row function, or of attention. Steps are in bytes, and nothing need be aligned.

from math.matrix cimport Matrix
from runtime cimport Status, Watch
from runtime.formats cimport FLOAT64, Format, item_size
from tiling.attention cimport AttentionPlan, AttentionSizes
from tiling.rows cimport RowPlan, RowSizes

cdef enum:
    MAX_AXES = 64
    # These keep the size of attention's scratch from overflowing.
    MAX_KEYS = 1 << 30
    MAX_HEAD_SIZE = 1 << 16

cdef enum RowFunction:
    SUM
    MEAN
    NORM
    SOFTMAX
    LOG_SOFTMAX
    LAYER_NORM
    RMS_NORM

cdef struct RowAxis:
    Py_ssize_t extent, x, out
    Py_ssize_t number  # the step in the rows' numbers, which index the statistics

cdef struct Vector:
    const char* data  # or NULL
    Py_ssize_t step
    Format format

# The matrices are the first sheet of rows, and `axes` lead to the others. Inputs are in any format.
# `out` is a float in this machine's byte order, with one column if the function reduces. The work
# is done in float64 if that is its format, and otherwise in float32.
cdef struct RowProblem:
    RowFunction function
    Matrix x, out
    Py_ssize_t length
    RowAxis rows
    int ndim
    RowAxis axes[MAX_AXES]
    Vector weight, bias
    double eps
    char* means  # contiguous reals, or NULL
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


cdef inline bint reduces(RowFunction function) noexcept nogil:
    return function <= NORM


cdef inline Py_ssize_t distance(Py_ssize_t step) noexcept nogil:
    return max(step, -step)


cdef inline void add_axis(RowProblem* problem, RowAxis axis) noexcept nogil:
    """Takes the axes from the outermost inwards, and merges those that it can."""
    cdef RowAxis* last
    if axis.extent == 1:
        return
    if problem.ndim:
        last = &problem.axes[problem.ndim - 1]
        if last.x == axis.extent * axis.x and last.out == axis.extent * axis.out:
            last[0] = RowAxis(last.extent * axis.extent, axis.x, axis.out, 0)
            return
    problem.axes[problem.ndim] = axis
    problem.ndim += 1


cdef inline void choose_sheets(RowProblem* problem) noexcept nogil:
    """After the last `add_axis`: a sheet runs along the axis whose rows lie closest together."""
    cdef Py_ssize_t number = 1
    cdef int axis, closest = problem.ndim - 1
    problem.rows = RowAxis(1, 0, 0, 0)
    for axis in range(problem.ndim - 1, -1, -1):
        problem.axes[axis].number = number
        number *= problem.axes[axis].extent
        if 0 < distance(problem.axes[axis].x) < distance(problem.axes[closest].x):
            closest = axis
    if problem.ndim:
        problem.rows = problem.axes[closest]
        problem.ndim -= 1
        for axis in range(closest, problem.ndim):
            problem.axes[axis] = problem.axes[axis + 1]
    problem.x.row_step, problem.out.row_step = problem.rows.x, problem.rows.out
    if problem.length == 1:
        problem.x.column_step = item_size(problem.x.format)
        problem.out.column_step = item_size(problem.out.format)
        # Any step is true of one element. With this one, the rows count as lying side by side.
        if problem.function < LAYER_NORM and problem.rows.x == problem.x.column_step:
            if reduces(problem.function) or problem.rows.out == problem.out.column_step:
                problem.x.column_step = problem.out.column_step = 0


cdef inline bint is_side_by_side(const Matrix* rows) noexcept nogil:
    return rows.row_step == item_size(rows.format) != rows.column_step


cdef inline RowSizes row_sizes(const RowProblem* problem) noexcept nogil:
    cdef Py_ssize_t sheets = 1, real = real_bytes(problem.out.format)
    cdef bint is_reduction = reduces(problem.function)
    cdef bint side_by_side = (
        is_side_by_side(&problem.x) or (not is_reduction and is_side_by_side(&problem.out))
    )
    cdef Py_ssize_t byte_picoseconds = 28 if is_reduction else 100 if side_by_side else 50
    cdef int axis
    for axis in range(problem.ndim):
        sheets *= problem.axes[axis].extent
    return RowSizes(
        sheets, problem.rows.extent, problem.length, real, real * byte_picoseconds, is_reduction,
        side_by_side,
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
