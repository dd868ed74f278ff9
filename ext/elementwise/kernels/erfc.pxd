# With a = |x|, erfc(a) = exp(-a**2 + piecewise polynomial(a)), and erfc(-a) = 2 - erfc(a).
# In float64 a step from an anchor is quicker, as far as the anchors go.
#
# Largest float32 error: 0.843 ULP at -0.03986559, or 0.841 at -0.03862889 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.anchors cimport ERF_ANCHOR_LIMIT, AnchorTable, Place, place_evenly, value_at
from math.arithmetic cimport Sum, clamp, exactly
from math.exp cimport rounded_or_zero, scaled_gaussian
from math.small_tables cimport SmallTable, head_and_polynomial
from runtime.inlining cimport out_of_line
from simd cimport LANES, lane_bits, less, load, magnitude, mask, real, splat, store, vec, where

cdef extern from "math/coefficients.h" nogil:
    const SmallTable ERFC_EXPONENT
    const AnchorTable ERFC_ANCHORS


cdef inline vec upper_tail(vec x, vec a, Sum polynomial) noexcept nogil:
    return rounded_or_zero(scaled_gaussian(a, a, polynomial), less(splat(ERFC_EXPONENT.limit), x))


cdef inline vec reflected(vec upper, vec x) noexcept nogil:
    return where(less(x, splat(0)), splat(2) - upper, upper)


cdef inline void erfc_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] a
    cdef Sum[BLOCK_VECTORS] exponents
    cdef vec value
    cdef Py_ssize_t i
    for i in range(vectors):
        a[i] = magnitude(clamp(load(x + i * LANES), -ERF_ANCHOR_LIMIT, ERFC_EXPONENT.limit))
        exponents[i] = head_and_polynomial(ERFC_EXPONENT, exactly(a[i]))
    for i in range(vectors):
        value = load(x + i * LANES)
        store(y + i * LANES, reflected(upper_tail(value, a[i], exponents[i]), value))


cdef inline void erfc_anchored_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Place[BLOCK_VECTORS] places
    cdef vec value, result, a
    cdef mask far
    cdef Py_ssize_t i
    for i in range(vectors):
        place_evenly(&places[i], load(x + i * LANES))
    for i in range(vectors):
        value = load(x + i * LANES)
        result = reflected(value_at(ERFC_ANCHORS, &places[i]), value)
        far = less(splat(ERF_ANCHOR_LIMIT), value)
        if lane_bits(far):
            a = clamp(value, ERF_ANCHOR_LIMIT, ERFC_EXPONENT.limit)
            a = upper_tail(value, a, head_and_polynomial(ERFC_EXPONENT, exactly(a)))
            result = where(far, a, result)
        store(y + i * LANES, result)


cdef inline void erfc_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    if sizeof(real) == 4:
        map_blocks(erfc_block, x, y, n)
    else:
        map_blocks(erfc_anchored_block, x, y, n)
