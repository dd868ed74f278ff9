# exp(x) - 1: see math/expm1.pxd.
#
# Largest float32 error: 0.563 ULP at 0.04363017, or 0.584 at 0.044360444 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport MANTISSA_BITS, Sum, clamp, everywhere, exactly, times_sign
from math.exp cimport EXP_OVERFLOW
from math.expm1 cimport EXPM1_MODERATE, scaled_expm1
from simd cimport less, magnitude, real, scale, splat, vec


cdef inline vec expm1_within(vec x, bint moderate) noexcept nogil:
    cdef vec k
    cdef Sum m = scaled_expm1(exactly(x), moderate, &k)
    return times_sign(magnitude(scale(m.high + m.low, k)), x)  # keeps -0


cdef inline vec expm1_vector(vec x) noexcept nogil:
    if everywhere(less(magnitude(x), splat(EXPM1_MODERATE))):
        return expm1_within(x, True)
    return expm1_within(clamp(x, -MANTISSA_BITS, EXP_OVERFLOW), False)  # below, it rounds to -1


cdef inline void expm1_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(expm1_vector, x, y, n)
