# exp(x) for x <= 0, within 1.5 ULP. Softmax needs no more, and this takes half the time of exp.

from libc.math cimport M_LN2, M_LOG2E

from math.arithmetic cimport EXPONENT_BIAS, MANTISSA_BITS, two_to
from math.log cimport LN2_HIGH, LN2_LOW
from simd cimport bits, fma, from_bits, maximum, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: EXP_TERMS
    const real EXP_SERIES[]


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    """2**k exp(r), where x = k log 2 + r. Below 0.71 times the smallest normal number it is 0."""
    # Adding this rounds to an integer, and leaves the exponent field of 2**k in the low bits.
    cdef vec shifter = splat(1.5 * two_to(MANTISSA_BITS) + EXPONENT_BIAS)
    x = maximum(splat(-M_LN2 * EXPONENT_BIAS), x)  # where that field is 0
    cdef vec shifted = fma(x, splat(M_LOG2E), shifter)
    cdef vec k = shifted - shifter
    cdef vec r = fma(k, splat(-LN2_LOW), fma(k, splat(-LN2_HIGH), x))
    cdef vec exp_r = splat(EXP_SERIES[EXP_TERMS - 1])
    cdef int term
    for term in range(EXP_TERMS - 2, -1, -1):
        exp_r = fma(exp_r, r, splat(EXP_SERIES[term]))
    return fma(fma(exp_r, r, splat(1)), r, splat(1)) * from_bits(bits(shifted) << MANTISSA_BITS)
