# erfcinv(x) = erfinv(1 - x): see math/inverse_erf.pxd. min(x, 2 - x) is exact.
#
# Largest float32 error: 0.666 ULP at 1.1235479e-7, or 0.668 at 1.593516e-28 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks, map_vectors
from math.arithmetic cimport exactly, ordered_sum, rounded_product, times_sign
from math.inverse_erf cimport ERFINV_BODY, ERFINV_TAIL_START, place_by_q, size_at, with_tails
from math.small_tables cimport head_and_polynomial
from runtime.inlining cimport out_of_line
from simd cimport LANES, ivec, load, minimum, real, splat, store, vec


cdef inline vec erfcinv_vector(vec x) noexcept nogil:
    cdef vec q = minimum(x, splat(2) - x)
    cdef vec size = rounded_product(
        ordered_sum(splat(1), -q), head_and_polynomial(ERFINV_BODY, exactly(q))
    )
    return times_sign(with_tails(size, q, ERFINV_TAIL_START), splat(1) - x)


cdef inline void erfcinv_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef ivec[BLOCK_VECTORS] starts
    cdef vec[BLOCK_VECTORS] d, q
    cdef vec value
    cdef Py_ssize_t i
    for i in range(vectors):
        value = load(x + i * LANES)
        q[i] = minimum(value, splat(2) - value)
        d[i] = place_by_q(&starts[i], q[i]) - q[i]
    for i in range(vectors):
        value = size_at(&starts[i], d[i], q[i])
        store(y + i * LANES, times_sign(value, splat(1) - load(x + i * LANES)))


cdef inline void erfcinv_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    if sizeof(real) == 4:
        map_vectors(erfcinv_vector, x, y, n)
    else:
        map_blocks(erfcinv_block, x, y, n)
