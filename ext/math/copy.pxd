# Copies between the caller's matrices, in any format and layout, and scratch of `real`.
#
# `read_matrix` and `write_matrix` are large. A family calls each from one function of its own.

from math.convert cimport (
    STAGED_ITEMS, gather, load_as, load_some, real_format, store_some, write_run,
)
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at
from runtime.formats cimport BFLOAT16, FLOAT16, INT32, Format, item_size
from simd cimport (
    LANES, load_transposed, prefetch, prefetch_far, real, splat, store, transpose, vec,
)

cdef enum:
    PANEL = PANEL_BYTES // sizeof(real)  # columns
    ROWS_READ_TOGETHER = 4
    ROWS_AHEAD = 8  # short rows, far apart, get no help from the CPU's own prefetcher

# Options of a copy, which combine into its `style`. That is a constant, so that a family compiles
# only the loops that it asks for.
cdef enum:
    PADDED = 1  # reading fills each row's last vector with zeros; otherwise it stops with the row
    PREFETCH_NEXT_ROWS = 2  # a transposing copy fetches the rows below these, for the next call
    FAST_INT32 = 4  # INT32 gets vector loops, as the floats have
    PREFETCH_NEXT_COLUMNS = 8  # a transposing copy fetches the columns that it takes next
    SHORT_COLUMNS = 16  # writing transposes columns of `real` that fill only part of a vector


cdef inline Py_ssize_t panel_offset(
    Py_ssize_t column, Py_ssize_t panel_step, Format format
) noexcept nogil:
    return <size_t>column // PANEL * panel_step + <size_t>column % PANEL * item_size(format)


