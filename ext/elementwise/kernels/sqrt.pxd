# The CPU's square root, which is correctly rounded. PyTorch's own is not.

from elementwise.kernels.blocks cimport map_vectors
from simd cimport real, sqrt, vec


cdef inline vec sqrt_vector(vec x) noexcept nogil:
    return sqrt(x)


cdef inline void sqrt_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(sqrt_vector, x, y, n)
