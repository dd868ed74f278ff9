# What the two kernels for a few rows of a share. They read a large b once, where it lies.
#
# A slice of b stays in registers while every row of a meets it, and the chains wait in L1 for the
# next slice: those of every row for one vector of columns, then those for the next vector.
# a is in panels of as many rows as it has, so that one pointer reaches all that a slice needs.

from gemm.block cimport Block
from gemm.kernels.finish cimport broadcast
from math.convert cimport bytes_of, real_format
from math.copy cimport panel_offset
from math.matrix cimport PANEL_BYTES
from simd cimport REGISTERS, fma, keep_order, opaque, prefetch, splat, vec

cdef extern from *:
    """
    #define SLICE (REGISTERS == 32 && sizeof(real) == 4 ? 16 : 8)
    """
    enum: SLICE  # vectors: at most half the registers, and no deeper than a panel of a

cdef enum:
    BYTES_AHEAD = 256  # of the prefetches, in each of a slice's runs of memory


cdef inline const char* a_at(const Block* block, Py_ssize_t p) noexcept nogil:
    return block.a.data + panel_offset(p, block.rows * PANEL_BYTES, real_format())


cdef inline void start_chains(const Block* block, Py_ssize_t vectors) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(vectors * block.rows):
        (<vec*>block.chains)[i] = splat(0)
        keep_order()  # or this becomes a memset, which is slow to start


cdef inline void four_steps(
    vec* sums, const char* a, const vec* b, int rows, int vectors, int first, Py_ssize_t depth
) noexcept nogil:
    cdef vec a_value
    cdef int q, i, j
    for q in range(first, first + 4):
        if q < depth:
            for i in range(rows):
                a_value = broadcast(a + i * PANEL_BYTES + bytes_of(q))
                for j in range(vectors):
                    sums[i * vectors + j] = fma(a_value, b[q * vectors + j], sums[i * vectors + j])
            if rows > 1:
                keep_order()


cdef inline void extend_strip(
    vec* chains, Py_ssize_t all_rows, const char* a, const vec* b, int rows, int vectors,
    Py_ssize_t depth,
) noexcept nogil:
    cdef vec sums[12]
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = chains[j * all_rows + i]
    # GCC would not unroll one loop over all the steps, and b would then leave the registers.
    four_steps(sums, a, b, rows, vectors, 0, depth)
    if depth > 4:
        four_steps(sums, a, b, rows, vectors, 4, depth)
    if SLICE > 8 and depth > 8:
        four_steps(sums, a, b, rows, vectors, 8, depth)
        four_steps(sums, a, b, rows, vectors, 12, depth)
    for i in range(rows):
        for j in range(vectors):
            chains[j * all_rows + i] = sums[i * vectors + j]


cdef inline void extend_chains(
    vec* chains, const char* a, const vec* b, Py_ssize_t rows, int vectors, Py_ssize_t depth
) noexcept nogil:
    """By a slice that is `vectors` wide."""
    cdef int strip = REGISTERS // 4, tall = strip + strip // 2
    cdef Py_ssize_t left = rows
    while vectors > 1:
        extend_strip(chains, rows, a, b, 1, vectors, depth)
        chains, a, left = chains + 1, a + PANEL_BYTES, left - 1
        if left == 0:
            return
    # One chain would wait for each FMA, so a strip of rows runs side by side. Half a strip would
    # take as long as a whole one, so it joins another.
    while left >= 3 * strip or (left > strip and left & strip // 2):
        extend_strip(chains, rows, a, b, tall, 1, depth)
        chains, a, left = chains + tall, opaque(a + tall * PANEL_BYTES), left - tall
    while left >= strip:
        extend_strip(chains, rows, a, b, strip, 1, depth)
        chains, a, left = chains + strip, opaque(a + strip * PANEL_BYTES), left - strip
    if strip > 4 and left & 4:
        extend_strip(chains, rows, a, b, 4, 1, depth)
        chains, a = chains + 4, a + 4 * PANEL_BYTES
    if left & 2:
        extend_strip(chains, rows, a, b, 2, 1, depth)
        chains, a = chains + 2, a + 2 * PANEL_BYTES
    if left & 1:
        extend_strip(chains, rows, a, b, 1, 1, depth)


cdef inline void prefetch_lines(const char* source, Py_ssize_t step, int count) noexcept nogil:
    cdef int _line
    for _line in range(count):
        prefetch(source)
        source = opaque(source + step)
