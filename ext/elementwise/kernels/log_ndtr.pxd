# With a = |x|, and a table for each piecewise polynomial:
#
#     log ndtr(a)  = -exp(-a**2 / 2 + polynomial(a))
#     log ndtr(-a) = -a**2 / 2 + polynomial(a) - log 2, or an asymptotic series past the table
#
# Largest float32 error: 0.781 ULP at 12.960149, or 0.781 at 12.979187 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, exact_product, exact_sum, exactly, is_short, two_to
from math.exp cimport LN2_REST, LN2_SHORT, Scaled, rounded_or_zero, scaled_gaussian
from math.normal_tails cimport far_tail_excess
from math.small_tables cimport SmallTable, head_and_polynomial
from simd cimport lane_bits, less, magnitude, mask, maximum, minimum, real, splat, vec, where

cdef extern from "math/coefficients.h" nogil:
    const SmallTable NORMAL_EXPONENT, LOG_NDTR_EXPONENT


cdef inline vec far_tail(vec a) noexcept nogil:
    cdef Sum s = exact_product(splat(0.5) * a, a)
    cdef vec rest = far_tail_excess(s.high) + where(less(a, splat(two_to(62))), s.low, splat(0))
    # For a huge bfloat16, s can be a tie. The exact result lies beyond it, so float64's must too.
    if sizeof(real) == 8:
        rest = where(is_short(s.high), maximum(s.high / splat(two_to(53)), rest), rest)
    return -(s.high + rest)


cdef inline vec log_ndtr_vector(vec x) noexcept nogil:
    cdef vec size = magnitude(x), limit = splat(NORMAL_EXPONENT.limit), a = minimum(limit, size)
    cdef vec half = splat(0.5) * a
    cdef Sum polynomial = head_and_polynomial(LOG_NDTR_EXPONENT, exactly(a))
    cdef mask negative = less(x, splat(0))
    cdef Scaled minus_upper = scaled_gaussian(half, a, polynomial)
    cdef vec upper = -rounded_or_zero(minus_upper, negative | less(limit, x))

    polynomial = head_and_polynomial(NORMAL_EXPONENT, exactly(a))
    cdef Sum square = exact_product(half, a)
    cdef Sum large = exact_sum(polynomial.high - splat(LN2_SHORT), -square.high)
    cdef vec lower = large.high + (large.low - square.low - splat(LN2_REST) + polynomial.low)

    cdef mask far = less(x, -limit)
    if lane_bits(far):
        lower = where(far, far_tail(size), lower)
    return where(negative, lower, upper)


cdef inline void log_ndtr_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(log_ndtr_vector, x, y, n)
