# Attention's masks. Booleans are read as reals too: 0 hides a key, and 1 adds nothing.

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY

from math.convert cimport load_some, real_format, store_some
from rows.kernels.staging cimport as_reals
from rows.problem cimport Vector
from rows.tile cimport RowSpan
from runtime.formats cimport BFLOAT16, BOOL, FLOAT16, FLOAT64, SWAPPED, Format
from runtime.inlining cimport out_of_line
from simd cimport LANES, equal, lane_bits, less_equal, real, splat, vec, where

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctz"(unsigned bits)
    int leading_zeros "__builtin_clz"(unsigned bits)


cdef inline real lowest_of(Format format) noexcept nogil:
    format &= ~SWAPPED
    if format == BOOL:
        return 0
    if format == FLOAT16:
        return -65504
    if format == BFLOAT16:
        return -255 * 2.0 ** 120
    return <real>-DBL_MAX if format == FLOAT64 and sizeof(real) == 8 else -FLT_MAX


cdef inline vec load_within(const real* row, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    return load_some(real_format(), <const char*>(row + at), end - at)


cdef inline unsigned lanes_within(Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    return (<unsigned>1 << min(end - at, <Py_ssize_t>LANES)) - 1


cdef inline unsigned open_lanes(
    const real* mask, Py_ssize_t at, Py_ssize_t end, real lowest
) noexcept nogil:
    return ~lane_bits(less_equal(load_within(mask, at, end), splat(lowest))) & lanes_within(at, end)


cdef inline RowSpan span_above(
    const real* mask, Py_ssize_t keys, real lowest, real neutral
) noexcept nogil:
    cdef Py_ssize_t first = 0, end = (keys - 1) // LANES * LANES, at
    while first < keys and not open_lanes(mask, first, keys, lowest):
        first += LANES
    if first >= keys:
        return RowSpan(0, 0, lowest, True)
    first += trailing_zeros(open_lanes(mask, first, keys, lowest))
    while not open_lanes(mask, end, keys, lowest):
        end -= LANES
    end += 32 - leading_zeros(open_lanes(mask, end, keys, lowest))
    for at from first <= at < end by LANES:
        if ~lane_bits(equal(load_within(mask, at, end), splat(neutral))) & lanes_within(at, end):
            return RowSpan(first, end, lowest, False)
    return RowSpan(first, end, lowest, True)


cdef inline RowSpan find_span(const Vector* mask, Py_ssize_t keys, char* scratch) noexcept nogil:
    """The format's minimum hides a key, unless no key would be left."""
    out_of_line()
    cdef const real* row = as_reals(<real*>scratch, mask.data, mask.step, keys, mask.format)
    cdef RowSpan span = span_above(row, keys, lowest_of(mask.format), mask.format == BOOL)
    if span.end == 0 and mask.format != BOOL:
        return span_above(row, keys, -INFINITY, 0)
    return span


cdef inline void apply_mask(
    real* scores, const Vector* mask, Py_ssize_t count, real lowest, real* scratch
) noexcept nogil:
    out_of_line()
    cdef const real* row = as_reals(scratch, mask.data, mask.step, count, mask.format)
    cdef vec neutral = splat(mask.format == BOOL), added, score
    cdef Py_ssize_t at
    for at from 0 <= at < count by LANES:
        added = load_within(row, at, count)
        score = load_within(scores, at, count) + (added - neutral)
        score = where(less_equal(added, splat(lowest)), splat(-INFINITY), score)
        store_some(real_format(), <char*>(scores + at), score, count - at)
