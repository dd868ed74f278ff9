# The micro-kernel. A tile of the result stays in registers; for each k, every row of the tile
# multiplies one broadcast value of a by the same few vectors of b.
#
# b is in panels of `real` and the depth is at most CHAIN. A strip of a's rows stays in L1 while it
# meets every panel. Edges, and blocks of a few rows or columns, get tiles of their own size.


cdef inline Py_ssize_t panel_offset(
    Py_ssize_t column, Py_ssize_t panel_step, Format format
) noexcept nogil:
    return <size_t>column // PANEL * panel_step + <size_t>column % PANEL * item_size(format)


cdef inline void run_chains(
    const Block* block, vec* sums, int rows, int vectors, Py_ssize_t row, Py_ssize_t column,
    Format format, Py_ssize_t tail,
) noexcept nogil:
    cdef const char* a = address(&block.a, row, 0)
    cdef const char* b = block.b.data + panel_offset(column, block.panel_step, format)
    cdef vec b_row[CHAINS_IN_FLIGHT]
    cdef vec a_value
    cdef Py_ssize_t p
    cdef int i, j
    for p in range(block.depth):
        for j in range(vectors):
            b_row[j] = load_some(
                format, b + panel_offset(j * LANES, block.panel_step, format),
                tail if j == vectors - 1 else LANES,
            )
        for i in range(rows):
            a_value = broadcast(a + i * block.a.row_step + bytes_of(p))
            for j in range(vectors):
                sums[i * vectors + j] = fma(a_value, b_row[j], sums[i * vectors + j])
        b += block.b.row_step


cdef inline void tile(
    const Block* block, int rows, int vectors, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    cdef Py_ssize_t tail = block.columns - column - (vectors - 1) * LANES
    cdef vec sums[MAX_ACCUMULATORS]
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(0)
    if tail >= LANES or block.padded:
        run_chains(block, sums, rows, vectors, row, column, real_format(), LANES)
    else:
        run_chains(block, sums, rows, vectors, row, column, real_format(), tail)
    finish(block, sums, rows, vectors, row, column)


cdef inline void strip(const Block* block, int rows, Py_ssize_t row) noexcept nogil:
    cdef int wide = CHAINS_IN_FLIGHT if rows == 1 else 4
    cdef Py_ssize_t column = 0, left
    if rows <= 3 and wide > NR_VECTORS:
        while column + wide * LANES <= block.columns:
            tile(block, rows, wide, row, column)
            column += wide * LANES
    while block.columns - column > (NR_VECTORS - 1) * LANES:
        tile(block, rows, NR_VECTORS, row, column)
        column += NR_VECTORS * LANES
    left = block.columns - column
    if NR_VECTORS > 3 and left > 2 * LANES:
        tile(block, rows, 3, row, column)
    elif NR_VECTORS > 2 and left > LANES:
        tile(block, rows, 2, row, column)
    elif NR_VECTORS > 1 and left > 0:
        tile(block, rows, 1, row, column)


cdef void multiply_tiles(const Block* block) noexcept nogil:
    cdef Py_ssize_t row = 0, rows
    if HAS_FMA and block.columns <= LANES:
        while row + CHAINS_IN_FLIGHT <= block.rows:
            tile(block, CHAINS_IN_FLIGHT, 1, row, 0)
            row += CHAINS_IN_FLIGHT
    while row < block.rows:
        rows = block.rows - row
        if rows > MR:
            # Two middling strips keep more chains in flight than a full one and a sliver.
            rows = MR if rows >= 2 * MR else (rows + 1) // 2
        if rows == MR:
            strip(block, MR, row)
        elif rows == 1:
            strip(block, 1, row)
        elif rows == 2:
            strip(block, 2, row)
        elif rows == 3:
            strip(block, 3, row)
        elif MR > 4 and rows == 4:
            strip(block, 4, row)
        elif MR > 5:
            strip(block, 5, row)
        row += rows
