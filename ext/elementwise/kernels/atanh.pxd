# With a = |x|, atanh(a) = log(V - 1) / 2, where V = 2 / (1 - a).
#
# For a rounded v, a Newton step gives log(V - 1) = log(v - 1) + (2 - v (1 - a)) / (1 + a). One
# division serves for both quotients.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport Sum, fma_cancelling, ordered_sum, times_sign
from math.inverse_erf cimport within_domain
from math.table_log cimport factor_for_log, table_log
from runtime.inlining cimport out_of_line
from simd cimport LANES, bits, fma, less, load, magnitude, real, splat, store, vec, where

cdef extern from "math/coefficients.h" nogil:
    const real NEARLY_LINEAR


cdef inline void atanh_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] v, correction
    cdef vec value, a, above, inverse, residual, size
    cdef Sum below, result
    cdef Py_ssize_t i
    for i in range(vectors):
        a = magnitude(load(x + i * LANES))
        above, below = splat(1) + a, ordered_sum(splat(1), -a)
        inverse = splat(1) / (above * below.high)
        v[i] = (above + above) * inverse
        residual = fma(-v[i], below.low, fma_cancelling(-v[i], below.high, splat(2)))
        correction[i] = residual * (below.high * inverse)
    for i in range(vectors):
        value = load(x + i * LANES)
        a = magnitude(value)
        result = table_log(factor_for_log(bits(v[i] - splat(1)), 0), correction[i])
        size = within_domain(splat(0.5) * (result.high + result.low), splat(1) - a)
        store(y + i * LANES, where(less(a, splat(NEARLY_LINEAR)), value, times_sign(size, value)))


cdef inline void atanh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(atanh_block, x, y, n)
