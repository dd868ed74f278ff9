# log(1 + x) = log u + (1 + x - u) / u, where u is 1 + x rounded. Near 0, x itself is the reduced
# argument of the logarithm.
#
# Largest float32 error: 0.626 ULP at 0.062651984, or 0.652 at 0.062586494 without FMA.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, everywhere, times_sign
from math.table_log cimport Factored, factor_for_log, table_log, with_log_limits
from simd cimport bits, less, magnitude, mask, real, splat, vec, where


cdef inline vec log1p_vector(vec x) noexcept nogil:
    cdef vec u = splat(1) + x
    cdef Factored factored = factor_for_log(bits(u))
    cdef mask near_zero = less(magnitude(x), splat(1 / 64.0))
    factored.r = where(near_zero, x, factored.r)
    cdef Sum result = table_log(factored, where(near_zero, splat(0), (x - (u - splat(1))) / u))
    cdef vec y = times_sign(magnitude(result.high + result.low), x)  # keeps -0
    return y if everywhere(less(splat(0), u) & less(u, splat(INFINITY))) else with_log_limits(y, u)


cdef inline void log1p_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(log1p_vector, x, y, n)
