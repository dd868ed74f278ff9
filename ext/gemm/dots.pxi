# One row of a against a column-major b, of `real` or 16-bit floats, of any depth.
#
# A dot product would spread k across the lanes, and so add in another order. Instead, squares of b
# are transposed in registers, and each lane keeps one column's chain.


cdef inline vec extend_dots(
    vec chain, const char* a, const char* b, Py_ssize_t step, Py_ssize_t columns, Py_ssize_t depth,
    Format format,
) noexcept nogil:
    cdef vec square[LANES]
    cdef int q
    for q in range(LANES):
        square[q] = load_some(format, b + q * step, depth) if q < columns else splat(0)
    transpose(square)
    for q in range(LANES):
        if q < depth:
            chain = fma(broadcast(a + bytes_of(q)), square[q], chain)
    return chain


cdef inline void dots(
    const Block* block, Py_ssize_t column, int vectors, Py_ssize_t count, Format format
) noexcept nogil:
    cdef Py_ssize_t step = block.b.column_step, size = item_size(format), p = 0, end
    cdef const char* b = block.b.data + column * step
    cdef Block rest = block[0]
    cdef vec chains[2]
    cdef vec sums[2]
    cdef int j
    for j in range(vectors):
        sums[j] = splat(-0.0)  # the one number that changes nothing it is added to
        if block.partial.data != NULL:
            sums[j] = load_some(real_format(), address(&block.partial, 0, column + j * LANES), count)
    while p < block.depth:
        end = min(p + CHAIN, block.depth)
        for j in range(vectors):
            chains[j] = splat(0)
        while p + LANES <= end:
            for j in range(vectors):
                chains[j] = extend_dots(
                    chains[j], address(&block.a, 0, p), b + j * LANES * step + p * size, step,
                    count, LANES, format,
                )
            p += LANES
        for j in range(vectors):
            if p < end:
                chains[j] = extend_dots(
                    chains[j], address(&block.a, 0, p), b + j * LANES * step + p * size, step,
                    count, end - p, format,
                )
            sums[j] += chains[j]
        p = end
    rest.partial.data = NULL
    finish(&rest, sums, 1, vectors, 0, column)


cdef inline void all_dots(const Block* block, Format format) noexcept nogil:
    cdef Py_ssize_t column = 0
    while column + 2 * LANES <= block.columns:
        dots(block, column, 2, LANES, format)
        column += 2 * LANES
    while column < block.columns:
        dots(block, column, 1, block.columns - column, format)
        column += LANES


cdef void multiply_dots(const Block* block) noexcept nogil:
    if block.b.format == FLOAT16:
        all_dots(block, FLOAT16)
    elif block.b.format == BFLOAT16:
        all_dots(block, BFLOAT16)
    else:
        all_dots(block, real_format())
