# ndtri(exp(x)) = sqrt(2) erfinv(e), with e = 2 exp(x) - 1 and q = 1 - |e|: see
# math/inverse_erf.pxd. Neither may lose digits, so:
#
#     near x = 0    q = -2 expm1(x)
#     elsewhere     e = expm1(x + log 2), and in the lower tail -log q = -(x + log 2)
#
# Largest float32 error: 0.881 ULP at -1032.012, or 0.881 at -1032.012 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport (
    MANTISSA_BITS, Sum, clamp, everywhere, exact_product, exact_sum, exactly, ordered_sum,
    rounded_product, times_sign, where_sum,
)
from math.expm1 cimport scaled_expm1
from math.inverse_erf cimport ERFINV_BODY, ERFINV_TAIL, ERFINV_TAIL_START, minus_log, within_domain
from math.normal_tails cimport far_tail_excess
from math.small_tables cimport head_and_polynomial
from simd cimport (
    fma, lane_bits, less, less_equal, mask, maximum, minimum, real, scale, splat, sqrt, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    const real LN2_NEAREST, LN2_ERROR, SQRT2_NEAREST, SQRT2_ERROR


cdef inline Sum times_root_two(Sum a) noexcept nogil:
    cdef Sum product = exact_product(a.high, splat(SQRT2_NEAREST))
    cdef vec low = fma(a.high, splat(SQRT2_ERROR), product.low)
    return Sum(product.high, fma(a.low, splat(SQRT2_NEAREST), low))


cdef inline vec far_tail(vec x) noexcept nogil:
    """Solves s + far_tail_excess(s) = -x for s = result**2 / 2, by Newton's method."""
    cdef vec excess = splat(0), inverse, guess
    cdef int _
    for _ in range(MANTISSA_BITS // 23):
        inverse = splat(1) / (-x - excess)
        guess = far_tail_excess(-x - excess)
        excess = fma(guess - excess, inverse * fma(splat(0.75), inverse, splat(-0.5)), guess)
    return splat(-2) * sqrt(splat(0.5) * (-x - excess))


cdef inline vec ndtri_exp_vector(vec x) noexcept nogil:
    cdef mask near_zero = less(splat(-0.25), x)
    cdef Sum shifted = exact_sum(clamp(x, -ERFINV_TAIL.limit, 1), splat(LN2_NEAREST))
    shifted.low = shifted.low + splat(LN2_ERROR)
    cdef Sum argument = Sum(maximum(splat(-MANTISSA_BITS), shifted.high), shifted.low)
    argument = where_sum(near_zero, exactly(minimum(splat(1), x)), argument)
    cdef vec power
    cdef Sum m = scaled_expm1(argument, False, &power)
    cdef vec unit = scale(where(near_zero, splat(-2), splat(1)), power)
    cdef Sum known = ordered_sum(m.high * unit, m.low * unit)  # q near 0, and e elsewhere
    cdef vec side = where(near_zero, splat(1), known.high)
    cdef Sum other = ordered_sum(splat(1), -times_sign(known.high, side))
    other.low = other.low - times_sign(known.low, side)
    cdef Sum e = where_sum(near_zero, other, known), q = where_sum(near_zero, known, other)

    cdef vec result = rounded_product(times_root_two(e), head_and_polynomial(ERFINV_BODY, q))
    cdef mask body = less_equal(splat(ERFINV_TAIL_START), q.high)
    if everywhere(body):
        return result
    cdef Sum w = minus_log(q.high, q.low / q.high)
    w = where_sum(near_zero, w, Sum(-shifted.high, -shifted.low))
    cdef Sum tail = times_root_two(head_and_polynomial(ERFINV_TAIL, w))
    cdef vec size = tail.high + tail.low
    result = where(body, result, where(near_zero, within_domain(size, q.high), -size))
    cdef mask far = less(x, splat(-ERFINV_TAIL.limit))
    return where(far, far_tail(x), result) if lane_bits(far) else result


cdef inline void ndtri_exp_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(ndtri_exp_vector, x, y, n)
