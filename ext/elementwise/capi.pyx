"""The C API's elementwise functions: checks the arguments and states the driver's problem."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

from capi.checks cimport (
    capped_product, check_apart, check_array, check_size, check_target, reported,
)
from elementwise.call cimport state_problem
from elementwise.comparison cimport ABSOLUTE, MISMATCH, REAL_INPUTS, RELATIVE, STEPS, Findings
from elementwise.functions cimport ALLCLOSE, COMPARE, ISCLOSE, Function
from elementwise.problem cimport ElementwiseProblem, run_elementwise, sizes_of
from runtime cimport this_machine
from runtime.formats cimport BOOL, FLOAT64, NO_FORMAT, Format, item_size
from runtime.view cimport View
from tilewise_c cimport TW_OK, tw_comparison, tw_status
from tiling.elementwise cimport ElementwisePlan, plan_elementwise


cdef inline const View* view_run(
    View* view, const void* data, Format format, ptrdiff_t n
) noexcept nogil:
    view.data, view.format, view.ndim = <char*>data, format, 1
    view.shape[0], view.steps[0] = n, item_size(format)
    return view


cdef inline tw_status run(const ElementwiseProblem* problem, Findings* findings) noexcept nogil:
    cdef ElementwisePlan plan = plan_elementwise(sizes_of(problem), this_machine())
    return reported(run_elementwise(problem, &plan, findings, NULL))


cdef extern tw_status c_function(
    Function function, Format format, int arity, const void** x, void* y, ptrdiff_t n
) noexcept nogil:
    cdef const char* names[3]
    cdef const View* inputs[3]
    cdef View views[3]
    cdef View out
    cdef ElementwiseProblem problem
    cdef ptrdiff_t size = capped_product(n, item_size(format))
    cdef tw_status status = check_target() or check_size("n", n)
    cdef int i
    names[:] = [b"x", b"x2", b"x3"]
    for i in range(arity):
        status = status or check_array(names[i], x[i], n) or check_array("y", y, n)
        status = status or check_apart(
            "y", y, 0 if y == x[i] else size, "x, unless it is x", x[i], size
        )
        inputs[i] = view_run(&views[i], x[i], format, n)
    state_problem(&problem, function, format, view_run(&out, y, format, n), inputs, arity, False)
    return status or run(&problem, NULL)


cdef tw_status check_pairs(
    const char* a_name, const void* a, const char* b_name, const void* b, ptrdiff_t n
) noexcept nogil:
    cdef tw_status status = check_target() or check_size("n", n)
    return status or check_array(a_name, a, n) or check_array(b_name, b, n)


cdef tw_status run_comparison(
    Function function, Format format, const void* a, const void* b, uint8_t* close, ptrdiff_t n,
    double rtol, double atol, bint equal_nan, Findings* findings,
) noexcept nogil:
    cdef const View* inputs[REAL_INPUTS]
    cdef View views[REAL_INPUTS]
    cdef View out
    cdef ElementwiseProblem problem
    inputs[0], inputs[1] = view_run(&views[0], a, format, n), view_run(&views[1], b, format, n)
    inputs[2] = view_run(&views[2], &rtol, FLOAT64, 1)
    inputs[3] = view_run(&views[3], &atol, FLOAT64, 1)
    view_run(&out, close, BOOL if function == ISCLOSE else NO_FORMAT, n)
    state_problem(&problem, function, format, &out, inputs, REAL_INPUTS, equal_nan != 0)
    return run(&problem, findings)


cdef extern tw_status c_isclose(
    Format format, const void* a, const void* b, uint8_t* close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef ptrdiff_t size = capped_product(n, item_size(format))
    return (
        check_pairs("a", a, "b", b, n)
        or check_array("close", close, n)
        or check_apart("close", close, n, "a", a, size)
        or check_apart("close", close, n, "b", b, size)
        or run_comparison(ISCLOSE, format, a, b, close, n, rtol, atol, equal_nan, NULL)
    )


cdef extern tw_status c_allclose(
    Format format, const void* a, const void* b, int* all_close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef Findings found
    cdef tw_status status = (
        check_pairs("a", a, "b", b, n)
        or check_array("all_close", all_close, 1)
        or run_comparison(ALLCLOSE, format, a, b, NULL, n, rtol, atol, equal_nan, &found)
    )
    if status == TW_OK:
        all_close[0] = found.counts.mismatches == 0
    return status


cdef extern tw_status c_compare(
    Format format, const void* actual, const void* expected, tw_comparison* result, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef Findings found
    cdef tw_status status = (
        check_pairs("actual", actual, "expected", expected, n)
        or check_array("result", result, 1)
        or run_comparison(COMPARE, format, actual, expected, NULL, n, rtol, atol, equal_nan, &found)
    )
    if status != TW_OK:
        return status
    result.mismatches, result.nan_mismatches = found.counts.mismatches, found.counts.with_nan
    result.inf_mismatches = found.counts.not_finite - found.counts.with_nan
    result.first_mismatch = found.ranks[<int>MISMATCH]
    result.max_abs, result.max_abs_index = found.maxima[<int>ABSOLUTE], found.ranks[<int>ABSOLUTE]
    result.max_rel, result.max_rel_index = found.maxima[<int>RELATIVE], found.ranks[<int>RELATIVE]
    result.max_ulp, result.max_ulp_index = found.maxima[<int>STEPS], found.ranks[<int>STEPS]
    return TW_OK
