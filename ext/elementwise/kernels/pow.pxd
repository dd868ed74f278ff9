# pow(x, y) = exp(y log|x|), with the signs and special values of C.
#
# An absolute error in the exponent is a relative one in the result, and the exponent runs into the
# hundreds. So the logarithm needs a dozen bits more than `real` has. It is Tang's (1990), with a
# larger table than math/table_log.pxd: |x| = 2**k m, c is a short number near 1 / m, r = c m - 1 is
# exact, and of
#
#     log|x| = k log 2 + log(1 / c) + r - r**2 / 2 + r**3 series(r)
#
# only the last term is rounded. The powers 2, 1/2 and -1 are each one correctly rounded operation.

from libc.math cimport INFINITY, NAN

from elementwise.comparison cimport Values
from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_vectors
from math.arithmetic cimport (
    EXPONENT_BIAS, MANTISSA_BITS, WORD_BITS, Sum, bits_of, clamp, everywhere, fma_cancelling,
    ordered_sum, times_sign, two_to,
)
from math.convert cimport real_format, value_at
from math.exp cimport EXP_OVERFLOW, EXP_UNDERFLOW, rounded_or_zero, scaled_exp
from math.log cimport LN2_HIGH, LN2_LOW
from math.polynomials cimport series
from math.table_log cimport LOG_LEAST
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, fma, from_bits, iequal, isplat, ivec, lane_bits, less, less_equal, load,
    load_columns, load_first, magnitude, mask, minimum, real, splat, sqrt, store, store_first, vec,
    where,
)

cdef extern from "math/power_coefficients.h" nogil:
    enum:
        POW_ROW_BITS
        POW_TERMS
    const real POW_START  # the least m
    const real POW_ROWS[]
    const real POW_SERIES[]

cdef struct Base:  # stands for 2**k m
    vec k
    vec m
    ivec start  # of m's row in the table

# Whole vectors of an operand. A single element is one vector, and has a step of 0.
cdef struct Vectors:
    const real* data
    Py_ssize_t step


cdef inline void split_base(Base* base, vec a) noexcept nogil:
    """Of a positive normal number. Any other still gets a row of the table."""
    cdef ivec shifted = bits(a) + (bits_of(1) - bits_of(POW_START))
    cdef ivec exponent = shifted >> MANTISSA_BITS
    # An integer laid in the mantissa of 2**MANTISSA_BITS is converted by a subtraction.
    cdef real unit = two_to(MANTISSA_BITS)
    base.k = from_bits(exponent | bits_of(unit)) - splat(unit + EXPONENT_BIAS)
    base.m = from_bits(bits(a) + bits_of(1) - (exponent << MANTISSA_BITS))
    base.start = (shifted >> (MANTISSA_BITS - POW_ROW_BITS - 2)) & isplat((4 << POW_ROW_BITS) - 4)


cdef inline void split_any_base(Base* base, vec x) noexcept nogil:
    cdef mask small = less(magnitude(x), splat(LOG_LEAST))
    split_base(base, magnitude(x) * where(small, splat(two_to(60)), splat(1)))
    base.k = where(small, base.k - splat(60), base.k)


cdef inline Sum precise_log(const Base* base) noexcept nogil:
    cdef vec[4] row
    load_columns(POW_ROWS, &base.start, row)
    cdef vec r = fma_cancelling(row[0], base.m, splat(-1)), half = splat(-0.5) * r
    cdef Sum linear = ordered_sum(fma(base.k, splat(LN2_HIGH), row[1]), r)
    cdef vec high = fma(half, r, linear.high)
    cdef vec lost = fma_cancelling(half, r, linear.high - high) + linear.low
    cdef vec small = fma(base.k, splat(LN2_LOW), row[2]) + lost
    return Sum(high, fma(r * r * r, series(POW_SERIES, POW_TERMS, r), small))


cdef inline Sum exponent_of(vec y, Sum log) noexcept nogil:
    """y log, within the range where exp varies."""
    # Beyond this, any base but 1 overflows or underflows.
    cdef real huge = two_to(MANTISSA_BITS) * two_to(12)
    y = clamp(y, -huge, huge)
    cdef vec rest = y * log.low, high = fma(y, log.high, rest)
    cdef vec low = fma_cancelling(y, log.high, -high) + rest
    cdef vec clamped = clamp(high, EXP_UNDERFLOW, EXP_OVERFLOW)
    return Sum(clamped, where(equal(clamped, high), low, splat(0)))


cdef inline vec square(vec x) noexcept nogil:
    return x * x


cdef inline vec reciprocal(vec x) noexcept nogil:
    return splat(1) / x


cdef inline vec root(vec x) noexcept nogil:
    """Unlike sqrt, it is +0 at -0, and inf at -inf."""
    return sqrt(where(equal(x, splat(-INFINITY)), splat(INFINITY), x + splat(0)))


