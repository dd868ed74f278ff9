# The lower tail of the logistic function, which sigmoid, silu and gelu_tanh share.

from math.arithmetic cimport fma_cancelling
from math.exp cimport Scaled, inverse_power
from simd cimport fma, scale, splat, vec


cdef inline Scaled one_over_one_plus(Scaled e) noexcept nogil:
    """1 / (1 + e) for e >= 1. A Newton step recovers the sum's and the quotient's errors."""
    cdef vec power = inverse_power(e.power), one = scale(splat(1), power)
    cdef vec high = fma(e.high, e.growth, e.high + one)
    cdef vec low = fma(e.high, e.growth, e.high - high + one)
    cdef vec quotient = splat(1) / high
    cdef vec residual = fma(-quotient, low, fma_cancelling(-quotient, high, splat(1)))
    return Scaled(power, quotient, residual)
