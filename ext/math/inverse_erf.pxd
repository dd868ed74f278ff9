# erfinv(x), for callers that know both x and q = 1 - |x| well:
#
#     in the body     x * piecewise polynomial(q), or in float64 a step from an anchor
#     in the tails    (-1 or 1) * piecewise polynomial(-log q)

from libc.math cimport INFINITY, NAN

from math.anchors cimport AnchorTable, curvature
from math.arithmetic cimport MANTISSA_BITS, Sum, bits_of, everywhere
from math.small_tables cimport SmallTable, head_and_polynomial
from math.table_log cimport factor_small_for_log, table_log
from simd cimport (
    bits, equal, fma, from_bits, ireal, isplat, ivec, less, less_equal, load_columns, mask, maximum,
    real, splat, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    const SmallTable ERFINV_BODY, ERFINV_TAIL
    const AnchorTable ERFINV_ANCHORS
    enum: ERFINV_ANCHOR_BITS
    const real ERFINV_TAIL_START, ERFINV_ANCHOR_LIMIT


cdef inline Sum minus_log(vec q, vec relative_error) noexcept nogil:
    """With all but a rounding error in the high part. q may be subnormal."""
    cdef Sum log_q = table_log(factor_small_for_log(q, less(q, splat(1))), relative_error)
    cdef vec high = -log_q.high - log_q.low
    return Sum(high, -log_q.high - high - log_q.low)


cdef inline vec within_domain(vec size, vec q) noexcept nogil:
    """`size` where q is positive, infinity where it is 0, and NaN elsewhere."""
    return where(less(splat(0), q), size, where(equal(q, splat(0)), splat(INFINITY), splat(NAN)))


cdef inline vec tail_size(vec q) noexcept nogil:
    cdef Sum tail = head_and_polynomial(ERFINV_TAIL, minus_log(q, splat(0)))
    return within_domain(tail.high + tail.low, q)


cdef inline vec with_tails(vec size, vec q, real tail_start) noexcept nogil:
    """Replaces the lanes outside the body: the tails, the poles, and whatever is out of range."""
    cdef mask body = less_equal(splat(tail_start), q)
    return size if everywhere(body) else where(body, size, tail_size(q))


cdef inline vec place_by_q(ivec* start, vec q) noexcept nogil:
    """1 - the nearest anchor: q with a shortened mantissa."""
    cdef int shift = MANTISSA_BITS - ERFINV_ANCHOR_BITS
    cdef ivec key = bits(maximum(q, splat(ERFINV_ANCHOR_LIMIT)))  # drops NaN
    cdef ivec nearest = (key + isplat(<ireal>1 << (shift - 1))) & isplat(-(<ireal>1 << shift))
    start[0] = (nearest - bits_of(ERFINV_ANCHOR_LIMIT)) >> (shift - 1)
    return from_bits(nearest)


cdef inline vec size_at(const ivec* start, vec d, vec q) noexcept nogil:
    """erfinv(anchor + d)."""
    cdef vec[4] row
    load_columns(ERFINV_ANCHORS.rows, start, row)
    cdef vec linear = row[1] * d
    cdef vec curve = curvature(ERFINV_ANCHORS, row[0] * linear, linear * linear)
    return with_tails(row[0] + fma(row[1], d, linear * curve), q, ERFINV_ANCHOR_LIMIT)
