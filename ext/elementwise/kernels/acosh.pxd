# acosh(x) = log U, where U = x + sqrt(x**2 - 1) is the larger root of U (U - 2x) + 1.
#
# Rounding U to u would cost thousands of ULP near x = 1. But u - 2x is exact, so one Newton step
# recovers the loss: log U = log u + (u (u - 2x) + 1) / (1 - u**2).
#
# Largest float32 error: 0.734 ULP at 1.0597751, or 0.830 at 1.0586497 without FMA.

from libc.math cimport INFINITY

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport MANTISSA_BITS, Sum, fma_cancelling, two_to
from math.log cimport Reduced, logarithm, reduce_for_log
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, fma, ivec, load, magnitude, minimum, real, splat, sqrt, store, vec, where,
)


cdef inline void acosh_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] u, residual, correction
    cdef ivec[BLOCK_VECTORS] unclamped_u
    cdef Reduced[BLOCK_VECTORS] reduced
    cdef vec value, clamped
    cdef Sum result
    cdef Py_ssize_t i
    cdef vec almost_one = splat(1 - 0.5 / two_to(MANTISSA_BITS))  # 1 would give 0 / 0 at x = 1

    for i in range(vectors):
        value = load(x + i * LANES)
        clamped = minimum(splat(two_to(30)), value)
        # The magnitude makes the root NaN for x <= -1 too.
        u[i] = clamped + sqrt(fma_cancelling(clamped, magnitude(clamped), splat(-1)))
        residual[i] = where(
            equal(value, splat(INFINITY)),
            splat(-INFINITY),  # makes the correction, and so the result, +inf
            fma_cancelling(u[i], fma(splat(-2), clamped, u[i]), splat(1)),
        )
        # Past the clamp u is 2x, which integers can hold even where floats overflow.
        unclamped_u[i] = bits(u[i]) + (bits(value) - bits(clamped))
    for i in range(vectors):
        correction[i] = residual[i] / fma(-u[i], u[i], almost_one)
        reduced[i] = reduce_for_log(unclamped_u[i], 0)
    for i in range(vectors):
        result = logarithm(reduced[i], correction[i])
        store(y + i * LANES, result.high + result.low)


cdef inline void acosh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(acosh_block, x, y, n)
