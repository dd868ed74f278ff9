# compare: counts the pairs that are not close, and finds the peak of each measure of difference.
#
# Every measure is a key, an unsigned word that grows with it: the bits of |a - b| and of
# |a - b| / |b|, and the count of floats between a and b. `tally_tile` keeps only each stretch's
# largest keys, and says which stretches reached the peak. `find_key` then reads those again, from
# the cache, for the place. So the time depends little on the values, even if they all tie.

from libc.stdint cimport uint64_t

from elementwise.comparison cimport (
    A, ABSOLUTE, ATOL, A_IMAG, B, B_IMAG, MEASURES, MISMATCH, RELATIVE, RTOL, STEPS, Counts, Pairs,
    Peak,
)
from elementwise.kernels.complex cimport Complex, ComplexGap, gap_between
from elementwise.kernels.isclose cimport AHEAD, are_close, are_within
from elementwise.kernels.pairs cimport Reader, is_finite, is_nan, start_reading, vector_at
from math.arithmetic cimport bits_of, two_to
from math.convert cimport load_as, real_format
from runtime.formats cimport BFLOAT16, FLOAT16, Format
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, fma, from_bits, iequal, imaximum, ireal, isplat, ivec, lane_bits,
    less_equal, magnitude, mask, maximum, minimum, prefetch, real, splat, store, ureal, vec, where,
)

cdef extern from * nogil:
    int count_ones "__builtin_popcount"(unsigned word)
    bint rarely "unlikely"(bint condition)
    int lowest_one "__builtin_ctz"(unsigned word)

cdef enum:
    STRETCH = 32 * LANES  # long enough to hide the look at its keys, and short to read again
    EVERY_LANE = (1 << LANES) - 1


cdef struct Differences:
    ivec keys[<int>MEASURES]  # a pair that is not finite can only mismatch
    mask close
    mask finite
    mask has_nan

cdef struct Stretch:
    ivec keys[<int>MEASURES]  # the largest in each lane
    Counts counts
    Py_ssize_t not_finite


cdef inline ivec place_of(vec size, real smallest_normal) noexcept nogil:
    """Numbers the reals from 0. A narrower float's subnormal range counts as one binade."""
    cdef vec zero = splat(smallest_normal / 2)
    if smallest_normal == 0:
        return bits(size)
    return bits(maximum(size, fma(size, splat(0.5), zero))) - bits(zero)


cdef inline ivec steps_between(vec a, vec b, real smallest_normal) noexcept nogil:
    cdef ivec far = place_of(maximum(magnitude(a), magnitude(b)), smallest_normal)
    cdef ivec near = place_of(minimum(magnitude(a), magnitude(b)), smallest_normal)
    cdef mask same_sign = iequal((bits(a) ^ bits(b)) & bits_of(-0.0), isplat(0))
    return bits(where(same_sign, from_bits(far - near), from_bits(far + near)))


cdef inline void count_special(
    Stretch* stretch, mask close, mask finite, mask has_nan
) noexcept nogil:
    stretch.counts.with_nan += count_ones(lane_bits(~close & has_nan))
    stretch.counts.not_finite += count_ones(lane_bits(~close & ~finite))
    stretch.not_finite += count_ones(lane_bits(~finite))


cdef inline ivec key_if(mask wanted, vec measure) noexcept nogil:
    return bits(where(wanted, measure, splat(0)))