cdef inline char* panel_address(const Panels* to, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return to.data + row * to.row_step + panel_offset(column, to.panel_step, real_format())


cdef inline void put(char* to, vec v, Py_ssize_t columns, int style) noexcept nogil:
    store_some(real_format(), to, v, LANES if style & PADDED else columns)


cdef inline void load_square(
    vec* square, const char* source, Py_ssize_t step, Py_ssize_t runs, Py_ssize_t length,
    Format format,
) noexcept nogil:
    """Transposed: run i goes to lane i of each vector. What the runs do not cover is 0."""
    cdef int i
    if format == real_format() and runs >= LANES and length >= LANES:
        load_transposed(square, source, step)
        return
    for i in range(LANES):
        square[i] = load_some(format, source + i * step, length) if i < runs else splat(0)
    transpose(square)


cdef inline void read_some_rows(
    const Panels* to, const Matrix* source, Py_ssize_t row, int rows, Py_ssize_t columns,
    Format format, int style,
) noexcept nogil:
    cdef Py_ssize_t size = item_size(format), step = source.row_step, column = 0
    cdef const char* at = source.data + row * step
    cdef char* panel = to.data + row * to.row_step
    cdef vec part
    cdef int i, j
    while column + PANEL <= columns:
        for i in range(rows):
            prefetch(at + (i + ROWS_AHEAD) * step)
            for j in range(PANEL // LANES):
                part = load_as(format, at + i * step + j * LANES * size)
                store(panel + i * to.row_step + j * sizeof(vec), part)
        panel += to.panel_step
        at += PANEL * size
        column += PANEL
    while column < columns:
        for i in range(rows):
            part = load_some(format, at + i * step, columns - column)
            put(panel + i * to.row_step, part, columns - column, style)
        panel += sizeof(vec)
        at += LANES * size
        column += LANES


cdef inline void read_rows(
    Panels to, Matrix source, Py_ssize_t rows, Py_ssize_t columns, Format format, int style
) noexcept nogil:
    cdef Py_ssize_t row = 0
    while row + ROWS_READ_TOGETHER <= rows:
        read_some_rows(&to, &source, row, ROWS_READ_TOGETHER, columns, format, style)
        row += ROWS_READ_TOGETHER
    while row < rows:
        read_some_rows(&to, &source, row, 1, columns, format, style)
        row += 1


cdef inline void copy_square(
    const Panels* reals, const Matrix* outer, Py_ssize_t row, Py_ssize_t column, Py_ssize_t rows,
    Py_ssize_t columns, Format format, int style, bint writing,
) noexcept nogil:
    cdef char* first = outer.data + row * item_size(format) + column * outer.column_step
    cdef char* corner = panel_address(reals, row, column)
    cdef vec square[LANES]
    cdef int i
    if writing:
        load_square(square, corner, reals.row_step, rows, columns, real_format())
        for i in range(LANES):
            if i < columns:
                store_some(format, first + i * outer.column_step, square[i], rows)
    else:
        load_square(square, first, outer.column_step, columns, rows, format)
        for i in range(LANES):
            if i < rows:
                put(corner + i * reals.row_step, square[i], columns, style)


cdef inline void copy_columns(
    Panels reals, Matrix outer, Py_ssize_t rows, Py_ssize_t columns, Format format, int style,
    bint writing,
) noexcept nogil:
    """Transposes LANES x LANES squares, for a matrix whose columns are contiguous."""
    cdef Py_ssize_t row, column = 0
    cdef int i
    while column < columns:
        row = 0
        while row + LANES <= rows and column + LANES <= columns:
            for i in range(LANES if style & PREFETCH_NEXT_ROWS else 0):
                prefetch(starting_at(outer, rows + row, column + i).data)
            for i in range(LANES if style & PREFETCH_NEXT_COLUMNS else 0):
                prefetch_far(starting_at(outer, row, column + LANES + i).data)
            copy_square(&reals, &outer, row, column, LANES, LANES, format, style, writing)
            row += LANES
        while row < rows:
            copy_square(
                &reals, &outer, row, column, rows - row, columns - column, format, style, writing
            )
            row += LANES
        column += LANES


cdef inline void read_anything(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns, int style
) noexcept nogil:
    cdef real run[STAGED_ITEMS]
    cdef Matrix staged = Matrix(<char*>run, 0, sizeof(real), real_format())
    cdef Panels part = to[0]
    cdef Py_ssize_t row, column = 0, count
    while column < columns:
        count = min(columns - column, <Py_ssize_t>STAGED_ITEMS)
        for row in range(rows):
            gather(
                run, starting_at(source[0], row, column).data, source.column_step, count,
                source.format,
            )
            part.data = panel_address(to, row, column)
            read_rows(part, staged, 1, count, real_format(), style)
        column += count


cdef inline void read_vectors(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns, Format format,
    int style,
) noexcept nogil:
    if source.column_step == item_size(format):
        read_rows(to[0], source[0], rows, columns, format, style)
    else:
        copy_columns(to[0], source[0], rows, columns, format, style, False)


cdef inline void read_matrix(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns, int style
) noexcept nogil:
    cdef Py_ssize_t size = item_size(source.format)
    cdef bint has_runs = source.column_step == size or source.row_step == size
    if has_runs and source.format == real_format():
        read_vectors(to, source, rows, columns, real_format(), style)
    elif has_runs and source.format == FLOAT16:
        read_vectors(to, source, rows, columns, FLOAT16, style)
    elif has_runs and source.format == BFLOAT16:
        read_vectors(to, source, rows, columns, BFLOAT16, style)
    elif has_runs and source.format == INT32 and style & FAST_INT32:
        read_vectors(to, source, rows, columns, INT32, style)
    else:
        read_anything(to, source, rows, columns, style)


cdef inline void write_matrix(
    const Matrix* to, const char* reals, Py_ssize_t row_step, Py_ssize_t rows, Py_ssize_t columns,
    int style,
) noexcept nogil:
    """From contiguous rows, to a format that `store_as` takes."""
    cdef Panels source = Panels(<char*>reals, row_step, PANEL_BYTES)
    cdef Py_ssize_t size = item_size(to.format), row
    cdef char* run
    cdef bint few = rows < LANES
    if style & SHORT_COLUMNS and to.format == real_format():
        few = 3 * rows <= LANES or rows == 1
    if to.row_step != size or few or (to.column_step == size and columns > 1):
        for row in range(rows):
            run = starting_at(to[0], row, 0).data
            prefetch(run + ROWS_AHEAD * to.row_step)
            prefetch(run + ROWS_AHEAD * to.row_step + PANEL_BYTES)
            write_run(run, to.column_step, <real*>(reals + row * row_step), columns, to.format)
    elif to.format == FLOAT16:
        copy_columns(source, to[0], rows, columns, FLOAT16, style, True)
    elif to.format == BFLOAT16:
        copy_columns(source, to[0], rows, columns, BFLOAT16, style, True)
    elif to.format == INT32 and style & FAST_INT32:
        copy_columns(source, to[0], rows, columns, INT32, style, True)
    else:
        copy_columns(source, to[0], rows, columns, real_format(), style, True)
