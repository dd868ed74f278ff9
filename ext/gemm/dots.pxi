# One row of a against a column-major b, of `real` or 16-bit floats, of any depth.
#
# A dot product would spread k across the lanes, and so add in another order. Instead, squares of b
# are transposed in registers, and each lane keeps one column's chain.

cdef enum:
    CHAINS_SIDE_BY_SIDE = 3


cdef inline vec extend_dots(
    vec chain, const char* a, const char* b, Py_ssize_t step, Py_ssize_t columns, Py_ssize_t depth,
    Format format,
) noexcept nogil:
    cdef vec square[LANES]
    cdef int q
    load_square(square, b, step, columns, depth, format)
    for q in range(LANES):
        if q < depth:
            chain = fma(broadcast(a + bytes_of(q)), square[q], chain)
    return chain


cdef inline vec add_chains(
    vec total, const Block* block, Py_ssize_t p, int count, Py_ssize_t depth, Py_ssize_t column,
    Py_ssize_t columns, Format format,
) noexcept nogil:
    """Runs `count` successive chains side by side, since one alone waits for each FMA."""
    cdef Py_ssize_t step = block.b.column_step, size = item_size(format)
    cdef const char* a = address(&block.a, 0, p)
    cdef const char* b = block.b.data + column * step + p * size
    cdef const char* ahead = b + count * CHAIN * size
    cdef vec chains[CHAINS_SIDE_BY_SIDE]
    cdef int j, q
    if p + count * CHAIN >= block.depth:
        ahead = block.b.data + (column + LANES) * step
    for j in range(count):
        chains[j] = splat(0)
    while depth >= LANES:
        for q in range(LANES):
            if q < columns:
                prefetch(ahead + q * step)
        ahead += count * LANES * size
        for j in range(count):
            chains[j] = extend_dots(
                chains[j], a + bytes_of(j * CHAIN), opaque(b + j * CHAIN * size), step, columns,
                LANES, format,
            )
        a += bytes_of(LANES)
        b += LANES * size
        depth -= LANES
    if depth:
        chains[0] = extend_dots(chains[0], a, b, step, columns, depth, format)
    for j in range(count):
        total += chains[j]
    return total


cdef inline void dots(
    const Block* block, Py_ssize_t column, Py_ssize_t columns, Format format
) noexcept nogil:
    cdef vec total = splat(-0.0)  # the one number that changes nothing it is added to
    cdef Block rest = block[0]
    cdef Py_ssize_t p = 0
    if block.partial.data != NULL:
        total = load_some(real_format(), address(&block.partial, 0, column), columns)
    # From memory, LANES unbroken streams matter more than the latency of the FMAs.
    while block.b_in_cache and p + CHAINS_SIDE_BY_SIDE * CHAIN <= block.depth:
        total = add_chains(total, block, p, CHAINS_SIDE_BY_SIDE, CHAIN, column, columns, format)
        p += CHAINS_SIDE_BY_SIDE * CHAIN
    while p < block.depth:
        total = add_chains(
            total, block, p, 1, min(block.depth - p, <Py_ssize_t>CHAIN), column, columns, format
        )
        p += CHAIN
    rest.partial.data = NULL
    finish(&rest, &total, 1, 1, 0, column)


cdef inline void all_dots(const Block* block, Format format) noexcept nogil:
    cdef Py_ssize_t column = 0
    while column + LANES <= block.columns:
        dots(block, column, LANES, format)
        column += LANES
    if column < block.columns:
        dots(block, column, block.columns - column, format)


cdef void multiply_dots(const Block* block) noexcept nogil:
    if block.b.format == FLOAT16:
        all_dots(block, FLOAT16)
    elif block.b.format == BFLOAT16:
        all_dots(block, BFLOAT16)
    else:
        all_dots(block, real_format())
