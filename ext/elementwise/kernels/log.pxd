# log(x): see math/table_log.pxd. Anything tiny or out of range takes a longer way.
#
# Largest float32 error: 0.613 ULP at 1.0631742, or 0.593 at 1.0628285 without FMA.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, everywhere
from math.table_log cimport (
    LOG_LEAST, factor_for_log, factor_small_for_log, table_log, with_log_limits,
)
from simd cimport bits, less, less_equal, real, splat, vec


cdef inline vec log_vector(vec x) noexcept nogil:
    cdef Sum result
    if everywhere(less_equal(splat(LOG_LEAST), x) & less(x, splat(INFINITY))):
        result = table_log(factor_for_log(bits(x)), splat(-0.0))
        return result.high + result.low
    result = table_log(factor_small_for_log(x, less(x, splat(LOG_LEAST))), splat(-0.0))
    return with_log_limits(result.high + result.low, x)


cdef inline void log_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(log_vector, x, y, n)
