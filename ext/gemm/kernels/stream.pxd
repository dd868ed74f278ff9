# A few rows of a against a large row-major b, of `real` or 16-bit floats, at most CHAIN deep.
#
# A tile would walk down b's columns, a new page at every step. Here b is read once, along a few of
# its rows at a time, and the chains wait in L1 for the next few.

from gemm.block cimport Block
from gemm.kernels.finish cimport address, broadcast, finish
from math.convert cimport bytes_of, load_some, real_format
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from simd cimport LANES, fma, splat, vec

cdef enum:
    STREAM_DEPTH = 4
    STREAM_VECTORS = 2


cdef inline void extend_chains(
    const Block* block, vec* chains, Py_ssize_t p, int depth, Py_ssize_t column, int vectors,
    Py_ssize_t count, Format format,
) noexcept nogil:
    """`chains` holds, for each vector of columns, the chains of every row."""
    cdef const char* b = block.b.data + p * block.b.row_step + column * item_size(format)
    cdef const char* a = address(&block.a, 0, p)
    cdef vec b_part[2 * STREAM_DEPTH][STREAM_VECTORS]
    cdef vec sums[STREAM_VECTORS]
    cdef Py_ssize_t i
    cdef int q, j
    for q in range(depth):
        for j in range(vectors):
            b_part[q][j] = load_some(
                format, b + q * block.b.row_step + j * LANES * item_size(format), count
            )
    for i in range(block.rows):
        for j in range(vectors):
            sums[j] = chains[j * block.rows + i]
        for q in range(depth):
            for j in range(vectors):
                sums[j] = fma(broadcast(a + bytes_of(q)), b_part[q][j], sums[j])
        for j in range(vectors):
            chains[j * block.rows + i] = sums[j]
        a += block.a.row_step


cdef inline void sweep(const Block* block, Py_ssize_t p, int depth, Format format) noexcept nogil:
    cdef vec* chains = <vec*>block.chains
    cdef Py_ssize_t column = 0
    while column + STREAM_VECTORS * LANES <= block.columns:
        extend_chains(block, chains, p, depth, column, STREAM_VECTORS, LANES, format)
        chains += STREAM_VECTORS * block.rows
        column += STREAM_VECTORS * LANES
    while column < block.columns:
        extend_chains(block, chains, p, depth, column, 1, block.columns - column, format)
        chains += block.rows
        column += LANES


cdef inline void sweep_all(const Block* shared, Format format) noexcept nogil:
    cdef Block block = shared[0]  # a copy, which the compiler knows that stores leave alone
    cdef Py_ssize_t p = 0
    if block.rows == 1:  # no vector of b is used twice, so registers do not limit the depth
        while p + 2 * STREAM_DEPTH <= block.depth:
            sweep(&block, p, 2 * STREAM_DEPTH, format)
            p += 2 * STREAM_DEPTH
    while p + STREAM_DEPTH <= block.depth:
        sweep(&block, p, STREAM_DEPTH, format)
        p += STREAM_DEPTH
    while p < block.depth:
        sweep(&block, p, 1, format)
        p += 1


cdef inline void multiply_stream(const Block* block) noexcept nogil:
    cdef Py_ssize_t vectors = (block.columns + LANES - 1) // LANES, i, j
    cdef vec* chains = <vec*>block.chains
    cdef vec chain
    for i in range(vectors * block.rows):
        chains[i] = splat(0)
    if block.b.format == FLOAT16:
        sweep_all(block, FLOAT16)
    elif block.b.format == BFLOAT16:
        sweep_all(block, BFLOAT16)
    else:
        sweep_all(block, real_format())
    for i in range(block.rows):
        for j in range(vectors):
            chain = chains[j * block.rows + i]
            finish(block, &chain, 1, 1, i, j * LANES)
