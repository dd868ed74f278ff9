# Compares 64-bit integers that are too large for float64 to tell apart.

from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport memcpy

from elementwise.comparison cimport A, ATOL, B, RTOL, Values
from elementwise.problem cimport ElementwiseProblem
from runtime.formats cimport BOOL, SWAPPED, UINT8, Format, is_float, item_size

cdef extern from * nogil:
    ctypedef long long int128 "__int128"
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)


cdef inline bint has_huge(Values reals, Py_ssize_t count) noexcept nogil:
    cdef const uint64_t* words = <const uint64_t*>reals.data
    cdef uint64_t found = 0, below = (<uint64_t>(1023 + 53) << 52) - 1  # the bits just under 2**53
    cdef Py_ssize_t i
    for i in range(1 if reals.is_single else count):
        found |= below - (words[i] << 1 >> 1)
    return found >> 63


cdef inline bint lost_digits(
    const ElementwiseProblem* problem, const Values* inputs, Py_ssize_t count
) noexcept nogil:
    """Whether a and b are both integers, and some were rounded on their way to `inputs`."""
    cdef Format a = problem.operands[A].format, b = problem.operands[B].format
    if is_float(a) or is_float(b):
        return False
    return (item_size(a) == 8 and has_huge(inputs[A], count)) or (
        item_size(b) == 8 and has_huge(inputs[B], count)
    )


cdef inline int128 integer_at(const Values* values, Py_ssize_t i) noexcept nogil:
    cdef Format format = values.format & ~SWAPPED
    cdef Py_ssize_t size = item_size(format), unused = 64 - 8 * size
    cdef const char* source = values.data + (0 if values.is_single else i * size)
    cdef uint64_t word = 0
    if size == 8:
        memcpy(&word, source, 8)
    else:
        memcpy(&word, source, size)
    word = swap_bytes(word) if values.format & SWAPPED else word << unused
    if format == BOOL:
        return word != 0
    if format >= UINT8:
        return word >> unused
    return <int64_t>word >> unused


cdef inline double distance_between(int128 a, int128 b) noexcept nogil:
    cdef int128 size = a - b if a > b else b - a
    return <double><uint64_t>size if size >> 64 == 0 else <double>size


cdef inline double tolerance_at(const Values* values, Py_ssize_t i) noexcept nogil:
    cdef double value
    memcpy(&value, values.data + (0 if values.is_single else i * sizeof(value)), sizeof(value))
    return value


cdef inline void compare_integers(const Values* inputs, uint8_t* y, Py_ssize_t n) noexcept nogil:
    """a and b are in their own formats, and the tolerances in float64."""
    cdef int128 a, b
    cdef double relative
    cdef Py_ssize_t i
    for i in range(n):
        a, b = integer_at(&inputs[A], i), integer_at(&inputs[B], i)
        relative = tolerance_at(&inputs[RTOL], i) * distance_between(b, 0)
        y[i] = a == b or distance_between(a, b) <= tolerance_at(&inputs[ATOL], i) + relative


cdef inline void subtract_integers(
    const Values* inputs, double* distances, double* sizes, Py_ssize_t n
) noexcept nogil:
    """Writes |a - b| and |b|, each rounded once."""
    cdef int128 b
    cdef Py_ssize_t i
    for i in range(n):
        b = integer_at(&inputs[B], i)
        distances[i] = distance_between(integer_at(&inputs[A], i), b)
        sizes[i] = distance_between(b, 0)