cdef inline mask may_be_special(vec y) noexcept nogil:
    """NaN, and whatever has no bit of mantissa: 0, infinity and the powers of two."""
    return iequal(bits(y) << (WORD_BITS - MANTISSA_BITS), isplat(0)) | ~equal(y, y)


cdef inline mask is_whole(vec a) noexcept nogil:
    """Of a number that is not negative."""
    cdef vec unit = splat(two_to(MANTISSA_BITS))
    a = minimum(unit, a)
    return equal(a + unit - unit, a)


cdef inline vec with_special_values(vec power, vec x, vec y) noexcept nogil:
    """pow(x, y), given the power of |x| wherever that is finite and not 0."""
    cdef vec zero = splat(0), infinity = splat(INFINITY), a = magnitude(x)
    cdef mask is_zero = equal(a, zero), is_limit = is_zero | equal(a, infinity)
    cdef mask grows = (is_zero & less(y, zero)) | (~is_zero & less(zero, y))
    cdef mask whole = is_whole(magnitude(y))
    cdef mask odd = whole & less_equal(splat(1), magnitude(y)) & ~is_whole(magnitude(y) / splat(2))
    cdef mask undefined = ~equal(x, x) | ~equal(y, y) | (less(x, zero) & ~is_limit & ~whole)
    power = where(is_limit, where(grows, infinity, zero), power)
    power = where(undefined, splat(NAN), where(odd, times_sign(power, x), power))
    if lane_bits(may_be_special(y)):
        power = where(equal(y, splat(2)), square(x), power)
        power = where(equal(y, splat(0.5)), root(x), power)
        power = where(equal(y, splat(-1)), reciprocal(x), power)
        power = where(equal(x, splat(1)) | equal(y, zero), splat(1), power)
    return power


cdef inline vec at(Vectors operand, Py_ssize_t i) noexcept nogil:
    return load(operand.data + i * operand.step)


cdef inline void pow_block(Vectors x, Vectors y, real* out, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Base[BLOCK_VECTORS] bases
    cdef Sum[BLOCK_VECTORS] sums
    cdef mask usual = equal(splat(0), splat(0))
    cdef vec power
    cdef Py_ssize_t i
    for i in range(vectors):
        usual &= less_equal(splat(LOG_LEAST), at(x, i)) & less(at(x, i), splat(INFINITY))
        usual &= ~may_be_special(at(y, i))
        split_base(&bases[i], at(x, i))
    cdef bint is_usual = everywhere(usual)
    for i in range(0 if is_usual else vectors):
        split_any_base(&bases[i], at(x, i))
    for i in range(vectors):
        sums[i] = precise_log(&bases[i])
    for i in range(vectors):
        sums[i] = exponent_of(at(y, i), sums[i])
    for i in range(vectors):
        power = rounded_or_zero(scaled_exp(sums[i]), equal(sums[i].high, splat(EXP_UNDERFLOW)))
        store(out + i * LANES if is_usual else <real*>&sums[i].high, power)
    for i in range(0 if is_usual else vectors):
        store(out + i * LANES, with_special_values(sums[i].high, at(x, i), at(y, i)))


cdef inline Vectors vectors_of(
    const Values* operand, Py_ssize_t start, Py_ssize_t count, vec* room
) noexcept nogil:
    """`count` is whole vectors, or less than one. A single element is in `room` already."""
    cdef const real* data = <const real*>operand.data
    if not operand.is_single and count >= LANES:
        return Vectors(data + start, LANES)
    if not operand.is_single:
        room[0] = load_first(data + start, count)
    return Vectors(<const real*>room, 0)


cdef inline void pow_tile(const Values* inputs, real* out, Py_ssize_t n) noexcept nogil:
    cdef const real* x = <const real*>inputs[0].data
    cdef real base = value_at(inputs[0].data, real_format())
    cdef real power = value_at(inputs[1].data, real_format())
    cdef bint has_one_power = inputs[1].is_single and not inputs[0].is_single
    cdef Py_ssize_t start = 0, count
    cdef vec bases = splat(base), powers = splat(power), last
    if has_one_power and power == 2:
        map_vectors(square, x, out, n)
    elif has_one_power and power == 0.5:
        map_vectors(root, x, out, n)
    elif has_one_power and power == -1:
        map_vectors(reciprocal, x, out, n)
    else:
        while start < n:
            count = min((n - start) // LANES, <Py_ssize_t>BLOCK_VECTORS) * LANES or n - start
            pow_block(
                vectors_of(&inputs[0], start, count, &bases),
                vectors_of(&inputs[1], start, count, &powers),
                out + start if count >= LANES else <real*>&last, max(count // LANES, 1),
            )
            if count < LANES:
                store_first(out + start, last, count)
            start += count
