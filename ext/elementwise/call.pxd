# States a function of strided views as the driver's problem, for Python's callers and for C's.

from elementwise.functions cimport COMPARE, Function
from elementwise.problem cimport (
    FIRST, MAX_OPERANDS, OUT, RANK, Axis, ElementwiseProblem, Operand, compares,
)
from runtime.formats cimport BOOL, FLOAT32, FLOAT64, Format
from runtime.view cimport View, step_at


cdef inline void state_problem(
    ElementwiseProblem* problem, Function function, Format promoted, const View* out,
    const View** inputs, int count, bint equal_nan,
) noexcept nogil:
    """The inputs broadcast to `out`, and promote to that float.

    Where there is no array to write, `out` gives the shape, and its steps are 0.
    """
    cdef Py_ssize_t rank_step = 1
    cdef Axis* axis
    cdef int place, i
    problem.function, problem.inputs, problem.equal_nan = function, count, equal_nan
    # 16-bit floats are compared in float32, but their functions are rounded from float64's.
    problem.is_double = promoted == FLOAT64 if compares(problem) else promoted != FLOAT32
    for i in range(MAX_OPERANDS):
        problem.operands[i] = Operand(NULL, FLOAT64)
    problem.operands[<int>OUT] = Operand(out.data, BOOL if compares(problem) else promoted)
    for i in range(count):
        problem.operands[FIRST + i] = Operand(inputs[i].data, inputs[i].format)
    problem.ndim = out.ndim
    for place in range(1, out.ndim + 1):
        axis = &problem.axes[out.ndim - place]
        axis.extent = out.shape[out.ndim - place]
        axis.strides[<int>OUT] = step_at(out, place)
        for i in range(RANK - FIRST):
            axis.strides[FIRST + i] = step_at(inputs[i], place) if i < count else 0
        axis.strides[<int>RANK] = rank_step if function == COMPARE else 0
        rank_step *= axis.extent
