# Puts a problem in the planner's terms.

from elementwise.problem cimport ISCLOSE, OUT, Problem, count_elements, count_operands
from runtime cimport caches, usable_threads
from runtime.formats cimport item_size

include "tilewise/_tiling/arithmetic.py"
include "tilewise/_tiling/elementwise.py"


cdef inline Py_ssize_t real_size(const Problem* problem) noexcept nogil:
    return 8 if problem.is_double else 4


cdef bint varies(const Problem* problem, int operand) noexcept nogil:
    cdef int axis
    for axis in range(problem.ndim):
        if problem.axes[axis].strides[operand] != 0:
            return True
    return False


cdef Plan plan_problem(const Problem* problem) noexcept nogil:
    # Times are those of the fastest case, since a low guess only starts threads later.
    cdef Py_ssize_t picoseconds = (
        20 * real_size(problem) if problem.function >= ISCLOSE
        else 100 * item_size(problem.operands[OUT].format)
    )
    cdef Py_ssize_t footprint = 8  # one operand at a time is staged in its own format
    cdef int i
    for i in range(count_operands(problem)):
        if varies(problem, i):
            footprint += item_size(problem.operands[i].format) + real_size(problem)
    return plan_elementwise(
        count_elements(problem), picoseconds, footprint, usable_threads(), caches().l2
    )
