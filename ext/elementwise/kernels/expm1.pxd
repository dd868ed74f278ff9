# exp(x) - 1: see math/exp.pxd.

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport MANTISSA_BITS, Sum, clamp, exactly, times_sign
from math.exp cimport EXP_OVERFLOW, scaled_expm1
from simd cimport magnitude, real, scale, vec


cdef inline vec expm1_vector(vec x) noexcept nogil:
    cdef vec a = clamp(x, -MANTISSA_BITS, EXP_OVERFLOW)  # below, the result rounds to -1
    cdef vec power
    cdef Sum m = scaled_expm1(exactly(a), &power)
    return times_sign(magnitude(scale(m.high + m.low, power)), x)  # keeps -0


cdef inline void expm1_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(expm1_vector, x, y, n)
