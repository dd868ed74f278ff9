# What the kernels of a reduction sum: the rows of a tile, or their squares.

from math.convert cimport gather
from math.matrix cimport Matrix
from rows.kernels.softmax cimport scale_row
from simd cimport real

# The sums go to an array of reals, [sheet][row], with room for a vector after its end.
cdef struct Terms:
    Matrix x  # the first sheet
    Py_ssize_t sheet_step, sheets, rows, length
    bint squares
    real zoom  # a power of two that multiplies each element first; unless it is 1, they are copied


cdef inline void copy_terms(
    real* to, const Terms* terms, const char* source, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    gather(to, source, step, count, terms.x.format)
    if terms.zoom != 1:
        scale_row(to, to, count, terms.zoom)
