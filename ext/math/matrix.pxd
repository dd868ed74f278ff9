# Two-dimensional views of memory.

from runtime.formats cimport Format

cdef enum:
    PANEL_BYTES = 64

# Steps are in bytes and may be anything. The data needs no alignment.
cdef struct Matrix:
    char* data
    Py_ssize_t row_step, column_step
    Format format

# Reals, in groups of columns one cache line wide. A row-major matrix is the case where a panel
# starts right beside the one before. Otherwise a walk down a panel is in order of address:
#
#          panel 0     panel 1     panel 2
#        +-----------+-----------+-------+---+
#        | 0  1 .. 15| . . . . . | . . . | 0 |     The numbers are the order in memory.
#        |16 17 .. 31| . . . . . | . . . | 0 |     The last panel is padded with zeros.
#        |32 ..      | . . . . . | . . . | 0 |
#        +-----------+-----------+-------+---+
cdef struct Panels:
    char* data
    Py_ssize_t row_step, panel_step


cdef inline Matrix starting_at(Matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    matrix.data += row * matrix.row_step + column * matrix.column_step
    return matrix


cdef inline Matrix transposed(Matrix matrix) noexcept nogil:
    return Matrix(matrix.data, matrix.column_step, matrix.row_step, matrix.format)
