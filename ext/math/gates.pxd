# An activation x F(x), where F(x) = 1 - F(-x), is max(x, 0) - |x| F(-|x|). In that form it needs
# only F's lower tail, and nothing cancels.

from math.arithmetic cimport is_short, two_to
from math.exp cimport Scaled
from simd cimport fma, less, magnitude, mask, maximum, minimum, real, scale, splat, vec, where


cdef inline vec gate_size(vec x, real underflow, real saturation) noexcept nogil:
    """|x|, up to where F(x) rounds to 1. Below `underflow` it is 0, which gives the same
    result there without a product that underflows: those take up to twenty times as long."""
    return magnitude(where(less(x, splat(underflow)), splat(0), minimum(splat(saturation), x)))


cdef inline vec gated(vec x, vec factor, Scaled tail) noexcept nogil:
    """The activation, given |x| F(-|x|) as factor * tail."""
    cdef vec loss = scale(fma(factor, tail.high, factor * tail.high * tail.growth), tail.power)
    cdef mask tie
    # Half of a tiny bfloat16 can be a tie. The exact result lies above it, so float64's must too.
    if sizeof(real) == 8:
        tie = is_short(factor) & less(factor, splat(1 / two_to(62) / two_to(62)))
        loss = where(tie, loss * splat(1 - 1 / two_to(52)), loss)
    return maximum(splat(-0.0), x) - loss
