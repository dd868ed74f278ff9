# exp(x) - 1, with k as in exp.pxd. With T near 2**(k - floor(k)), and x = log(2**floor(k) T) + r:
#
#     exp(x) - 1 = 2**floor(k) (T - 2**-floor(k) + T r + T r**2 series(r))
#
# The first two terms may cancel down to the size of the third, so all three are added exactly.

from math.arithmetic cimport EXPONENT_BIAS, Sum, exact_sum, fma_cancelling
from math.exp cimport LN2_REST, LN2_SHORT, inverse_power, nearest_eighths
from math.polynomials cimport horner
from simd cimport fma, ivec, look_up_eight, minimum, real, scale, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: EXPM1_TERMS
    const real EXPM1_SERIES[]
    const real SHORT_POWERS[]  # T, with few bits
    const real SHORT_POWER_ERRORS[]  # (k - floor(k)) log 2 - log T
    const real EXPM1_MODERATE  # for |x| below this, the first two terms' sum is exact


cdef inline Sum scaled_expm1(Sum x, bint moderate, vec* k) noexcept nogil:
    """(exp(x) - 1) / 2**floor(k). `moderate` saves time where it holds, and changes no bit."""
    cdef ivec eighths
    k[0] = nearest_eighths(x.high, &eighths)
    cdef vec r_high = fma(k[0], splat(-LN2_SHORT), x.high)  # exact
    cdef vec r_low = fma(k[0], splat(-LN2_REST), look_up_eight(SHORT_POWER_ERRORS, eighths)) + x.low
    cdef vec r = r_high + r_low, t = look_up_eight(SHORT_POWERS, eighths)
    # Any negligible 2**-k gives the same bits, and a subnormal one would be slow.
    cdef vec power = k[0] if moderate else minimum(splat(EXPONENT_BIAS - 7), k[0])
    cdef Sum constant = exact_sum(t, scale(splat(-1), inverse_power(power)))
    cdef vec high = fma(t, r_high, constant.high)
    cdef vec lost = fma_cancelling(t, r_high, constant.high - high)
    cdef vec curve = fma(r * r, horner(EXPM1_SERIES, EXPM1_TERMS, r), r_low)
    return Sum(high, fma(t, curve, lost if moderate else lost + constant.low))
