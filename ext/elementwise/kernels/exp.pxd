# exp(x): see math/exp.pxd.
#
# Largest float32 error: 0.785 ULP at -87.38711, or 0.767 at -87.562164 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.exp cimport exponential
from simd cimport real, vec


cdef inline vec exp_vector(vec x) noexcept nogil:
    return exponential(x)


cdef inline void exp_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(exp_vector, x, y, n)
