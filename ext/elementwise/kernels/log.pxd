# log(x): see math/table_log.pxd. Anything but positive normal numbers takes a longer way.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, everywhere, two_to
from math.table_log cimport Factored, factor_for_log, table_log, with_log_limits
from simd cimport bits, less, less_equal, mask, real, splat, vec, where

cdef extern from "math/coefficients.h" nogil:
    const real SMALLEST_NORMAL


cdef inline vec log_vector(vec x) noexcept nogil:
    cdef Sum result
    if everywhere(less_equal(splat(SMALLEST_NORMAL), x) & less(x, splat(INFINITY))):
        result = table_log(factor_for_log(bits(x), 0), splat(-0.0))
        return result.high + result.low
    cdef mask small = less(x, splat(SMALLEST_NORMAL))
    cdef Factored factored = factor_for_log(bits(x * where(small, splat(two_to(60)), splat(1))), 0)
    factored.k = where(small, factored.k - splat(60), factored.k)
    result = table_log(factored, splat(-0.0))
    return with_log_limits(result.high + result.low, x)


cdef inline void log_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(log_vector, x, y, n)
