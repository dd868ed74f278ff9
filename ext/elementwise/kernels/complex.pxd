# isclose for complex numbers, with NumPy's meaning: |·| is the modulus, and a number is NaN, or is
# not finite, if either of its parts is.

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from elementwise.comparison cimport A, ATOL, A_IMAG, B, B_IMAG, RTOL, Pairs
from elementwise.kernels.pairs cimport Reader, is_finite, is_nan, start_reading, vector_at
from math.arithmetic cimport MANTISSA_BITS, two_to
from math.convert cimport real_format
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, TRUTH_MASKS, equal, fma, lane_bits, less, less_equal, magnitude, mask, real, splat, sqrt,
    store_truths, vec, where,
)


cdef struct Complex:
    vec re
    vec im

cdef struct ComplexGap:
    vec distance  # |a - b|
    vec size      # |b|
    mask close
    mask has_nan


cdef inline vec modulus(vec re, vec im) noexcept nogil:
    """large·√(1 + (small/large)²), in which no square overflows or underflows."""
    cdef vec x = magnitude(re), y = magnitude(im), infinity = splat(INFINITY)
    cdef vec large = where(less(x, y), y, x), small = where(less(x, y), x, y)
    cdef vec ratio = where(equal(small, splat(0)), small, small / large)
    cdef mask is_infinite = equal(x, infinity) | equal(y, infinity)
    return where(is_infinite, infinity, large * sqrt(fma(ratio, ratio, splat(1))))


cdef inline ComplexGap gap_between(
    Complex a, Complex b, vec rtol, vec atol, bint equal_nan
) noexcept nogil:
    cdef mask a_is_nan = is_nan(a.re) | is_nan(a.im), b_is_nan = is_nan(b.re) | is_nan(b.im)
    cdef ComplexGap gap
    gap.distance, gap.size = modulus(a.re - b.re, a.im - b.im), modulus(b.re, b.im)
    gap.close = less_equal(gap.distance, atol + rtol * gap.size) & is_finite(b.re) & is_finite(b.im)
    gap.close |= equal(a.re, b.re) & equal(a.im, b.im)
    if equal_nan:
        gap.close |= a_is_nan & b_is_nan
    gap.has_nan = a_is_nan | b_is_nan
    return gap


cdef inline mask exactly_close(
    const Pairs* pairs, const Reader* reader, Py_ssize_t i
) noexcept nogil:
    out_of_line()
    return gap_between(
        Complex(vector_at(reader, A, i), vector_at(reader, A_IMAG, i)),
        Complex(vector_at(reader, B, i), vector_at(reader, B_IMAG, i)),
        vector_at(reader, RTOL, i), vector_at(reader, ATOL, i), pairs.equal_nan,
    ).close


cdef inline mask close_at(const Pairs* pairs, const Reader* reader, Py_ssize_t i) noexcept nogil:
    """`exactly_close`, in a third of the time unless squares leave some lane in doubt.

    The margin covers every rounding, and what the squares lose to underflow. A square that
    overflows, or a NaN, fails both tests.
    """
    cdef vec b_re = vector_at(reader, B, i), b_im = vector_at(reader, B_IMAG, i)
    cdef vec re = vector_at(reader, A, i) - b_re, im = vector_at(reader, A_IMAG, i) - b_im
    cdef vec rtol = vector_at(reader, RTOL, i), atol = vector_at(reader, ATOL, i), zero = splat(0)
    cdef vec rounding = splat(16 / two_to(MANTISSA_BITS))
    cdef vec underflow = splat(1e-18 if sizeof(real) == 4 else 1e-150)  # its square is just normal
    cdef vec square = fma(re, re, im * im)
    cdef vec limit = fma(rtol, sqrt(fma(b_re, b_re, b_im * b_im)), atol)
    cdef vec margin = fma(limit, rounding, fma(rtol, underflow, underflow))
    cdef vec low = limit - margin, high = limit + margin
    cdef mask close = less(square, low * magnitude(low)) | (equal(re, zero) & equal(im, zero))
    cdef mask sure = (close | less(high * high, square)) & less_equal(zero, rtol)
    if lane_bits(~(sure & less_equal(zero, atol))):
        return exactly_close(pairs, reader, i)
    return close


cdef inline void split_tile(void* re, void* im, const char* source, Py_ssize_t n) noexcept nogil:
    cdef real parts[2]
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(&parts[0], source + 2 * i * sizeof(real), sizeof(real))
        memcpy(&parts[1], source + (2 * i + 1) * sizeof(real), sizeof(real))
        (<real*>re)[i], (<real*>im)[i] = parts[0], parts[1]


cdef inline void complex_isclose_tile(const Pairs* pairs, uint8_t* y) noexcept nogil:
    cdef Reader reader
    cdef mask close[TRUTH_MASKS]
    cdef uint8_t last[TRUTH_MASKS * LANES]
    cdef Py_ssize_t done = 0
    cdef int k
    start_reading(&reader, pairs)
    reader.format = real_format()  # which spares each load a test
    while done < pairs.count:
        for k in range(TRUTH_MASKS):
            close[k] = close_at(pairs, &reader, min(done + k * LANES, pairs.count))
        if pairs.count - done >= TRUTH_MASKS * LANES:
            store_truths(y + done, close)
        else:
            store_truths(last, close)
            memcpy(y + done, last, pairs.count - done)
        done += TRUTH_MASKS * LANES
