# The logarithm without a division, by Tang's method (1990). With u = 2**k 4 m, and c one of eight
# short numbers near 1 / m, r = c m - 1 is small and exact, and
#
#     log u = k log 2 + log(4 / c) + r + r**2 series(r)

from libc.math cimport INFINITY, NAN

from math.arithmetic cimport MANTISSA_BITS, Sum, bits_of, fma_cancelling, ordered_sum, two_to
from math.log cimport LN2_HIGH, LN2_LOW
from math.polynomials cimport series
from simd cimport (
    bits, equal, exponent, fma, from_bits, ireal, isplat, ivec, less, look_up_eight, mask, real,
    splat, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    enum: LOG1P_TERMS
    const real LOG1P_SERIES[]
    const real LOG_INVERSES[]
    const real LOGS_HIGH[]  # log(4 / c), short enough to add to k LN2_HIGH exactly
    const real LOGS_LOW[]
    const real LOG_START  # the least m
    const real LOG_LEAST


cdef struct Factored:  # stands for 2**(k + 2) (1 + r) / LOG_INVERSES[place % 8]
    vec k
    ivec place
    vec r


cdef inline Factored factor_for_log(ivec u) noexcept nogil:
    """The number whose bits are u: at least LOG_LEAST, and up to twice the largest float."""
    cdef ivec shifted = u + (bits_of(0.25) - bits_of(LOG_START))  # a quarter cannot overflow
    cdef vec m = from_bits((shifted & isplat((<ireal>1 << MANTISSA_BITS) - 1)) + bits_of(LOG_START))
    cdef Factored factored
    factored.k = exponent(from_bits(shifted))
    factored.place = shifted >> (MANTISSA_BITS - 3)
    factored.r = fma_cancelling(look_up_eight(LOG_INVERSES, factored.place), m, splat(-1))
    return factored


cdef inline Factored factor_small_for_log(vec u, mask small) noexcept nogil:
    """In the `small` lanes, u may be subnormal."""
    cdef Factored factored = factor_for_log(bits(where(small, u * splat(two_to(60)), u)))
    factored.k = where(small, factored.k - splat(60), factored.k)
    return factored


cdef inline Sum table_log(Factored u, vec correction) noexcept nogil:
    """log(u) + correction, where the correction is about the size of a rounding error."""
    cdef Sum large = ordered_sum(fma(u.k, splat(LN2_HIGH), look_up_eight(LOGS_HIGH, u.place)), u.r)
    cdef vec small = fma(u.k, splat(LN2_LOW), look_up_eight(LOGS_LOW, u.place)) + correction
    cdef vec curve = series(LOG1P_SERIES, LOG1P_TERMS, u.r)
    return Sum(large.high, fma(u.r * u.r, curve, small) + large.low)


cdef inline vec with_log_limits(vec result, vec u) noexcept nogil:
    """`result` where u is positive and finite, and log(u) elsewhere."""
    cdef vec otherwise = where(equal(u, splat(0)), splat(-INFINITY), splat(NAN))
    return where(less(splat(0), u), where(less(u, splat(INFINITY)), result, u), otherwise)
