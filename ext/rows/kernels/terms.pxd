# What the kernels of a reduction sum: the rows of a tile, or their squares.

from math.convert cimport bytes_of, gather, load_as, real_format, value_at
from math.matrix cimport Matrix
from rows.kernels.softmax cimport scale_row
from runtime.formats cimport BFLOAT16, FLOAT16, Format, is_half
from simd cimport BLOCK_LANES, LANES, load_transposed_blocks, real, store, vec

# The sums go to an array of reals, [sheet][row], with room for a vector after its end.
cdef struct Terms:
    Matrix x  # the first sheet
    const char* x_end  # as in the problem
    Py_ssize_t sheet_step, sheets, rows, length
    bint squares
    real zoom  # a power of two that multiplies each element first; unless it is 1, they are copied


cdef inline void copy_terms(
    real* to, const Terms* terms, const char* source, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    """May write up to a vector too many."""
    cdef Format format = terms.x.format
    cdef const char* end = terms.x_end
    cdef vec columns[BLOCK_LANES]
    cdef Py_ssize_t at
    if is_half(format) and step == 2 and source + 2 * (count + LANES) <= end:
        for at from 0 <= at < count by LANES:  # `gather` is slow to stop within a vector
            store(to + at, load_as(FLOAT16 if format == FLOAT16 else BFLOAT16, source + 2 * at))
    elif format == real_format() and bytes_of(1) < step and source + count * step + 16 <= end:
        for at from 0 <= at <= count - LANES by LANES:  # a transposed block's first column
            load_transposed_blocks(columns, source + at * step, step, 1)
            store(to + at, columns[0])
        for at in range(count // LANES * LANES, count):
            to[at] = value_at(source + at * step, real_format())
    else:
        gather(to, source, step, count, format)
    if terms.zoom != 1:
        scale_row(to, to, count, terms.zoom)
