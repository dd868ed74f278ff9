# Copies between the caller's matrices, in any format and layout, and scratch of `real`.
#
# b is packed in panels one cache line wide, so that a tile reads it in order of address. A matrix
# packed ahead has the panels of its first CHAIN rows, then those of the next CHAIN, and so on.
#
#          panel 0     panel 1     panel 2
#        +-----------+-----------+-------+---+
#    k   | 0  1 .. 15| . . . . . | . . . | 0 |     The numbers are the order in memory.
#    |   |16 17 .. 31| . . . . . | . . . | 0 |     The last panel is padded with zeros.
#    v   |32 ..      | . . . . . | . . . | 0 |
#        +-----------+-----------+-------+---+
#
# Blocks of a and of the addend go through the same code, to panels that lie side by side.

cdef enum:
    ROWS_READ_TOGETHER = 4


cdef inline char* panel_address(const Panels* to, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return to.data + row * to.row_step + panel_offset(column, to.panel_step, real_format())


cdef inline void read_some_rows(
    const Panels* to, const Matrix* source, Py_ssize_t row, int rows, Py_ssize_t columns,
    Format format,
) noexcept nogil:
    cdef Py_ssize_t size = item_size(format), step = source.row_step, column = 0
    cdef const char* at = source.data + row * step
    cdef char* panel = to.data + row * to.row_step
    cdef int i, j
    while column + PANEL <= columns:
        for i in range(rows):
            prefetch(at + (i + 2 * ROWS_READ_TOGETHER) * step)
            for j in range(PANEL // LANES):
                store(
                    panel + i * to.row_step + j * sizeof(vec),
                    load_as(format, at + i * step + j * LANES * size),
                )
        panel += to.panel_step
        at += PANEL * size
        column += PANEL
    while column < columns:
        for i in range(rows):
            store(panel + i * to.row_step, load_some(format, at + i * step, columns - column))
        panel += sizeof(vec)
        at += LANES * size
        column += LANES


cdef inline void read_rows(
    Panels to, Matrix source, Py_ssize_t rows, Py_ssize_t columns, Format format
) noexcept nogil:
    cdef Py_ssize_t row = 0
    while row + ROWS_READ_TOGETHER <= rows:
        read_some_rows(&to, &source, row, ROWS_READ_TOGETHER, columns, format)
        row += ROWS_READ_TOGETHER
    while row < rows:
        read_some_rows(&to, &source, row, 1, columns, format)
        row += 1


cdef inline void read_square(
    const Panels* to, const Matrix* source, Py_ssize_t row, Py_ssize_t column, Py_ssize_t rows,
    Py_ssize_t columns, Format format,
) noexcept nogil:
    cdef const char* first = source.data + row * item_size(format) + column * source.column_step
    cdef char* corner = panel_address(to, row, column)
    cdef vec square[LANES]
    cdef int i
    load_square(square, first, source.column_step, columns, rows, format)
    for i in range(LANES):
        if i < rows:
            store(corner + i * to.row_step, square[i])


cdef inline void read_columns(
    Panels to, Matrix source, Py_ssize_t rows, Py_ssize_t columns, Format format
) noexcept nogil:
    cdef Py_ssize_t row, column = 0
    while column < columns:
        row = 0
        while row + LANES <= rows and column + LANES <= columns:
            read_square(&to, &source, row, column, LANES, LANES, format)
            row += LANES
        while row < rows:
            read_square(&to, &source, row, column, rows - row, columns - column, format)
            row += LANES
        column += LANES


cdef void read_anything(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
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
            read_rows(part, staged, 1, count, real_format())
        column += count


cdef inline void read_floats(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns, Format format
) noexcept nogil:
    if source.column_step == item_size(format):
        read_rows(to[0], source[0], rows, columns, format)
    elif source.row_step == item_size(format):
        read_columns(to[0], source[0], rows, columns, format)
    else:
        read_anything(to, source, rows, columns)


cdef void read_block(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """Fills each row's last vector with zeros."""
    if source.format == real_format():
        read_floats(to, source, rows, columns, real_format())
    elif source.format == FLOAT16:
        read_floats(to, source, rows, columns, FLOAT16)
    elif source.format == BFLOAT16:
        read_floats(to, source, rows, columns, BFLOAT16)
    else:
        read_anything(to, source, rows, columns)


cdef void write_columns(
    const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """Transposes a few columns at a time, so that `to` is written in runs."""
    cdef real runs[LANES][STAGED_ITEMS]
    cdef Panels staged = Panels(<char*>runs, sizeof(runs[0]), PANEL_BYTES)
    cdef Matrix part
    cdef Py_ssize_t row = 0, column, count, width, j
    while row < rows:
        count = min(rows - row, <Py_ssize_t>STAGED_ITEMS)
        column = 0
        while column < columns:
            width = min(columns - column, <Py_ssize_t>LANES)
            part = transposed(starting_at(source[0], row, column))
            read_block(&staged, &part, width, count)
            for j in range(width):
                scatter(
                    starting_at(to[0], row, column + j).data, to.row_step, runs[j], count, to.format
                )
            column += width
        row += count


cdef void write_block(
    const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """`source` holds `real` in contiguous rows."""
    cdef Py_ssize_t size = item_size(to.format), row
    if to.row_step == size and rows >= LANES and (to.column_step != size or columns == 1):
        write_columns(to, source, rows, columns)
        return
    for row in range(rows):
        scatter(
            starting_at(to[0], row, 0).data, to.column_step, <real*>address(source, row, 0),
            columns, to.format,
        )
