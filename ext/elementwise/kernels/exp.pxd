# exp(x): see math/exp.pxd.

from elementwise.kernels.blocks cimport map_vectors
from math.exp cimport exponential
from simd cimport real, vec


cdef inline vec exp_vector(vec x) noexcept nogil:
    return exponential(x)


cdef inline void exp_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(exp_vector, x, y, n)
