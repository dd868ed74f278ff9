# The logarithm, in two steps that can be two passes. With s = f / (2 + f), as in fdlibm:
#
#     log(2**k (1 + f)) = k log 2 + f - f**2 / 2 + s (f**2 / 2 + s**2 series(s**2))

from libc.math cimport M_SQRT1_2

from math.arithmetic cimport EXPONENT_BIAS, MANTISSA_BITS, Sum, bits_of, two_to
from math.polynomials cimport series
from simd cimport fma, from_bits, ivec, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: LOG_TERMS
    const real[LOG_TERMS] LOG_SERIES
    const real LN2_HIGH, LN2_LOW


cdef struct Reduced:  # stands for 2**k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)
    vec k
    vec f


cdef inline Reduced reduce_for_log(ivec u, int scale) noexcept nogil:
    """The normal number whose bits are u, over 2**scale. Its exponent field may have overflowed."""
    cdef ivec exponent = (u + (bits_of(1) - bits_of(M_SQRT1_2))) >> MANTISSA_BITS
    cdef vec mantissa = from_bits(u + bits_of(1) - (exponent << MANTISSA_BITS))
    # An integer laid in the mantissa of 2**MANTISSA_BITS is converted by a subtraction.
    cdef real unit = two_to(MANTISSA_BITS)
    cdef vec k = from_bits(exponent | bits_of(unit)) - splat(unit + EXPONENT_BIAS + scale)
    return Reduced(k, mantissa - splat(1))


cdef inline Sum logarithm(Reduced u, vec correction) noexcept nogil:
    """log(u) + correction, where the correction is about the size of a rounding error."""
    cdef vec whole = u.k * splat(LN2_HIGH)  # exact
    cdef vec high = whole + u.f
    cdef vec low = (whole - high + u.f) + fma(u.k, splat(LN2_LOW), correction)
    cdef vec s = u.f / (u.f + splat(2)), square = s * s, half_f = splat(0.5) * u.f
    low = fma(s, fma(square, series(LOG_SERIES, LOG_TERMS, square), half_f * u.f), low)
    return Sum(high, fma(-half_f, u.f, low))
