# With a = |x|, asinh(a) = log U, where U = a + sqrt(a**2 + 1).
#
# The root s and the sum u are rounded, but both errors can be had exactly, and a Newton step
# recovers them: log U = log u + (a + s - u + (a**2 + 1 - s**2) / 2s) / u.
#
# Largest float32 error: 0.642 ULP at 1.0015248, or 0.648 at 0.060733106 without FMA.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport map_vectors
from math.arithmetic cimport Sum, fma_cancelling, ordered_sum, times_sign, two_to
from math.table_log cimport Factored, factor_for_log, table_log
from simd cimport bits, fma, less, magnitude, mask, maximum, minimum, real, splat, sqrt, vec, where

cdef extern from "math/coefficients.h" nogil:
    const real NEARLY_LINEAR


cdef inline vec asinh_vector(vec x) noexcept nogil:
    cdef vec size = magnitude(x), a = minimum(splat(two_to(30)), size)
    cdef vec larger = maximum(splat(1), a), smaller = minimum(splat(1), a)
    cdef vec square = fma(a, a, splat(1)), s = sqrt(square), twice_s = s + s
    cdef vec square_error = fma(smaller, smaller, fma_cancelling(larger, larger, -square))
    cdef Sum u = ordered_sum(s, a)
    cdef vec residual = fma(twice_s, u.low, fma_cancelling(-s, s, square) + square_error)
    # Past the clamp u is 2a, which integers can hold even where floats overflow.
    cdef Factored factored = factor_for_log(bits(u.high) + (bits(size) - bits(a)))
    cdef Sum result = table_log(factored, residual / (twice_s * u.high))
    cdef mask changed = less(splat(NEARLY_LINEAR), size) & less(size, splat(INFINITY))
    return where(changed, times_sign(result.high + result.low, x), x)


cdef inline void asinh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_vectors(asinh_vector, x, y, n)