cdef inline Differences differences_at(
    const Pairs* pairs, const Reader* reader, Py_ssize_t i
) noexcept nogil:
    cdef vec a = vector_at(reader, A, i), b = vector_at(reader, B, i)
    cdef vec rtol = vector_at(reader, RTOL, i), atol = vector_at(reader, ATOL, i)
    cdef vec distance = magnitude(a - b), size = magnitude(b), a_imag, b_imag
    cdef ivec steps = steps_between(a, b, pairs.smallest_normal)
    cdef ComplexGap gap
    cdef Differences found
    found.finite, found.has_nan = is_finite(a) & is_finite(b), is_nan(a) | is_nan(b)
    if pairs.is_complex:
        a_imag, b_imag = vector_at(reader, A_IMAG, i), vector_at(reader, B_IMAG, i)
        gap = gap_between(Complex(a, a_imag), Complex(b, b_imag), rtol, atol, pairs.equal_nan)
        distance, size, found.close, found.has_nan = gap.distance, gap.size, gap.close, gap.has_nan
        found.finite &= is_finite(a_imag) & is_finite(b_imag)
        steps = imaximum(steps, steps_between(a_imag, b_imag, pairs.smallest_normal))
    elif pairs.is_subtracted:
        distance = a
        found.close = equal(a, splat(0)) | less_equal(distance, atol + rtol * size)
    else:
        found.close = are_close(a, b, rtol, atol, pairs.equal_nan)
    found.keys[<int>MISMATCH] = key_if(~found.close, from_bits(isplat(1)))
    found.keys[<int>ABSOLUTE] = key_if(found.finite, distance)
    found.keys[<int>RELATIVE] = key_if(found.finite, maximum(distance / size, splat(0)))  # 0/0 is 0
    found.keys[<int>STEPS] = key_if(found.finite, from_bits(steps))
    return found


cdef inline void measure_any(
    const Pairs* pairs, const Reader* reader, Py_ssize_t start, Py_ssize_t stop, Stretch* result
) noexcept nogil:
    out_of_line()
    cdef Stretch stretch
    cdef Differences found
    cdef int k
    stretch.counts, stretch.not_finite = Counts(0, 0, 0), 0
    for k in range(ABSOLUTE, MEASURES):
        stretch.keys[k] = isplat(0)
    while start < stop:
        found = differences_at(pairs, reader, start)
        for k in range(ABSOLUTE, MEASURES):
            stretch.keys[k] = imaximum(stretch.keys[k], found.keys[k])
        stretch.counts.mismatches += count_ones(lane_bits(~found.close))
        count_special(&stretch, found.close, found.finite, found.has_nan)
        start += LANES
    result[0] = stretch


