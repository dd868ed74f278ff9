# The far tail of the normal distribution, past the end of any table.

from math.arithmetic cimport Sum
from math.polynomials cimport horner
from math.table_log cimport factor_for_log, table_log
from simd cimport bits, fma, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: FAR_TAIL_TERMS
    const real FAR_TAIL_SERIES[]


cdef inline vec far_tail_excess(vec s) noexcept nogil:
    """-log ndtr(-a) - s, where s = a**2 / 2: that is log(s) / 2 + series(1 / s)."""
    cdef Sum log_s = table_log(factor_for_log(bits(s)), splat(0))
    cdef vec rest = horner(FAR_TAIL_SERIES, FAR_TAIL_TERMS, splat(1) / s)
    return fma(splat(0.5), log_s.high + log_s.low, rest)
