# sin(x): see math/trigonometry.pxd.
#
# Largest float32 error: 0.622 ULP at 3.2564583e31, or 0.628 at 1.2511623e35 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport times_sign
from math.trigonometry cimport shifted_sine
from simd cimport magnitude, real, vec


cdef inline vec sin_vector(vec x) noexcept nogil:
    return times_sign(shifted_sine(magnitude(x), 0), x)


cdef inline void sin_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(sin_vector, x, y, n)
