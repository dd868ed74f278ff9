# Chooses the order in which a problem's elements are visited. Each result depends on its own
# operands alone, so any order gives the same bits; a good one reads memory in long runs.

from libc.string cimport memcpy, memset

from elementwise.problem cimport MAX_OPERANDS, RANK, Axis, ElementwiseProblem
from tiling.machine cimport CACHE_LINE


cdef inline Py_ssize_t distance(Py_ssize_t stride) noexcept nogil:
    return -stride if stride < 0 else stride


cdef inline bint belongs_outside(const Axis* axis, const Axis* other) noexcept nogil:
    """The first operand that moves along both axes, and at different paces, decides."""
    cdef int i
    cdef Py_ssize_t pace, other_pace
    for i in range(MAX_OPERANDS):
        pace, other_pace = distance(axis.strides[i]), distance(other.strides[i])
        if pace != 0 and other_pace != 0 and pace != other_pace:
            return pace > other_pace
    return False


cdef inline bint continues(const Axis* outer, const Axis* inner, int operands) noexcept nogil:
    cdef int i
    for i in range(operands):
        if outer.strides[i] != inner.strides[i] * inner.extent:
            return False
    return True


cdef inline void simplify(
    const ElementwiseProblem* problem, ElementwiseProblem* simple
) noexcept nogil:
    """Restate a problem with as few axes as can be, at least one, the fastest last."""
    cdef int axis, place, kept = 0
    memcpy(simple, problem, <char*>&problem.axes[0] - <char*>problem)
    for axis in range(problem.ndim):
        if problem.axes[axis].extent == 1:
            continue
        place = kept
        while place > 0 and belongs_outside(&problem.axes[axis], &simple.axes[place - 1]):
            simple.axes[place] = simple.axes[place - 1]
            place -= 1
        simple.axes[place] = problem.axes[axis]
        kept += 1
    if kept == 0:
        memset(&simple.axes[0], 0, sizeof(Axis))
        simple.axes[0].extent = 1

    place = 0
    for axis in range(1, kept):
        if continues(&simple.axes[place], &simple.axes[axis], MAX_OPERANDS):
            simple.axes[axis].extent *= simple.axes[place].extent
        else:
            place += 1
        simple.axes[place] = simple.axes[axis]
    simple.ndim = place + 1


cdef inline bint is_one_run(const ElementwiseProblem* problem) noexcept nogil:
    """Whether its axes are apart only to keep count of the ranks."""
    cdef int axis
    for axis in range(1, problem.ndim):
        if not continues(&problem.axes[axis - 1], &problem.axes[axis], RANK):
            return False
    return True


cdef inline int crossing_axis(const ElementwiseProblem* problem) noexcept nogil:
    """The fastest axis of an operand that jumps between cache lines along the last, or -1."""
    cdef int last = problem.ndim - 1, fastest, axis, i
    cdef Py_ssize_t pace
    for i in range(RANK):
        if distance(problem.axes[last].strides[i]) < CACHE_LINE:
            continue
        fastest = last
        for axis in range(last):
            pace = distance(problem.axes[axis].strides[i])
            if 0 < pace < distance(problem.axes[fastest].strides[i]):
                fastest = axis
        if distance(problem.axes[fastest].strides[i]) < CACHE_LINE:
            return fastest
    return -1


cdef inline void arrange(
    const ElementwiseProblem* problem, Py_ssize_t strip, ElementwiseProblem* parts
) noexcept nogil:
    """Restate a problem as one or two parts to be walked in index order.

    When one operand lies across the others, as a transpose does, the last axis is cut into
    strips, so that a tile is a block and uses whole cache lines of every operand:

        +-----+-----+-----+--+
        |  0  |  3  |  6  |  |     parts[0]: the whole strips, tile by tile downwards
        |  1  |  4  |  7  |  |     parts[1]: the columns left over
        |  2  |  5  |  8  |  |
        +-----+-----+-----+--+
    """
    cdef ElementwiseProblem* whole = &parts[0]
    cdef ElementwiseProblem* rest = &parts[1]
    simplify(problem, whole)
    cdef int crossing = crossing_axis(whole), last = whole.ndim - 1, i
    if crossing < 0:
        return

    cdef Axis down = whole.axes[crossing], along = whole.axes[last]
    for i in range(crossing, last - 1):
        whole.axes[i] = whole.axes[i + 1]
    whole.axes[last - 1] = down
    cdef Py_ssize_t strips = along.extent // strip
    if strips < 2:
        return

    rest[0] = whole[0]
    rest.axes[last].extent = along.extent % strip
    whole.ndim += 1
    whole.axes[last - 1].extent = strips
    whole.axes[last] = down
    whole.axes[last + 1] = along
    whole.axes[last + 1].extent = strip
    for i in range(MAX_OPERANDS):
        whole.axes[last - 1].strides[i] = strip * along.strides[i]
        rest.operands[i].data += strips * strip * along.strides[i]
