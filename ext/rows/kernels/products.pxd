# Attention's two matrix products, queries by keys and weights by values, from one micro-kernel.

from runtime.inlining cimport out_of_line
from simd cimport LANES, REGISTERS, fma, load, real, splat, store, vec
from tiling.attention cimport QUERY_GROUP

cdef enum:
    STRIP_VECTORS = REGISTERS // 8
    STRIP = STRIP_VECTORS * LANES  # the columns of one product
    CHAIN_LENGTH = 128  # part of the order of summation

# c = a b, or c += a b, where each element of a b is a chain of fused multiply-adds from +0.
# `b` has whole vectors and a step in bytes. The pitches are in reals.
cdef struct RowProduct:
    const real* a
    const char* b
    real* c
    Py_ssize_t a_pitch, b_step, c_pitch, depth
    bint adds


cdef inline void multiply_group(const RowProduct* product, int rows, int vectors) noexcept nogil:
    cdef vec sums[QUERY_GROUP][STRIP_VECTORS]
    cdef vec b[STRIP_VECTORS]
    cdef const real* a = product.a
    cdef const char* b_row = product.b
    cdef real* c = product.c
    cdef Py_ssize_t a_pitch = product.a_pitch, b_step = product.b_step, c_pitch = product.c_pitch
    cdef Py_ssize_t step
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i][j] = splat(0)
    for step in range(product.depth):
        for j in range(vectors):
            b[j] = load(b_row + j * sizeof(vec))
        for i in range(rows):
            for j in range(vectors):
                sums[i][j] = fma(splat(a[i * a_pitch + step]), b[j], sums[i][j])
        b_row += b_step
    if product.adds:
        for i in range(rows):
            for j in range(vectors):
                sums[i][j] = load(c + i * c_pitch + j * LANES) + sums[i][j]
    for i in range(rows):
        for j in range(vectors):
            store(c + i * c_pitch + j * LANES, sums[i][j])


cdef inline void multiply_rows(RowProduct product, Py_ssize_t rows, int vectors) noexcept nogil:
    cdef Py_ssize_t done
    while rows > 0:
        if rows >= QUERY_GROUP:
            multiply_group(&product, QUERY_GROUP, vectors)
            done = QUERY_GROUP
        elif rows == 4:
            multiply_group(&product, 4, vectors)
            done = 4
        elif rows >= 3:
            multiply_group(&product, 3, vectors)
            done = 3
        elif rows == 2:
            multiply_group(&product, 2, vectors)
            done = 2
        else:
            multiply_group(&product, 1, vectors)
            done = 1
        rows -= done
        product.a += done * product.a_pitch
        product.c += done * product.c_pitch


cdef inline void multiply(
    const RowProduct* product, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """At most STRIP columns, rounded up to whole vectors."""
    out_of_line()
    if columns <= LANES:
        multiply_rows(product[0], rows, 1)
    elif STRIP_VECTORS == 2 or columns <= 2 * LANES:
        multiply_rows(product[0], rows, 2)
    elif columns <= 3 * LANES:
        multiply_rows(product[0], rows, 3)
    else:
        multiply_rows(product[0], rows, STRIP_VECTORS)
