# States a call on strided views as the driver's problem, for Python's callers and for C's.

from libc.stdint cimport uint64_t

from math.matrix cimport Matrix
from rows.problem cimport (
    CHAINS, LAYER_NORM, LOG_SUMS, OPERANDS, OUT, AttentionProblem, K, Q, RowAxis, RowFunction,
    RowProblem, V, Vector, distance, is_summed, reduces, whole_length,
)
from runtime cimport Watch
from runtime.formats cimport item_size
from runtime.view cimport View, bound, element_count, size_at, step_at

cdef enum:
    FEW_ROWS = 16  # fewer than this leave lanes empty on some target
    SMALL_SHEET = 512  # elements, below which one sheet would not repay starting a tile

# A function of the rows of x along an axis. The results have the axes of x, and where they hold one
# number for each row, that axis has a size of 1.
cdef struct RowViews:
    RowFunction function
    int axis
    const View* x
    const View* out
    const View* weight  # or NULL, like all that follow
    const View* bias
    const View* means  # laid out like the scales
    const View* scales
    double eps, ddof
    uint64_t inner  # a bit for each axis that is reduced within the same pass, before `axis`


cdef inline void add_axis(RowProblem* problem, RowAxis axis) noexcept nogil:
    """Keeps the axes in order of their steps in x, the longest first."""
    cdef int i = problem.ndim
    while i and distance(problem.axes[i - 1].x) <= distance(axis.x):
        problem.axes[i] = problem.axes[i - 1]
        i -= 1
    problem.axes[i] = axis
    problem.ndim += 1


cdef inline void merge_axes(RowProblem* problem) noexcept nogil:
    cdef RowAxis axis, outer
    cdef int count = min(problem.ndim, 1), i
    for i in range(1, problem.ndim):
        axis, outer = problem.axes[i], problem.axes[count - 1]
        if (
            outer.x == axis.extent * axis.x and outer.out == axis.extent * axis.out
            and outer.statistics == axis.extent * axis.statistics
        ):
            axis.extent *= outer.extent
            count -= 1
        problem.axes[count] = axis
        count += 1
    problem.ndim = count


cdef inline RowAxis take_axis(RowProblem* problem, Py_ssize_t enough) noexcept nogil:
    """Removes the innermost axis whose extent is `enough`, or else the longest."""
    cdef int best = problem.ndim - 1, i
    if problem.ndim == 0:
        return RowAxis(1, 0, 0, 0)
    for i in range(best - 1, -1, -1):
        if problem.axes[best].x == 0 or (
            problem.axes[best].extent < min(enough, problem.axes[i].extent)
        ):
            best = i
    cdef RowAxis taken = problem.axes[best]
    problem.ndim -= 1
    for i in range(best, problem.ndim):
        problem.axes[i] = problem.axes[i + 1]
    return taken


cdef inline void choose_sheets(RowProblem* problem) noexcept nogil:
    """Picks the two axes along which a tile extends."""
    cdef bint keeps_neighbours = False
    # Rows that are neighbours in memory share a sheet however few they are, except in a short
    # softmax or its like, whose arithmetic needs full vectors more than its loads do.
    if problem.ndim and (is_summed(problem.function) or whole_length(problem) > CHAINS):
        keeps_neighbours = (
            distance(problem.axes[problem.ndim - 1].x) < distance(problem.x.column_step)
        )
    problem.rows = take_axis(problem, 1 if keeps_neighbours else FEW_ROWS)
    cdef bint is_small = problem.rows.extent * problem.length < SMALL_SHEET
    problem.sheets = take_axis(problem, FEW_ROWS if is_small else 1)
    problem.x.row_step, problem.out.row_step = problem.rows.x, problem.rows.out
    # Any step is true of one element. A norm wants contiguous rows, and the rest rows side by side.
    if problem.length == 1 and problem.function >= LAYER_NORM:
        problem.x.column_step = item_size(problem.x.format)
        problem.out.column_step = item_size(problem.out.format)
    elif problem.length == 1:
        problem.x.column_step = problem.rows.extent * problem.rows.x
        problem.out.column_step = problem.rows.extent * problem.rows.out


cdef inline Vector vector_of(const View* view) noexcept nogil:
    return Vector(NULL, 0, 0) if view == NULL else Vector(view.data, view.steps[0], view.format)


cdef inline void state_rows(
    RowProblem* problem, const RowViews* views, Watch* watch
) noexcept nogil:
    cdef const View* x = views.x
    cdef const View* out = views.out
    cdef int axis
    problem.function, problem.watch = views.function, watch
    problem.eps, problem.ddof = views.eps, views.ddof
    problem.x = Matrix(x.data, 0, x.steps[views.axis], x.format)
    problem.out = Matrix(out.data, 0, out.steps[views.axis], out.format)
    problem.length, problem.ndim = x.shape[views.axis], 0
    problem.x_end = bound(x, True) if element_count(x) else x.data
    problem.weight, problem.bias = vector_of(views.weight), vector_of(views.bias)
    problem.means = NULL if views.means == NULL else views.means.data
    problem.scales = NULL if views.scales == NULL else views.scales.data
    problem.inner_axes = 0
    for axis in reversed(range(x.ndim)):
        if views.inner >> axis & 1:
            problem.inner[problem.inner_axes] = RowAxis(x.shape[axis], x.steps[axis], 0, 0)
            problem.inner_axes += 1
        elif axis != views.axis and x.shape[axis] != 1:
            add_axis(problem, RowAxis(
                x.shape[axis], x.steps[axis], out.steps[axis],
                0 if views.scales == NULL else views.scales.steps[axis],
            ))
    merge_axes(problem)
    choose_sheets(problem)
    if problem.length == 0 and not reduces(views.function):
        problem.rows.extent = 0


cdef inline void state_attention(
    AttentionProblem* problem, const View** views, double scale, bint causal, Watch* watch
) noexcept nogil:
    """There is a view for each operand, which is NULL for an absent mask or absent log-sums."""
    cdef const View* out = views[OUT]
    cdef const View* view
    cdef Py_ssize_t heads = size_at(out, 3)
    cdef int operand, axis
    cdef View absent
    absent.data, absent.format, absent.ndim = NULL, 0, 0
    problem.queries, problem.value_size = size_at(out, 2), size_at(out, 1)
    problem.keys, problem.key_size = size_at(views[K], 2), size_at(views[Q], 1)
    problem.key_group = heads // size_at(views[K], 3) if heads else 1
    problem.value_group = heads // size_at(views[V], 3) if heads else 1
    problem.heads.extent, problem.ndim = heads, max(out.ndim - 3, 0)
    problem.scale, problem.causal, problem.watch = scale, causal, watch
    if problem.value_size == 0 and views[LOG_SUMS] == NULL:
        problem.queries = 0
    for operand in range(OPERANDS):
        view = views[operand]
        if view == NULL:
            view = &absent
        problem.operands[operand] = Matrix(
            view.data, step_at(view, 2), step_at(view, 1), view.format
        )
        problem.heads.steps[operand] = step_at(view, 3)
        for axis in range(problem.ndim):
            problem.axes[axis].extent = out.shape[axis]
            problem.axes[axis].steps[operand] = step_at(view, out.ndim - axis)
