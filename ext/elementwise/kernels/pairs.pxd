# Reads the operands of a comparison a vector at a time, whether each is a run or a single element.

from libc.math cimport INFINITY

from elementwise.comparison cimport A, A_IMAG, B, PLACES, Pairs
from math.convert cimport load_as, load_first_as, real_format, value_at
from runtime.formats cimport Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, equal, less, magnitude, mask, splat, vec


cdef struct Reader:
    const char* data[<int>PLACES]
    Py_ssize_t steps[<int>PLACES]  # bytes from one element to the next
    vec singles[<int>PLACES]
    Format format  # of A and B. If it is 16 bits wide, neither is single.
    Py_ssize_t count


cdef inline void start_reading(Reader* reader, const Pairs* pairs) noexcept nogil:
    cdef int k
    reader.format, reader.count = pairs.inputs[<int>A].format, pairs.count
    for k in range(A, PLACES if pairs.is_complex else A_IMAG):
        reader.data[k], reader.steps[k] = pairs.inputs[k].data, item_size(pairs.inputs[k].format)
        if pairs.inputs[k].is_single:
            reader.singles[k] = splat(value_at(pairs.inputs[k].data, real_format()))
            reader.data[k], reader.steps[k] = <const char*>&reader.singles[k], 0


cdef inline vec ragged_vector(Format format, const char* source, Py_ssize_t count) noexcept nogil:
    out_of_line()
    return load_first_as(format, source, count)


cdef inline vec vector_at(const Reader* reader, int operand, Py_ssize_t i) noexcept nogil:
    """Lanes past the end are 0, so they are close and differ by nothing."""
    cdef Format format = reader.format if operand <= B else real_format()
    cdef const char* source = reader.data[operand] + i * reader.steps[operand]
    if reader.count - i < LANES:
        return ragged_vector(format, source, reader.count - i)
    return load_as(format, source)


cdef inline mask is_nan(vec x) noexcept nogil:
    return ~equal(x, x)


cdef inline mask is_finite(vec x) noexcept nogil:
    return less(magnitude(x), splat(INFINITY))
