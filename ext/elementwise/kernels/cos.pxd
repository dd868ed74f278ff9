# cos(x) = sin(|x| + pi / 2): see math/trigonometry.pxd.
#
# Largest float32 error: 0.616 ULP at 4.2869116e07, or 0.630 at 1.2040466e31 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.trigonometry cimport shifted_sine
from simd cimport magnitude, real, vec


cdef inline vec cos_vector(vec x) noexcept nogil:
    return shifted_sine(magnitude(x), 1)


cdef inline void cos_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(cos_vector, x, y, n)
