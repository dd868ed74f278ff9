# With a = |x|, atanh(a) = log(V - 1) / 2, where V = 2 / (1 - a).
#
# For a rounded v, a Newton step gives log(V - 1) = log(v - 1) + (2 - v (1 - a)) / (1 + a). One
# division serves for both quotients.
#
# Largest float32 error: 0.629 ULP at 0.030532086, or 0.646 at 0.03041985 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport Sum, everywhere, fma_cancelling, ordered_sum, times_sign
from math.inverse_erf cimport within_domain
from math.table_log cimport factor_for_log, table_log
from runtime.inlining cimport out_of_line
from simd cimport LANES, bits, fma, less, load, magnitude, real, splat, store, vec, where

cdef extern from "math/coefficients.h" nogil:
    const real NEARLY_LINEAR


cdef inline void atanh_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] values, v, correction
    cdef vec a, inverse, residual, size
    cdef Sum below, result
    cdef Py_ssize_t i
    for i in range(vectors):
        values[i] = load(x + i * LANES)
        a = magnitude(values[i])
        below = ordered_sum(splat(1), -a)
        inverse = splat(1) / fma(a, below.high, below.high)
        v[i] = fma(a, splat(2), splat(2)) * inverse
        residual = fma(-v[i], below.low, fma_cancelling(-v[i], below.high, splat(2)))
        correction[i] = residual * (below.high * inverse)
    for i in range(vectors):
        a = magnitude(values[i])
        result = table_log(factor_for_log(bits(v[i] - splat(1))), correction[i])
        size = splat(0.5) * (result.high + result.low)
        if not everywhere(less(a, splat(1))):
            size = within_domain(size, splat(1) - a)
        store(y + i * LANES, times_sign(where(less(a, splat(NEARLY_LINEAR)), a, size), values[i]))


cdef inline void atanh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(atanh_block, x, y, n)
