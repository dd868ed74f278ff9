"""The C API's elementwise functions: checks the arguments and states the driver's problem."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

from capi.checks cimport (
    capped_product, check_apart, check_array, check_size, check_target, reported,
)
from elementwise.functions cimport ALLCLOSE, COMPARE, ISCLOSE, Function
from elementwise.problem cimport (
    A, ABSOLUTE, ATOL, B, MAX_OPERANDS, MISMATCH, OUT, RANK, RELATIVE, RTOL, STEPS,
    ElementwiseProblem, Findings, Operand, run_elementwise, sizes_of,
)
from runtime cimport this_machine
from runtime.formats cimport BOOL, FLOAT32, FLOAT64, Format, item_size
from tilewise_c cimport TW_OK, tw_comparison, tw_status
from tiling.elementwise cimport ElementwisePlan, plan_elementwise


cdef void start_problem(ElementwiseProblem* problem, Function function, ptrdiff_t n) noexcept nogil:
    cdef int place
    problem.function = function
    problem.is_complex = problem.equal_nan = False
    problem.ndim = 1
    problem.axes[0].extent = n
    for place in range(MAX_OPERANDS):
        problem.operands[place] = Operand(NULL, FLOAT64)
        problem.axes[0].strides[place] = 0


cdef void place_array(
    ElementwiseProblem* problem, int place, const void* data, Format format
) noexcept nogil:
    problem.operands[place] = Operand(<char*>data, format)
    problem.axes[0].strides[place] = item_size(format)


cdef tw_status run(const ElementwiseProblem* problem, Findings* findings) noexcept nogil:
    cdef ElementwisePlan plan = plan_elementwise(sizes_of(problem), this_machine())
    return reported(run_elementwise(problem, &plan, findings, NULL))


cdef extern tw_status c_unary(
    Function function, Format format, const void* x, void* y, ptrdiff_t n
) noexcept nogil:
    cdef ElementwiseProblem problem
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
    return run(&problem, NULL)


cdef tw_status state_comparison(
    ElementwiseProblem* problem, Function function, Format format, const void* a, const void* b,
    ptrdiff_t n, double* rtol, double* atol, bint equal_nan,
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
    cdef ElementwiseProblem problem
    cdef ptrdiff_t size = capped_product(n, item_size(format))
    cdef tw_status status = (
        state_comparison(&problem, ISCLOSE, format, a, b, n, &rtol, &atol, equal_nan)
        or check_array("close", close, n)
        or check_apart("close", close, n, "a", a, size)
        or check_apart("close", close, n, "b", b, size)
    )
    place_array(&problem, OUT, close, BOOL)
    return status or run(&problem, NULL)


cdef extern tw_status c_allclose(
    Format format, const void* a, const void* b, int* all_close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef ElementwiseProblem problem
    cdef Findings found
    cdef tw_status status = (
        state_comparison(&problem, ALLCLOSE, format, a, b, n, &rtol, &atol, equal_nan)
        or check_array("all_close", all_close, 1)
        or run(&problem, &found)
    )
    if status == TW_OK:
        all_close[0] = found.counts.mismatches == 0
    return status


cdef extern tw_status c_compare(
    Format format, const void* actual, const void* expected, tw_comparison* result, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef ElementwiseProblem problem
    cdef Findings found
    cdef tw_status status = (
        check_size("n", n)
        or check_array("actual", actual, n)
        or check_array("expected", expected, n)
        or check_array("result", result, 1)
        or state_comparison(&problem, COMPARE, format, actual, expected, n, &rtol, &atol, equal_nan)
    )
    problem.axes[0].strides[<int>RANK] = 1
    status = status or run(&problem, &found)
    if status != TW_OK:
        return status
    result.mismatches, result.nan_mismatches = found.counts.mismatches, found.counts.with_nan
    result.inf_mismatches = found.counts.not_finite - found.counts.with_nan
    result.first_mismatch = found.ranks[<int>MISMATCH]
    result.max_abs, result.max_abs_index = found.maxima[<int>ABSOLUTE], found.ranks[<int>ABSOLUTE]
    result.max_rel, result.max_rel_index = found.maxima[<int>RELATIVE], found.ranks[<int>RELATIVE]
    result.max_ulp, result.max_ulp_index = found.maxima[<int>STEPS], found.ranks[<int>STEPS]
    return TW_OK
