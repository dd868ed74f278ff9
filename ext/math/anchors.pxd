# erf, erfc and erfinv in float64, where a polynomial with coefficients for each piece is too long.
#
# A table holds just the value and the slope at many anchors. Each of these functions solves a
# differential equation that gives its other derivatives, so at a distance d from any anchor it is
#
#     value + slope d (1 + t first(t) + e second(t) + e**2 third(t))
#
# with the same three polynomials. For erf and erfc, t = anchor * d and e = d**2. For erfinv,
# t = value * slope d and e = (slope d)**2.

from math.arithmetic cimport MANTISSA_BITS, two_to
from math.polynomials cimport horner, series
from simd cimport bits, fma, isplat, ivec, load_columns, magnitude, minimum, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    ctypedef struct AnchorTable:
        const real* rows
        const real* series  # the three, one after another
        int first_terms, second_terms, third_terms
    enum:
        ERF_ANCHOR_BITS
        ANCHOR_ROWS  # a power of two; the last ones are spare, for NaN to land in
    const real ERF_ANCHOR_LIMIT


cdef struct Place:  # stands for anchor + d
    ivec start  # of the anchor's row
    vec anchor
    vec d


cdef inline vec curvature(AnchorTable table, vec t, vec e) noexcept nogil:
    cdef const real* second = table.series + table.first_terms
    cdef vec third = horner(second + table.second_terms, table.third_terms, t)
    cdef vec rest = e * fma(third, e, horner(second, table.second_terms, t))
    return fma(horner(table.series, table.first_terms, t), t, rest)


cdef inline void place_evenly(Place* place, vec x) noexcept nogil:
    """Places |x|, up to ERF_ANCHOR_LIMIT, among the anchors of erf and erfc."""
    cdef vec a = minimum(splat(ERF_ANCHOR_LIMIT), magnitude(x))  # keeps NaN
    cdef vec shifter = splat(two_to(MANTISSA_BITS - ERF_ANCHOR_BITS))
    cdef vec shifted = a + shifter
    place.start = (bits(shifted) & isplat(ANCHOR_ROWS - 1)) << 1
    place.anchor = shifted - shifter
    place.d = a - place.anchor


cdef inline vec value_at(AnchorTable table, const Place* place) noexcept nogil:
    """erf or erfc."""
    cdef vec[4] row
    cdef vec d = place.d
    load_columns(table.rows, &place.start, row)
    return fma(row[1], fma(d, curvature(table, place.anchor * d, d * d), d), row[0])
