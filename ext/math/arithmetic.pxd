# The layout of `real`, and arithmetic that keeps what a rounding would lose.

from simd cimport (
    HAS_FMA, LANES, bits, fma, from_bits, iequal, isplat, ivec, lane_bits, mask, maximum, minimum,
    real, splat, vec, where,
)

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


cdef inline Sum exactly(vec a) noexcept nogil:
    return Sum(a, splat(-0.0))  # adding -0 changes nothing, so the compiler leaves it out


cdef inline Sum ordered_sum(vec larger, vec smaller) noexcept nogil:
    """The sum and its rounding error (Dekker, 1971)."""
    cdef vec high = larger + smaller
    return Sum(high, larger - high + smaller)


cdef inline Sum exact_sum(vec a, vec b) noexcept nogil:
    """The sum and its rounding error, whichever is the larger (Knuth, 1969)."""
    cdef vec high = a + b, from_b = high - a
    return Sum(high, (a - (high - from_b)) + (b - from_b))


cdef inline Sum exact_product(vec a, vec b) noexcept nogil:
    cdef vec high = a * b
    return Sum(high, fma(a, b, -high) if HAS_FMA else product_error(a, b))


cdef inline vec rounded_product(Sum a, Sum b) noexcept nogil:
    """a * b with one rounding that matters."""
    return fma_correcting(a.high, b.high, fma(a.high, b.low, a.low * (b.high + b.low)))


cdef inline Sum where_sum(mask m, Sum yes, Sum no) noexcept nogil:
    return Sum(where(m, yes.high, no.high), where(m, yes.low, no.low))


cdef inline vec clamp(vec x, real low, real high) noexcept nogil:
    """Keeps NaN."""
    return minimum(splat(high), maximum(splat(low), x))


cdef inline vec times_sign(vec a, vec of) noexcept nogil:
    return from_bits(bits(a) ^ (bits(of) & bits_of(-0.0)))


cdef inline bint everywhere(mask m) noexcept nogil:
    return lane_bits(m) == (1u << LANES) - 1


cdef inline mask is_short(vec a) noexcept nogil:
    """Whether the mantissa ends within 12 bits, as a tie between 16-bit floats does."""
    return iequal(bits(a) << (WORD_BITS - MANTISSA_BITS + 12), isplat(0))
