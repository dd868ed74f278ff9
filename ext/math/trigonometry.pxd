# sin(x + quarters * pi / 2). With x = n pi / 8 + r, and S and C the sine and cosine at step n:
#
#     S + C r + r**2 (S cosine_series(r**2) + C r sine_series(r**2))
#
# S, C and r are known to twice the precision, and S + C r is added exactly.

from libc.stdint cimport int64_t, uint64_t

from math.arithmetic cimport (
    MANTISSA_BITS, WORD_BITS, Sum, everywhere, exact_product, fma_cancelling, times_sign, two_to,
    where_sum,
)
from math.polynomials cimport horner
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, fma, from_bits, ireal, isplat, ivec, less, load, look_up_eight, mask, real, splat,
    store, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    ctypedef unsigned long long uint128 "unsigned __int128"
    enum: SINE_TERMS, COSINE_TERMS, TURN_LEADING_ZEROS
    const real SINE_SERIES[]
    const real COSINE_SERIES[]
    const real SINES_HIGH[]  # at steps 0 to 11, so the cosines start at 4
    const real SINES_LOW[]
    const real STEP_HIGH, STEP_MIDDLE, STEP_LOW, STEPS_PER_RADIAN
    const real HUGE_ANGLE  # from here on, three parts of pi / 8 are too few
    const uint64_t TURNS_PER_RADIAN[]  # the bits of 1 / (2 pi), after TURN_LEADING_ZEROS zeros


cdef struct Angle:  # stands for n pi / 8 + r; only the low four bits of n count
    ivec n
    Sum r


cdef inline Angle reduce_angle(vec a) noexcept nogil:
    """By Cody and Waite's method."""
    cdef vec shifter = splat(1.5 * two_to(MANTISSA_BITS))
    cdef vec shifted = fma(a, splat(STEPS_PER_RADIAN), shifter), n = shifted - shifter
    cdef vec first = fma_cancelling(n, splat(-STEP_HIGH), a)  # exact
    cdef Sum second = exact_product(n, splat(STEP_MIDDLE))
    cdef vec high = first - second.high
    cdef vec low = (first - high - second.high) - fma(n, splat(STEP_LOW), second.low)
    cdef Angle angle
    angle.n, angle.r = bits(shifted), Sum(high, low)
    return angle


cdef inline uint128 fraction_of_a_turn(double a) noexcept nogil:
    """a / (2 pi) modulo 1, in units of 2**-128, for a >= 1 (Payne and Hanek, 1983)."""
    cdef uint64_t word = (<uint64_t*>&a)[0], unit = <uint64_t>1 << 52
    cdef uint64_t mantissa = word % unit + unit
    # Earlier bits of 1 / (2 pi) would only add whole turns.
    cdef uint64_t first_bit = (word >> 52) - (1023 + 52) + TURN_LEADING_ZEROS
    cdef const uint64_t* words = &TURNS_PER_RADIAN[first_bit // 64]
    cdef uint128[3] products
    cdef int i
    for i in range(3):
        word = <uint64_t>((<uint128>words[i] << 64 | words[i + 1]) << first_bit % 64 >> 64)
        products[i] = <uint128>mantissa * word
    return (products[0] << 64) + products[1] + (products[2] >> 64)


cdef inline Angle reduce_huge_angle(vec a) noexcept nogil:
    """A lane at a time. Only those from HUGE_ANGLE up are computed. Infinity gives NaN."""
    out_of_line()
    cdef real[LANES] lanes, high, low
    cdef ireal[LANES] n
    cdef uint128 turn, rest
    cdef double upper, middle, lower, total
    cdef int i
    store(lanes, a)
    for i in range(LANES):
        turn = fraction_of_a_turn(lanes[i]) if lanes[i] >= HUGE_ANGLE else 0
        n[i] = <ireal>((turn + (<uint128>1 << 123)) >> 124)
        rest = turn << 4  # as a signed number, the steps left over
        upper = <int64_t>(rest >> 64) >> 11
        middle = <int64_t>(rest << 53 >> 75) / 9007199254740992.0  # 2**53
        lower = <int64_t>(rest << 106 >> 75) / 9007199254740992.0 / 9007199254740992.0
        total = upper + middle
        high[i] = <real>total
        low[i] = <real>((total - high[i]) + (upper - total + middle + lower))
    cdef vec unit = splat(1 / two_to(53)) + (a - a)
    cdef Sum steps = Sum(load(high) * unit, load(low) * unit)
    cdef Sum r = exact_product(steps.high, splat(STEP_HIGH))
    r.low = fma(steps.high, splat(STEP_MIDDLE), fma(steps.low, splat(STEP_HIGH), r.low))
    cdef Angle angle
    angle.n, angle.r = bits(load(n)), r
    return angle


cdef inline vec shifted_sine(vec a, int quarters) noexcept nogil:
    """For a >= 0."""
    cdef Angle angle = reduce_angle(a), huge
    cdef mask ordinary = less(a, splat(HUGE_ANGLE))
    if not everywhere(ordinary):
        huge = reduce_huge_angle(a)
        angle.n = bits(where(ordinary, from_bits(angle.n), from_bits(huge.n)))
        angle.r = where_sum(ordinary, angle.r, huge.r)
    cdef ivec n = angle.n + isplat(4 * quarters)
    cdef vec r = angle.r.high, square = r * r
    cdef vec s = look_up_eight(SINES_HIGH, n), c = look_up_eight(&SINES_HIGH[4], n)
    cdef vec high = fma(c, r, s)
    cdef vec low = fma(look_up_eight(&SINES_LOW[4], n), r, look_up_eight(SINES_LOW, n))
    low = fma(c, angle.r.low, low) + fma_cancelling(c, r, s - high)
    cdef vec curve = s * horner(COSINE_SERIES, COSINE_TERMS, square)
    curve = fma(c * r, horner(SINE_SERIES, SINE_TERMS, square), curve)
    return times_sign(high + fma(square, curve, low), from_bits(n << (WORD_BITS - 4)))
