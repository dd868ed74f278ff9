"""The C API's elementwise functions: checks the arguments and states the driver's problem."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

from capi.checks cimport (
    READ, REPLACEABLE, WRITTEN, Arrays, add_array, check_array, check_arrays, check_size,
    check_target, reported,
)
from elementwise.call cimport state_problem
from elementwise.comparison cimport ABSOLUTE, MISMATCH, REAL_INPUTS, RELATIVE, STEPS, Findings
from elementwise.functions cimport ALLCLOSE, COMPARE, ISCLOSE, Function
from elementwise.problem cimport ElementwiseProblem, run_elementwise, sizes_of
from runtime cimport this_machine
from runtime.formats cimport BOOL, FLOAT64, Format
from runtime.view cimport View
from tilewise_c cimport TW_OK, tw_comparison, tw_status
from tiling.elementwise cimport ElementwisePlan, plan_elementwise


cdef inline tw_status run(const ElementwiseProblem* problem, Findings* findings) noexcept nogil:
    cdef ElementwisePlan plan = plan_elementwise(sizes_of(problem), this_machine())
    return reported(run_elementwise(problem, &plan, findings, NULL))


cdef extern tw_status c_function(
    Function function, Format format, int arity, const void** x, void* y, ptrdiff_t n
) noexcept nogil:
    cdef const char* names[2]
    cdef const View* inputs[2]
    cdef ElementwiseProblem problem
    cdef Arrays arrays
    cdef int i
    names[:] = [b"x", b"x2"]
    arrays.count = 0
    for i in range(arity):
        inputs[i] = add_array(&arrays, names[i], REPLACEABLE, x[i], format, 1, &n)
    cdef const View* out = add_array(&arrays, "y", WRITTEN, y, format, 1, &n)
    cdef tw_status status = check_target() or check_size("n", n) or check_arrays(&arrays)
    state_problem(&problem, function, format, out, inputs, arity, False)
    return status or run(&problem, NULL)


cdef tw_status run_comparison(
    Function function, Format format, const void* a, const void* b, uint8_t* close, ptrdiff_t n,
    double rtol, double atol, bint equal_nan, Findings* findings,
) noexcept nogil:
    cdef const View* inputs[REAL_INPUTS]
    cdef ElementwiseProblem problem
    cdef Arrays arrays
    cdef View relative, absolute
    cdef const char* a_name = "a"
    cdef const char* b_name = "b"
    if function == COMPARE:
        a_name, b_name = "actual", "expected"
    arrays.count = 0
    inputs[0] = add_array(&arrays, a_name, READ, a, format, 1, &n)
    inputs[1] = add_array(&arrays, b_name, READ, b, format, 1, &n)
    relative.data, relative.format, relative.ndim = <char*>&rtol, FLOAT64, 0
    absolute.data, absolute.format, absolute.ndim = <char*>&atol, FLOAT64, 0
    inputs[2], inputs[3] = &relative, &absolute
    cdef View* out = add_array(&arrays, "close", WRITTEN, close, BOOL, 1, &n)
    if function != ISCLOSE:  # there is no such array
        arrays.count, out.steps[0] = 2, 0
    cdef tw_status status = check_target() or check_size("n", n) or check_arrays(&arrays)
    state_problem(&problem, function, format, out, inputs, REAL_INPUTS, equal_nan != 0)
    return status or run(&problem, findings)


cdef extern tw_status c_isclose(
    Format format, const void* a, const void* b, uint8_t* close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    return run_comparison(ISCLOSE, format, a, b, close, n, rtol, atol, equal_nan, NULL)


cdef extern tw_status c_allclose(
    Format format, const void* a, const void* b, int* all_close, ptrdiff_t n,
    double rtol, double atol, int equal_nan,
) noexcept nogil:
    cdef Findings found
    cdef tw_status status = (
        check_target() or check_array("all_close", all_close, 1)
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
        check_target() or check_array("result", result, 1)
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
