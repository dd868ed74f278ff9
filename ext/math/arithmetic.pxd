# The layout of `real`, and arithmetic that keeps what a rounding would lose.

from simd cimport HAS_FMA, bits, fma, ivec, real, splat, vec

cdef enum:
    WORD_BITS = 8 * sizeof(real)
    MANTISSA_BITS = 23 + 29 * (sizeof(real) // 8)
    EXPONENT_BIAS = (1 << (WORD_BITS - MANTISSA_BITS - 2)) - 1


cdef struct Sum:  # stands for high + low, unrounded
    vec high
    vec low


cdef inline real two_to(int power) noexcept nogil:
    """For a constant power from 0 to 62."""
    return <real>(<long long>1 << power)


cdef inline ivec bits_of(real value) noexcept nogil:
    return bits(splat(value))


cdef inline vec leading_half(vec a) noexcept nogil:
    """Veltkamp's split: both this and the rest of `a` fit in half a mantissa."""
    cdef vec spread = a * splat(two_to(MANTISSA_BITS // 2 + 1) + 1)
    return spread - (spread - a)


cdef inline vec product_error(vec a, vec b) noexcept nogil:
    """What rounding a * b loses, without FMA (Dekker, 1971)."""
    cdef vec a1 = leading_half(a), a2 = a - a1
    cdef vec b1 = leading_half(b), b2 = b - b1
    return a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2


cdef inline vec fma_cancelling(vec a, vec b, vec c) noexcept nogil:
    """a * b + c with the product unrounded on every target, where c may cancel it."""
    if HAS_FMA:
        return fma(a, b, c)
    return (a * b + c) + product_error(a, b)


cdef inline vec fma_correcting(vec a, vec b, vec c) noexcept nogil:
    """a * b + c with the product unrounded on every target, where c is far the smaller."""
    if HAS_FMA:
        return fma(a, b, c)
    return a * b + (product_error(a, b) + c)
