# The exponential of an argument that is known to more than a real's precision.

from libc.math cimport M_LOG2E

from math.arithmetic cimport EXPONENT_BIAS, MANTISSA_BITS, two_to
from math.log cimport LN2_HIGH, LN2_LOW
from math.polynomials cimport series
from simd cimport bits, fma, from_bits, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: EXP_TERMS
    const real[EXP_TERMS] EXP_SERIES


cdef struct Exponent:  # stands for the sum of the three
    vec square  # -a**2 / 2 for a rounded `a`: large, but with few fraction bits
    vec constant  # of the polynomial: below -1, so a multiple of 2**-MANTISSA_BITS
    vec rest  # small


cdef inline vec twice_exp(Exponent e) noexcept nogil:
    """2 exp(e) = 2**(k + 1) (1 + r + r**2 series(r)), where e = k log 2 + r."""
    # Adding this rounds to an integer, and leaves the exponent of 2**(k + 120) in the low bits.
    # The 120 keeps that normal, so that only the last product can underflow.
    cdef vec shifter = splat(1.5 * two_to(MANTISSA_BITS) + EXPONENT_BIAS + 120)
    cdef vec shifted = fma(e.square + e.constant + e.rest, splat(M_LOG2E), shifter)
    cdef vec k = shifted - shifter
    cdef vec r_high = fma(k, splat(-LN2_HIGH), e.square) + e.constant  # exact, as is 1 + r_high
    cdef vec r_low = fma(k, splat(-LN2_LOW), e.rest)
    cdef vec r = r_high + r_low
    cdef vec exp_r = (splat(1) + r_high) + fma(r * r, series(EXP_SERIES, EXP_TERMS, r), r_low)
    return exp_r * from_bits(bits(shifted) << MANTISSA_BITS) * splat(2 / two_to(60) / two_to(60))
