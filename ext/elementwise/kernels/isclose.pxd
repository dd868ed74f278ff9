# isclose: a == b, or |a - b| <= atol + rtol·|b| with b finite, or both NaN under equal_nan.

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from elementwise.comparison cimport Values
from math.convert cimport load_as, real_format
from runtime.formats cimport BFLOAT16, FLOAT16, Format, is_half, item_size
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, TRUTH_MASKS, equal, fma, lane_bits, less_equal, load, magnitude, mask, maximum, prefetch,
    real, splat, store_truths, vec,
)

cdef enum:
    CLOSE_INPUTS = 4  # a, b, rtol, atol
    GROUP = TRUTH_MASKS * LANES  # elements compared at a time
    AHEAD = 1024  # bytes; the hardware prefetcher stops at each page's end

# Each is compiled to a loop of its own.
cdef enum Method:
    GENERAL
    FIXED_TOLERANCES
    INEQUALITY_ONLY  # enough for fixed, ordinary tolerances, unless some b is infinite


cdef inline mask are_within(vec a, vec b, vec rtol, vec atol) noexcept nogil:
    return less_equal(magnitude(a - b), atol + rtol * magnitude(b))


cdef inline mask are_close(vec a, vec b, vec rtol, vec atol, bint equal_nan) noexcept nogil:
    # Adding 0·b leaves atol as it is, unless b is not finite: then no difference is within it.
    cdef mask close = equal(a, b) | are_within(a, b, rtol, fma(b, splat(0), atol))
    if equal_nan:
        close |= ~(equal(a, a) | equal(b, b))
    return close


cdef inline bint compare_groups(
    const Values* inputs, Format format, Method method, bint equal_nan, uint8_t* y,
    Py_ssize_t groups,
) noexcept nogil:
    """Returns whether the method was enough. A single input has been repeated to fill a group."""
    cdef Py_ssize_t width = LANES * item_size(format), _
    cdef const char* a = inputs[0].data
    cdef const char* b = inputs[1].data
    cdef const real* rtols = <const real*>inputs[2].data
    cdef const real* atols = <const real*>inputs[3].data
    cdef Py_ssize_t a_step = 0 if inputs[0].is_single else TRUTH_MASKS * width
    cdef Py_ssize_t b_step = 0 if inputs[1].is_single else TRUTH_MASKS * width
    cdef Py_ssize_t rtol_step = 0 if inputs[2].is_single else GROUP
    cdef Py_ssize_t atol_step = 0 if inputs[3].is_single else GROUP
    cdef vec rtol = load(rtols), atol = load(atols), left, right
    cdef vec largest[2]  # of |b|. One would be a long chain of latencies, and more would spill.
    cdef mask close[TRUTH_MASKS]
    cdef int i
    largest[0] = largest[1] = splat(0)

    for _ in range(groups):
        for i in range(TRUTH_MASKS):
            left, right = load_as(format, a + i * width), load_as(format, b + i * width)
            if i * width % 64 == 0:
                prefetch(a + i * width + AHEAD)
                prefetch(b + i * width + AHEAD)
            if method == GENERAL:
                rtol, atol = load(rtols + i * LANES), load(atols + i * LANES)
            if method == INEQUALITY_ONLY:
                close[i] = are_within(left, right, rtol, atol)
                largest[i % 2] = maximum(magnitude(right), largest[i % 2])
            else:
                close[i] = are_close(left, right, rtol, atol, equal_nan)
        store_truths(y, close)
        a, b, rtols, atols = a + a_step, b + b_step, rtols + rtol_step, atols + atol_step
        y += GROUP
    return lane_bits(equal(maximum(largest[0], largest[1]), splat(INFINITY))) == 0


cdef inline void compare_as(
    const Values* inputs, Format format, bint equal_nan, uint8_t* y, Py_ssize_t groups
) noexcept nogil:
    if not (inputs[2].is_single and inputs[3].is_single):
        compare_groups(inputs, format, GENERAL, equal_nan, y, groups)
        return
    cdef real rtol = (<const real*>inputs[2].data)[0], atol = (<const real*>inputs[3].data)[0]
    if not equal_nan and 0 <= rtol < INFINITY and 0 <= atol:
        if compare_groups(inputs, format, INEQUALITY_ONLY, False, y, groups):
            return
    compare_groups(inputs, format, FIXED_TOLERANCES, equal_nan, y, groups)


cdef inline void compare(
    const Values* inputs, bint equal_nan, uint8_t* y, Py_ssize_t groups
) noexcept nogil:
    out_of_line()
    if sizeof(real) == 4 and inputs[0].format == FLOAT16:
        compare_as(inputs, FLOAT16, equal_nan, y, groups)
    elif sizeof(real) == 4 and inputs[0].format == BFLOAT16:
        compare_as(inputs, BFLOAT16, equal_nan, y, groups)
    else:
        compare_as(inputs, real_format(), equal_nan, y, groups)


cdef inline void repeat(real* group, const char* item, size_t size) noexcept nogil:
    cdef real copy
    cdef int i
    memcpy(&copy, item, size)
    for i in range(GROUP):
        memcpy(<char*>group + i * size, &copy, size)


cdef inline void isclose_tile(
    const Values* given, bint equal_nan, uint8_t* y, Py_ssize_t n
) noexcept nogil:
    cdef Values inputs[CLOSE_INPUTS]
    cdef real staged[CLOSE_INPUTS][GROUP]
    cdef uint8_t last[GROUP]
    cdef Py_ssize_t rest = n % GROUP, whole = n - rest, size
    cdef int k
    for k in range(CLOSE_INPUTS):
        inputs[k] = given[k]
        if given[k].is_single:
            if is_half(given[k].format):
                repeat(staged[k], given[k].data, 2)
            else:
                repeat(staged[k], given[k].data, sizeof(real))
            inputs[k].data = <const char*>staged[k]
    if whole > 0:
        compare(inputs, equal_nan, y, whole // GROUP)
    if rest == 0:
        return

    for k in range(CLOSE_INPUTS):
        if not given[k].is_single:
            size = item_size(given[k].format)
            memset(staged[k], 0, sizeof(staged[k]))
            memcpy(staged[k], given[k].data + whole * size, rest * size)
            inputs[k].data = <const char*>staged[k]
    compare(inputs, equal_nan, last, 1)
    memcpy(y + whole, last, rest)
