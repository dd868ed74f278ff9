"""The C API's elementwise functions: checks the arguments and states the driver's problem."""

from libc.stdint cimport uint8_t

from elementwise.problem cimport (
    ACOSH, ALLCLOSE, ATOL, ISCLOSE, MAX_OPERANDS, NDTR, NDTRI, OUT, RTOL, A, B, Function, Operand,
    Problem, run_elementwise,
)
from runtime.formats cimport BOOL, FLOAT32, FLOAT64, Format, item_size

include "capi/checks.pxi"


cdef void start_problem(Problem* problem, Function function, ptrdiff_t n) noexcept nogil:
    cdef int place
    problem.function = function
    problem.equal_nan = False
    problem.ndim = 1
    problem.axes[0].extent = n
    for place in range(MAX_OPERANDS):
        problem.operands[place] = Operand(NULL, FLOAT64)
        problem.axes[0].strides[place] = 0


cdef void place_array(Problem* problem, int place, const void* data, Format format) noexcept nogil:
    problem.operands[place] = Operand(<char*>data, format)
    problem.axes[0].strides[place] = item_size(format)


cdef tw_status apply(
    Function function, Format format, const void* x, void* y, ptrdiff_t n
) noexcept nogil:
    cdef Problem problem
    cdef ptrdiff_t size = capped_product(n, item_size(format))
    cdef tw_status status = (
        check_target()
        or check_size("n", n)
        or check_array("x", x, n)
        or check_array("y", y, n)
        or check_apart("y", y, 0 if y == x else size, "x, unless it is x", x, size)
    )
    if status != TW_OK:
        return status
    start_problem(&problem, function, n)
    problem.is_double = format != FLOAT32
    place_array(&problem, A, x, format)
    place_array(&problem, OUT, y, format)
    return reported(run_elementwise(&problem, NULL, NULL))


cdef extern tw_status c_acosh(Format format, const void* x, void* y, ptrdiff_t n) noexcept nogil:
    return apply(ACOSH, format, x, y, n)


cdef extern tw_status c_ndtri(Format format, const void* x, void* y, ptrdiff_t n) noexcept nogil:
    return apply(NDTRI, format, x, y, n)


cdef extern tw_status c_ndtr(Format format, const void* x, void* y, ptrdiff_t n) noexcept nogil:
    return apply(NDTR, format, x, y, n)


cdef tw_status state_comparison(
    Problem* problem, Function function, Format format, const void* a, const void* b, ptrdiff_t n,
    double* rtol, double* atol, bint equal_nan,
) noexcept nogil:
    start_problem(problem, function, n)
    problem.is_double = format == FLOAT64
    problem.equal_nan = equal_nan != 0
    place_array(problem, A, a, format)
    place_array(problem, B, b, format)
    problem.operands[<int>RTOL].data = <char*>rtol
    problem.operands[<int>ATOL].data = <char*>atol
    return check_target() or check_size("n", n) or check_array("a", a, n) or check_array("b", b, n)


cdef extern tw_status c_isclose(
    Format format, const void* a, const void* b, uint8_t* close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef Problem problem
    cdef ptrdiff_t size = capped_product(n, item_size(format))
    cdef tw_status status = (
        state_comparison(&problem, ISCLOSE, format, a, b, n, &rtol, &atol, equal_nan)
        or check_array("close", close, n)
        or check_apart("close", close, n, "a", a, size)
        or check_apart("close", close, n, "b", b, size)
    )
    place_array(&problem, OUT, close, BOOL)
    return status or reported(run_elementwise(&problem, NULL, NULL))


cdef extern tw_status c_allclose(
    Format format, const void* a, const void* b, int* all_close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef Problem problem
    cdef bint verdict = True
    cdef tw_status status = (
        state_comparison(&problem, ALLCLOSE, format, a, b, n, &rtol, &atol, equal_nan)
        or check_array("all_close", all_close, 1)
        or reported(run_elementwise(&problem, &verdict, NULL))
    )
    if status == TW_OK:
        all_close[0] = verdict
    return status
