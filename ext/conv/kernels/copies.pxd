# Copies of short runs of `real`, into a window and out of the sums. They write nothing past a row.

from libc.string cimport memcpy

from math.convert cimport bytes_of, load_some, real_format, store_some
from math.copy cimport copy_columns
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from simd cimport LANES, load, load_first, real, splat, store, store_first, vec


cdef inline void copy_rows(
    Matrix to, Matrix source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t tail = columns % LANES, whole = bytes_of(columns - tail), _row, at
    for _row in range(rows):
        at = 0
        while at < whole:
            store(to.data + at, load(source.data + at))
            at += sizeof(vec)
        if tail:
            store_first(to.data + whole, load_first(source.data + whole, tail), tail)
        to.data += to.row_step
        source.data += source.row_step


cdef inline vec even_lanes(vec low, vec high) noexcept nogil:
    """The compiler makes this a shuffle."""
    cdef real both[2 * LANES]
    cdef real even[LANES]
    cdef int i
    store(both, low)
    store(both + LANES, high)
    for i in range(LANES):
        even[i] = both[2 * i]
    return load(even)


cdef inline void copy_every_other(
    Matrix to, Matrix source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Py_ssize_t tail = (columns - 1) % LANES + 1, whole = bytes_of(columns - tail), _row, at
    cdef const char* pair
    cdef vec low, high
    for _row in range(rows):
        at = 0
        while at < whole:
            pair = source.data + 2 * at
            store(to.data + at, even_lanes(load(pair), load(pair + sizeof(vec))))
            at += sizeof(vec)
        pair = source.data + 2 * whole
        low = high = load_some(real_format(), pair, 2 * tail - 1)
        if 2 * tail - 1 > LANES:
            high = load_first(pair + sizeof(vec), 2 * tail - 1 - LANES)
        store_some(real_format(), to.data + whole, even_lanes(low, high), tail)
        to.data += to.row_step
        source.data += source.row_step


cdef inline bint copy_reals(
    const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    if source.format != real_format():
        return False
    if source.column_step == sizeof(real):
        if to.row_step == source.row_step == bytes_of(columns):
            rows, columns = 1, rows * columns
        copy_rows(to[0], source[0], rows, columns)
    elif source.row_step == sizeof(real):
        copy_columns(
            Panels(to.data, to.row_step, PANEL_BYTES), source[0], rows, columns, real_format(), 0,
            False,
        )
    elif source.column_step == 2 * sizeof(real):
        copy_every_other(to[0], source[0], rows, columns)
    else:
        return False
    return True


cdef inline void scale_reals(
    const Matrix* shared_to, const Matrix* shared_source, const char* factors, Py_ssize_t rows,
    Py_ssize_t columns,
) noexcept nogil:
    cdef Matrix to = shared_to[0], source = shared_source[0]  # which stores cannot change
    cdef Py_ssize_t tail = columns % LANES, whole = bytes_of(columns - tail), _row, at
    cdef vec last = load_first(factors + whole, tail)
    for _row in range(rows):
        at = 0
        while at < whole:
            store(to.data + at, load(source.data + at) * load(factors + at))
            at += sizeof(vec)
        if tail:
            store_first(to.data + whole, load_first(source.data + whole, tail) * last, tail)
        to.data += to.row_step
        source.data += source.row_step


cdef inline void clear_reals(const Matrix* to, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t step = to.row_step, column = 0, row
    cdef char* data = to.data
    while column < columns:  # downwards, or the compiler would call memset for each short row
        for row in range(rows):
            store_some(real_format(), data + row * step, splat(0), columns - column)
        data += sizeof(vec)
        column += LANES


cdef inline void scatter_reals(
    const Matrix* shared_to, const Matrix* shared_source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Matrix to = shared_to[0], source = shared_source[0]  # which stores cannot change
    cdef Py_ssize_t _row, i
    for _row in range(rows):
        for i in range(columns):
            memcpy(to.data + i * to.column_step, source.data + i * source.column_step, sizeof(real))
        to.data += to.row_step
        source.data += source.row_step
