# The exponential, by Tang's method (1989). With k the multiple of 1/8 nearest to x / log 2:
#
#     exp(x) = 2**floor(k) * 2**(k - floor(k)) * exp(r), where r = x - k log 2
#
# The middle factor is one of eight, each known to twice the precision, and r is so small that
# nothing but the last rounding matters. `exponential` is the plain function; the rest leave their
# result unrounded and unscaled, for functions that go on from it.

from libc.math cimport M_LOG2E

from math.arithmetic cimport MANTISSA_BITS, Sum, clamp, exactly, fma_cancelling, two_to
from math.polynomials cimport horner
from simd cimport bits, fma, ivec, less, look_up_eight, mask, real, scale, splat, vec, where

cdef extern from "math/coefficients.h" nogil:
    enum: SHORT_EXP_TERMS
    const real SHORT_EXP_SERIES[]
    const real POWERS[]
    const real POWER_ERRORS[]  # relative
    const real LN2_SHORT, LN2_REST  # any k times LN2_SHORT is exact
    const real EXP_UNDERFLOW, EXP_OVERFLOW  # exp rounds to 0 and to infinity there


cdef struct Scaled:  # stands for 2**floor(power) * high * (1 + growth)
    vec power
    vec high
    vec growth  # small


cdef inline vec rounded(Scaled a) noexcept nogil:
    return scale(fma(a.high, a.growth, a.high), a.power)


cdef inline vec rounded_or_zero(Scaled a, mask zero) noexcept nogil:
    """A product that underflows takes twenty times as long on Intel's cores, even to reach 0."""
    return scale(where(zero, splat(0), fma(a.high, a.growth, a.high)), a.power)


cdef inline vec inverse_power(vec power) noexcept nogil:
    """One whose floor is -floor(power)."""
    return splat(0.875) - power


cdef inline vec nearest_eighths(vec x, ivec* eighths) noexcept nogil:
    """k, with 8 k in the low bits of `eighths`."""
    cdef vec shifter = splat(1.5 * two_to(MANTISSA_BITS - 3))
    cdef vec shifted = fma(x, splat(M_LOG2E), shifter)
    eighths[0] = bits(shifted)
    return shifted - shifter


cdef inline Scaled nearest_power(vec x) noexcept nogil:
    """2**k, whose `power` is k."""
    cdef ivec eighths
    cdef vec k = nearest_eighths(x, &eighths)
    return Scaled(k, look_up_eight(POWERS, eighths), look_up_eight(POWER_ERRORS, eighths))


cdef inline Scaled times_exp(Scaled a, vec r) noexcept nogil:
    """a * exp(r), for |r| up to log(2) / 16."""
    cdef vec slope = fma(r, horner(SHORT_EXP_SERIES, SHORT_EXP_TERMS, r), splat(1))
    return Scaled(a.power, a.high, fma(r, slope, a.growth))


cdef inline Scaled scaled_exp(Sum x) noexcept nogil:
    cdef Scaled near = nearest_power(x.high)
    cdef vec r_high = fma(near.power, splat(-LN2_SHORT), x.high)  # exact
    return times_exp(near, fma(near.power, splat(-LN2_REST), r_high + x.low))


cdef inline vec exponential(vec x) noexcept nogil:
    """exp(x) for any x, within 1 ULP. exp(0) is 1 and exp(-inf) is 0."""
    cdef Scaled e = scaled_exp(exactly(clamp(x, EXP_UNDERFLOW, EXP_OVERFLOW)))
    return rounded_or_zero(e, less(x, splat(EXP_UNDERFLOW)))


cdef inline Scaled scaled_gaussian(vec a, vec b, Sum g) noexcept nogil:
    """exp(g - a b), where g.high has no bits below those of LN2_SHORT.

    An absolute error in the exponent is a relative one in the result, and a b runs into the
    hundreds. So it is not rounded until k log 2 has been taken out.
    """
    cdef Scaled near = nearest_power(fma(-a, b, g.high) + g.low)
    cdef vec r_high = fma_cancelling(-a, b, fma(near.power, splat(-LN2_SHORT), g.high))
    return times_exp(near, r_high + fma(near.power, splat(-LN2_REST), g.low))
