# tanh(x) is a piecewise polynomial of |x|.
#
# Largest float32 error: 0.624 ULP at 2.1281037, or 0.727 at 2.1256864 without FMA.

from elementwise.kernels.blocks cimport map_vectors
from math.small_tables cimport SmallTable, odd_function
from simd cimport real, vec

cdef extern from "math/coefficients.h" nogil:
    const SmallTable TANH


cdef inline vec tanh_vector(vec x) noexcept nogil:
    return odd_function(TANH, x)


cdef inline void tanh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(tanh_vector, x, y, n)
