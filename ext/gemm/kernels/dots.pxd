# One row of a against a column-major b, of `real` or 16-bit floats, of any depth.
#
# A dot product would spread k across the lanes, and so add in another order. Instead, squares of b
# are transposed in registers, and each lane keeps one column's chain.

from gemm.block cimport CHAIN, Block
from gemm.kernels.finish cimport add_scaled, address, broadcast, finish
from math.convert cimport bytes_of, real_format
from math.copy cimport load_square
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, opaque, prefetch, splat, vec

# One chain would wait for each FMA, so a few run side by side: those of neighbouring vectors of
# columns, or else the successive chains of one.
cdef enum:
    SIDE_BY_SIDE = 3
    SUCCESSIVE = 2  # a third would outrun the prefetches


cdef inline vec extend_dots(
    vec chain, const char* a, const char* b, Py_ssize_t step, Py_ssize_t columns, Py_ssize_t depth,
    Format format,
) noexcept nogil:
    cdef vec square[LANES]
    cdef int q
    load_square(square, opaque(b), step, columns, depth, format)
    for q in range(LANES):
        if q < depth:
            chain = fma(broadcast(a + bytes_of(q)), square[q], chain)
    return chain


cdef inline void add_chains(
    vec* totals, const Block* block, int vectors, int successive, Py_ssize_t p, Py_ssize_t column,
    Py_ssize_t columns, Format format,
) noexcept nogil:
    """Either `vectors` or `successive` is 1, and successive chains are whole."""
    cdef Py_ssize_t step = block.b.column_step, size = item_size(format)
    cdef Py_ssize_t depth = CHAIN if successive > 1 else min(block.depth - p, <Py_ssize_t>CHAIN)
    cdef Py_ssize_t a_gap = bytes_of(CHAIN) if successive > 1 else 0
    cdef Py_ssize_t b_gap = CHAIN * size if successive > 1 else LANES * step
    cdef const char* a = address(&block.a, 0, p)
    cdef const char* b = block.b.data + column * step + p * size
    cdef const char* ahead = b + successive * CHAIN * size
    cdef vec chains[SIDE_BY_SIDE]
    cdef int count = vectors * successive, j
    if p + successive * CHAIN >= block.depth:
        ahead = block.b.data + (column + LANES) * step
    for j in range(count):
        chains[j] = splat(0)
    while depth >= LANES:
        for j in range(LANES):
            if vectors == 1 and j < columns:
                prefetch(ahead + j * step)
        for j in range(count):
            chains[j] = extend_dots(
                chains[j], a + j * a_gap, b + j * b_gap, step, columns, LANES, format
            )
        ahead += successive * LANES * size
        a += bytes_of(LANES)
        b += LANES * size
        depth -= LANES
    for j in range(count):
        if depth:
            chains[j] = end_dots(chains[j], a, b + j * b_gap, step, columns, depth, format)
        totals[j % vectors] += chains[j]


cdef inline vec end_dots(
    vec chain, const char* a, const char* b, Py_ssize_t step, Py_ssize_t columns, Py_ssize_t depth,
    Format format,
) noexcept nogil:
    """Less than a square: one copy of the code serves every format."""
    out_of_line()
    return extend_dots(chain, a, b, step, columns, depth, format)


cdef inline void dots(
    const Block* block, int vectors, Py_ssize_t column, Py_ssize_t columns, Format format
) noexcept nogil:
    cdef vec totals[SIDE_BY_SIDE]
    cdef Block rest = block[0]
    cdef Py_ssize_t p = 0
    cdef int j
    for j in range(vectors):
        totals[j] = splat(-0.0)  # the one number that changes nothing it is added to
    if block.partial.data != NULL:
        add_scaled(totals, 1, vectors, columns, address(&block.partial, 0, column), 0, 1)
    while vectors == 1 and block.b_in_cache and p + SUCCESSIVE * CHAIN <= block.depth:
        add_chains(totals, block, 1, SUCCESSIVE, p, column, columns, format)
        p += SUCCESSIVE * CHAIN
    while p < block.depth:
        add_chains(totals, block, vectors, 1, p, column, columns, format)
        p += CHAIN
    rest.partial.data = NULL
    finish(&rest, totals, 1, vectors, 0, column)


cdef inline void all_dots(const Block* block, Format format) noexcept nogil:
    cdef Py_ssize_t column = 0
    # Columns a multiple of 2 KB apart would evict each other from L1. And from memory, a few
    # unbroken streams matter more than the latency of the FMAs.
    if block.b_in_cache and block.b.column_step % 2048:
        while column + SIDE_BY_SIDE * LANES <= block.columns:
            dots(block, SIDE_BY_SIDE, column, LANES, format)
            column += SIDE_BY_SIDE * LANES
    while column + LANES <= block.columns:
        dots(block, 1, column, LANES, format)
        column += LANES
    if column < block.columns:
        dots(block, 1, column, block.columns - column, format)


cdef inline void multiply_dots(const Block* block) noexcept nogil:
    if block.b.format == FLOAT16:
        all_dots(block, FLOAT16)
    elif block.b.format == BFLOAT16:
        all_dots(block, BFLOAT16)
    else:
        all_dots(block, real_format())
