# With a = |x|, ndtr(-a) = 2 exp(-a**2 / 2 + piecewise polynomial(a)), and ndtr(a) = 1 - ndtr(-a).
#
# An absolute error in the exponent is a relative one in the result, and the exponent runs into the
# hundreds. So its two large terms are kept exact until whole multiples of log 2 are taken out.
#
# Largest float32 error: 0.822 ULP at 0.34231615, or 0.832 at 0.3432605 without FMA.

from libc.math cimport M_LOG2E

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport EXPONENT_BIAS, MANTISSA_BITS, Sum, two_to
from math.log cimport LN2_HIGH, LN2_LOW
from math.polynomials cimport piece_centre, piece_start, piece_value, series
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, fma, from_bits, ivec, less, load, magnitude, mask, minimum, real, splat, store,
    vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    enum: EXP_TERMS, NDTR_PIECE_BITS
    const real[EXP_TERMS] EXP_SERIES
    const real NDTR_OFFSET, NDTR_LIMIT
    const real NDTR_PIECES[]


cdef struct Exponent:  # stands for the sum of the three
    vec square  # -a**2 / 2 for a rounded `a`: large, but with few fraction bits
    vec constant  # of the polynomial: below -1, so a multiple of 2**-MANTISSA_BITS
    vec rest  # small


cdef inline vec twice_exp(Exponent e, mask is_zero) noexcept nogil:
    """2 exp(e) = 2**(k + 1) (1 + r + r**2 series(r)), where e = k log 2 + r."""
    # Adding this rounds to an integer, and leaves the exponent of 2**(k + 120) in the low bits.
    # The 120 keeps that normal, so that only the last product can underflow.
    cdef vec shifter = splat(1.5 * two_to(MANTISSA_BITS) + EXPONENT_BIAS + 120)
    cdef vec shifted = fma(e.square + e.constant + e.rest, splat(M_LOG2E), shifter)
    cdef vec k = shifted - shifter
    cdef vec r_high = fma(k, splat(-LN2_HIGH), e.square) + e.constant  # exact, as is 1 + r_high
    cdef vec r_low = fma(k, splat(-LN2_LOW), e.rest)
    cdef vec r = r_high + r_low
    cdef vec exp_r = (splat(1) + r_high) + fma(r * r, series(EXP_SERIES, EXP_TERMS, r), r_low)
    exp_r = where(is_zero, splat(0), exp_r)  # since a product that underflows is slow
    return exp_r * from_bits(bits(shifted) << MANTISSA_BITS) * splat(2 / two_to(60) / two_to(60))


cdef inline void ndtr_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef ivec[BLOCK_VECTORS] starts
    cdef vec[BLOCK_VECTORS] t
    cdef Exponent[BLOCK_VECTORS] exponents
    cdef vec size, a, key, rounded, lower
    cdef Sum polynomial
    cdef Py_ssize_t i
    # Leaves `a` 8 fraction bits in float32 and 18 in float64, so that its square is exact.
    cdef vec rounder = splat(two_to(MANTISSA_BITS - MANTISSA_BITS // 3 - 1))

    for i in range(vectors):
        # Not a minimum of a minimum: clang 14 would merge the two, and let NaN index the table.
        size = magnitude(load(x + i * LANES))
        a = minimum(splat(NDTR_LIMIT), size)  # keeps NaN
        key = minimum(size, splat(NDTR_LIMIT)) + splat(NDTR_OFFSET)  # drops NaN
        starts[i] = piece_start(key, NDTR_OFFSET, NDTR_PIECE_BITS, 0)
        t[i] = a - (piece_centre(key, NDTR_PIECE_BITS) - splat(NDTR_OFFSET))
        rounded = a + rounder - rounder
        exponents[i].square = splat(-0.5) * rounded * rounded
        exponents[i].rest = splat(0.5) * (rounded - a) * (rounded + a)
    for i in range(vectors):
        polynomial = piece_value(NDTR_PIECES, &starts[i], t[i])
        exponents[i].constant = polynomial.high
        exponents[i].rest = exponents[i].rest + polynomial.low
    for i in range(vectors):
        lower = twice_exp(exponents[i], less(splat(NDTR_LIMIT), magnitude(load(x + i * LANES))))
        store(y + i * LANES, where(less(load(x + i * LANES), splat(0)), lower, splat(1) - lower))


cdef inline void ndtr_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(ndtr_block, x, y, n)