cdef inline void measure_ordinary_as(
    const Pairs* pairs, const Reader* reader, Format format, real smallest_normal,
    Py_ssize_t start, Py_ssize_t stop, Stretch* stretch,
) noexcept nogil:
    """`measure_any` for whole vectors, where `is_ordinary`. The division sets its pace."""
    cdef Py_ssize_t a_step = reader.steps[<int>A], b_step = reader.steps[<int>B], matches = 0, _
    cdef const char* left = reader.data[<int>A] + start * a_step
    cdef const char* right = reader.data[<int>B] + start * b_step
    cdef vec rtol = reader.singles[<int>RTOL], atol = reader.singles[<int>ATOL]
    cdef vec a, b, distance, absolute = splat(0), relative = splat(0)
    cdef ivec steps = isplat(0)
    cdef mask close, finite
    stretch.counts, stretch.not_finite = Counts(0, 0, 0), 0
    for _ in range((stop - start) // LANES):
        a, b = load_as(format, left), load_as(format, right)
        prefetch(left + AHEAD)
        prefetch(right + AHEAD)
        distance, close = magnitude(a - b), are_within(a, b, rtol, atol)
        if rarely(lane_bits(is_finite(distance)) != EVERY_LANE):
            close = are_close(a, b, rtol, atol, pairs.equal_nan)
            finite = is_finite(a) & is_finite(b)
            count_special(stretch, close, finite, is_nan(a) | is_nan(b))
            a, b = where(finite, a, splat(0)), where(finite, b, splat(0))
            distance = magnitude(a - b)
        matches += count_ones(lane_bits(close))
        absolute = maximum(distance, absolute)
        relative = maximum(distance / magnitude(b), relative)
        steps = imaximum(steps, steps_between(a, b, smallest_normal))
        left, right = left + LANES * a_step, right + LANES * b_step
    stretch.keys[<int>ABSOLUTE], stretch.keys[<int>RELATIVE] = bits(absolute), bits(relative)
    stretch.keys[<int>STEPS], stretch.counts.mismatches = steps, stop - start - matches


cdef inline void measure_ordinary(
    const Pairs* pairs, const Reader* reader, Py_ssize_t start, Py_ssize_t stop, Stretch* stretch
) noexcept nogil:
    cdef real smallest_normal = pairs.smallest_normal
    if sizeof(real) == 4 and reader.format == FLOAT16:
        measure_ordinary_as(pairs, reader, FLOAT16, 1 / two_to(14), start, stop, stretch)
    elif sizeof(real) == 4 and reader.format == BFLOAT16:
        measure_ordinary_as(pairs, reader, BFLOAT16, 0, start, stop, stretch)
    elif smallest_normal == 0:
        measure_ordinary_as(pairs, reader, real_format(), 0, start, stop, stretch)
    else:
        measure_ordinary_as(pairs, reader, real_format(), smallest_normal, start, stop, stretch)


cdef inline bint is_ordinary(const Pairs* pairs, const Reader* reader) noexcept nogil:
    """Whether the tolerances are fixed, and the inequality alone decides for a finite pair."""
    cdef bint is_fixed = reader.steps[<int>RTOL] == reader.steps[<int>ATOL] == 0
    if pairs.is_complex or pairs.is_subtracted or not is_fixed:
        return False
    cdef vec rtol = reader.singles[<int>RTOL], atol = reader.singles[<int>ATOL]
    return lane_bits(less_equal(splat(0), rtol) & is_finite(rtol) & less_equal(splat(0), atol)) != 0


cdef inline void raise_peak(
    Peak* peak, ivec keys, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef ivec known = isplat(<ireal>peak.key), larger = imaximum(keys, known)
    cdef ureal lanes[LANES]
    cdef ureal largest = 0
    cdef int i
    if lane_bits(iequal(larger, keys)) == 0:
        return
    if lane_bits(iequal(larger, known)) != EVERY_LANE:
        store(lanes, from_bits(keys))
        for i in range(LANES):
            largest = max(largest, lanes[i])
        peak.key, peak.start = largest, start
    elif peak.stop == 0:
        peak.start = start
    peak.stop = stop


cdef inline void tally_tile(const Pairs* pairs, Counts* counts, Peak* peaks) noexcept nogil:
    cdef Reader reader
    cdef Stretch stretch
    cdef Py_ssize_t start = 0, stop
    cdef int k
    start_reading(&reader, pairs)
    cdef bint ordinary = is_ordinary(pairs, &reader)
    while start < pairs.count:
        stop = min(start + STRETCH, pairs.count)
        if stop - start > LANES:
            stop -= stop % LANES
        if ordinary and stop % LANES == 0:
            measure_ordinary(pairs, &reader, start, stop, &stretch)
        else:
            measure_any(pairs, &reader, start, stop, &stretch)
        counts.mismatches += stretch.counts.mismatches
        counts.with_nan += stretch.counts.with_nan
        counts.not_finite += stretch.counts.not_finite
        if stretch.counts.mismatches:
            raise_peak(&peaks[<int>MISMATCH], isplat(1), start, stop)
        if stretch.not_finite < stop - start:
            for k in range(ABSOLUTE, MEASURES):
                raise_peak(&peaks[k], stretch.keys[k], start, stop)
        start = stop


cdef inline Py_ssize_t find_key(
    const Pairs* pairs, int measure, uint64_t key, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Reader reader
    cdef Differences found
    cdef unsigned hits
    start_reading(&reader, pairs)
    while start < stop:
        found = differences_at(pairs, &reader, start)
        hits = lane_bits(iequal(found.keys[measure], isplat(<ireal>key)))
        if measure != MISMATCH:
            hits &= lane_bits(found.finite)
        if hits:
            return min(start + lowest_one(hits), stop)
        start += LANES
    return stop
