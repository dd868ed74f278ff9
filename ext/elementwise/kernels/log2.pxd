# log2(x) = log(x) / log 2, from a logarithm that is not yet rounded. Powers of two come out exact.
#
# Largest float32 error: 0.587 ULP at 1.066509, or 0.585 at 1.0678647 without FMA.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, everywhere, rounded_product
from math.table_log cimport (
    LOG_LEAST, Factored, factor_for_log, factor_small_for_log, table_log, with_log_limits,
)
from simd cimport bits, less, less_equal, real, splat, vec

cdef extern from "math/power_coefficients.h" nogil:
    const real LOG2E_HIGH, LOG2E_LOW


cdef inline vec in_base_two(Factored x) noexcept nogil:
    return rounded_product(table_log(x, splat(-0.0)), Sum(splat(LOG2E_HIGH), splat(LOG2E_LOW)))


cdef inline vec log2_vector(vec x) noexcept nogil:
    if everywhere(less_equal(splat(LOG_LEAST), x) & less(x, splat(INFINITY))):
        return in_base_two(factor_for_log(bits(x)))
    return with_log_limits(in_base_two(factor_small_for_log(x, less(x, splat(LOG_LEAST)))), x)


cdef inline void log2_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(log2_vector, x, y, n)
