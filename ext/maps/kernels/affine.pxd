# The last step of batch norm and group norm, with four numbers for each channel:
#
#     y = fma(x * zoom - centre, scale, shift)
#
# The zoom is a power of two, and is 1 unless a group's squares would overflow or underflow.

from math.convert cimport bytes_of, gather, load_some, real_format, scatter, store_some
from math.matrix cimport Matrix
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, real, splat, vec
from tiling.arithmetic cimport round_up

cdef enum:
    STAGED = 256  # elements of a strided run that are copied at a time

cdef struct Affine:
    real* zooms
    real* centres
    real* scales
    real* shifts


cdef inline Py_ssize_t affine_pitch(Py_ssize_t channels) noexcept nogil:
    """A spare vector lets one be read from any channel."""
    return round_up(channels, LANES) + LANES


cdef inline size_t affine_bytes(Py_ssize_t channels) noexcept nogil:
    return bytes_of(4 * affine_pitch(channels))


cdef inline Affine affine_in(char* room, Py_ssize_t channels) noexcept nogil:
    cdef real* first = <real*>room
    cdef Py_ssize_t pitch = affine_pitch(channels)
    return Affine(first, first + pitch, first + 2 * pitch, first + 3 * pitch)


cdef inline Affine from_channel(Affine a, Py_ssize_t channel) noexcept nogil:
    return Affine(a.zooms + channel, a.centres + channel, a.scales + channel, a.shifts + channel)


cdef inline vec normalised(vec x, vec zoom, vec centre, vec scale, vec shift) noexcept nogil:
    return fma(fma(x, zoom, -centre), scale, shift)


cdef inline void map_pixels(
    char* y, const char* x, Py_ssize_t count, Affine a, Format format
) noexcept nogil:
    """Of the first channel."""
    cdef vec zoom = splat(a.zooms[0]), centre = splat(a.centres[0])
    cdef vec scale = splat(a.scales[0]), shift = splat(a.shifts[0]), v
    cdef Py_ssize_t size = item_size(format), at = 0
    while at + LANES <= count:
        v = normalised(load_some(format, x + at * size, LANES), zoom, centre, scale, shift)
        store_some(format, y + at * size, v, LANES)
        at += LANES
    if at < count:
        v = normalised(load_some(format, x + at * size, count - at), zoom, centre, scale, shift)
        store_some(format, y + at * size, v, count - at)


cdef inline vec mapped(vec x, Affine a, Py_ssize_t at) noexcept nogil:
    return normalised(
        x, load(a.zooms + at), load(a.centres + at), load(a.scales + at), load(a.shifts + at)
    )


cdef inline void map_channels(
    char* y, const char* x, Py_ssize_t count, Affine a, Format format
) noexcept nogil:
    """Of one pixel."""
    cdef Py_ssize_t size = item_size(format), at = 0
    cdef vec v
    while at + LANES <= count:
        v = mapped(load_some(format, x + at * size, LANES), a, at)
        store_some(format, y + at * size, v, LANES)
        at += LANES
    if at < count:
        v = mapped(load_some(format, x + at * size, count - at), a, at)
        store_some(format, y + at * size, v, count - at)


cdef inline void map_contiguous(
    Matrix y, Matrix x, Py_ssize_t rows, Py_ssize_t columns, Affine a, bint rows_are_pixels,
    Format format,
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows):
        if rows_are_pixels:
            map_channels(y.data + row * y.row_step, x.data + row * x.row_step, columns, a, format)
        else:
            map_pixels(
                y.data + row * y.row_step, x.data + row * x.row_step, columns, from_channel(a, row),
                format,
            )


cdef inline void map_strided(
    Matrix y, Matrix x, Py_ssize_t rows, Py_ssize_t columns, Affine a, bint rows_are_pixels
) noexcept nogil:
    cdef real staged[STAGED]
    cdef char* run = <char*>staged
    cdef Py_ssize_t row, at, count
    for row in range(rows):
        for at from 0 <= at < columns by STAGED:
            count = min(columns - at, <Py_ssize_t>STAGED)
            gather(
                staged, x.data + row * x.row_step + at * x.column_step, x.column_step, count,
                x.format,
            )
            if rows_are_pixels:
                map_channels(run, run, count, from_channel(a, at), real_format())
            else:
                map_pixels(run, run, count, from_channel(a, row), real_format())
            scatter(
                y.data + row * y.row_step + at * y.column_step, y.column_step, staged, count,
                y.format,
            )


cdef inline void map_matrix(
    Matrix y, Matrix x, Py_ssize_t rows, Py_ssize_t columns, Affine a, bint rows_are_pixels
) noexcept nogil:
    """Rows are channels and columns pixels, or the other way round. `y` may be `x`."""
    out_of_line()
    if x.format != y.format or not x.column_step == y.column_step == item_size(y.format):
        map_strided(y, x, rows, columns, a, rows_are_pixels)
    elif sizeof(real) == 4 and y.format == FLOAT16:
        map_contiguous(y, x, rows, columns, a, rows_are_pixels, FLOAT16)
    elif sizeof(real) == 4 and y.format == BFLOAT16:
        map_contiguous(y, x, rows, columns, a, rows_are_pixels, BFLOAT16)
    else:
        map_contiguous(y, x, rows, columns, a, rows_are_pixels, real_format())
