# Brings the caller's rows within the kernels' reach, as contiguous reals.

from math.convert cimport bytes_of, gather, real_format
from math.copy cimport PADDED, read_matrix, write_matrix
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from runtime.formats cimport Format
from runtime.inlining cimport out_of_line
from simd cimport real
from tiling.arithmetic cimport round_up

cdef enum:
    LINE = PANEL_BYTES // sizeof(real)


cdef inline bint is_ready(Format format, Py_ssize_t step) noexcept nogil:
    return format == real_format() and step == sizeof(real)


cdef inline const real* as_reals(
    real* scratch, const char* source, Py_ssize_t step, Py_ssize_t count, Format format
) noexcept nogil:
    """Perhaps unaligned, so only for vector loads."""
    if is_ready(format, step):
        return <const real*>source
    gather(scratch, source, step, count, format)
    return scratch


cdef inline Py_ssize_t staggered(Py_ssize_t length) noexcept nogil:
    """Room for a row: an odd number of cache lines, so that rows fall in different sets."""
    return round_up(length, LINE) | LINE


cdef inline void stage(
    real* to, Py_ssize_t pitch, Matrix source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """Fills each row's last vector with zeros."""
    out_of_line()
    cdef Panels panels = Panels(<char*>to, bytes_of(pitch), PANEL_BYTES)
    read_matrix(&panels, &source, rows, columns, PADDED)


cdef inline void unstage(
    Matrix to, const real* source, Py_ssize_t pitch, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    write_matrix(&to, <const char*>source, bytes_of(pitch), rows, columns, 0)
