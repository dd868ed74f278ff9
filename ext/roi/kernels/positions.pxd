# Where a sample falls along one axis of the map, by the rule that every operator here shares.

from simd cimport less, less_equal, mask, maximum, minimum, real, splat, vec, where


cdef inline vec whole_part(vec x) noexcept nogil:
    """floor(x) for x >= 0. Adding 1/eps rounds away the fraction; larger values have none."""
    cdef vec big = splat(2.0 ** 23 if sizeof(real) == 4 else 2.0 ** 52)
    cdef vec shift = where(less(x, big), big, splat(0))
    cdef vec nearest = (x + shift) - shift
    return nearest - where(less(x, nearest), splat(1), splat(0))


cdef inline vec clamped(vec x, vec last) noexcept nogil:
    return minimum(maximum(x, splat(0)), last)


cdef inline mask is_inside(vec x, vec limit) noexcept nogil:
    return less_equal(splat(-1), x) & less_equal(x, limit)
