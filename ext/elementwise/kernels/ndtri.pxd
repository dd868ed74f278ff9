# ndtri(p) is a factor times a piecewise polynomial. With q = min(p, 1 - p), which is exact:
#
#     q >= NDTRI_TAIL    (p - 1/2) * polynomial(q)
#     q <  NDTRI_TAIL    (-1 or 1) * polynomial(-log q)
#
# Both parts are kept as a high and a low term, so only the last rounding matters.
#
# Largest float32 error: 0.635 ULP at 0.00020349486, or 0.641 at 0.00020355106 without FMA.

from libc.math cimport INFINITY, NAN

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport Sum, fma_correcting, two_to
from math.log cimport Reduced, logarithm, reduce_for_log
from math.polynomials cimport piece_centre, piece_start, piece_value
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, fma, from_bits, ivec, lane_bits, less, less_equal, load, mask, minimum,
    real, splat, store, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    enum: NDTRI_PIECE_BITS, NDTRI_TAIL_ROW
    const real NDTRI_TAIL, NDTRI_TAIL_START
    const real NDTRI_PIECES[]


cdef struct Quantile:  # stands for factor * (the polynomial whose row is at `start`)(t)
    ivec start
    vec t
    Sum factor


cdef inline void restate_tails(Quantile* quantile, vec p, vec q, mask body) noexcept nogil:
    """Replace the lanes outside `body`: the tails, 0, 1, and whatever is not a probability."""
    cdef Reduced reduced = reduce_for_log(bits(q * splat(two_to(60))), 60)  # q may be subnormal
    cdef Sum log_q = logarithm(reduced, splat(0))
    cdef mask inside = less(splat(0), q)
    cdef vec key = where(inside, -(log_q.high + log_q.low), splat(NDTRI_TAIL_START))
    cdef ivec start = piece_start(key, NDTRI_TAIL_START, NDTRI_PIECE_BITS, NDTRI_TAIL_ROW)
    cdef vec t = -(log_q.high + piece_centre(key, NDTRI_PIECE_BITS) + log_q.low)
    cdef vec sign = where(less(p, splat(0.5)), splat(-1), splat(1))
    # The low term carries these through: it is only multiplied by a positive number and added.
    cdef vec special = where(equal(q, splat(0)), sign * splat(INFINITY), splat(NAN))

    quantile.start = bits(where(body, from_bits(quantile.start), from_bits(start)))
    quantile.t = where(body, quantile.t, t)
    quantile.factor.high = where(body, quantile.factor.high, sign)
    quantile.factor.low = where(body, quantile.factor.low, where(inside, splat(0), special))


cdef inline void ndtri_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Quantile[BLOCK_VECTORS] quantiles
    cdef vec p, q, centred, small
    cdef Sum factor, polynomial
    cdef mask body
    cdef Py_ssize_t i

    for i in range(vectors):
        p = load(x + i * LANES)
        q = minimum(p, splat(1) - p)
        centred = p - splat(0.5)
        quantiles[i].start = piece_start(q, NDTRI_TAIL, NDTRI_PIECE_BITS, 0)
        quantiles[i].t = q - piece_centre(q, NDTRI_PIECE_BITS)
        quantiles[i].factor = Sum(centred, p - (centred + splat(0.5)))
        body = less_equal(splat(NDTRI_TAIL), q)
        if lane_bits(body) != (1u << LANES) - 1:
            restate_tails(&quantiles[i], p, q, body)
    for i in range(vectors):
        factor = quantiles[i].factor
        polynomial = piece_value(NDTRI_PIECES, &quantiles[i].start, quantiles[i].t)
        small = fma(factor.high, polynomial.low, factor.low * polynomial.high)
        store(y + i * LANES, fma_correcting(factor.high, polynomial.high, small))


cdef inline void ndtri_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(ndtri_block, x, y, n)
