# erfinv(x): see math/inverse_erf.pxd.
#
# Largest float32 error: 0.752 ULP at 1.3226551e-38, or 0.751 at 1.2550517e-38 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks, map_vectors
from math.arithmetic cimport Sum, exactly, ordered_sum, rounded_product, times_sign, two_to
from math.inverse_erf cimport ERFINV_BODY, ERFINV_TAIL_START, place_by_q, size_at, with_tails
from math.small_tables cimport head_and_polynomial
from runtime.inlining cimport out_of_line
from simd cimport LANES, ivec, load, magnitude, real, splat, store, vec


cdef inline vec erfinv_vector(vec x) noexcept nogil:
    cdef vec a = magnitude(x), boost = splat(two_to(60))  # so only the last product underflows
    cdef Sum q = ordered_sum(splat(1), -a)
    cdef vec size = rounded_product(exactly(a * boost), head_and_polynomial(ERFINV_BODY, q)) / boost
    return times_sign(with_tails(size, q.high, ERFINV_TAIL_START), x)


cdef inline void erfinv_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef ivec[BLOCK_VECTORS] starts
    cdef vec[BLOCK_VECTORS] d, q
    cdef vec a
    cdef Py_ssize_t i
    for i in range(vectors):
        a = magnitude(load(x + i * LANES))
        q[i] = splat(1) - a
        d[i] = a - (splat(1) - place_by_q(&starts[i], q[i]))
    for i in range(vectors):
        store(y + i * LANES, times_sign(size_at(&starts[i], d[i], q[i]), load(x + i * LANES)))


cdef inline void erfinv_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    if sizeof(real) == 4:
        map_vectors(erfinv_vector, x, y, n)
    else:
        map_blocks(erfinv_block, x, y, n)
