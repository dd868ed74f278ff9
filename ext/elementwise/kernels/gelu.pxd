# gelu(x) = x ndtr(x): see math/gates.pxd. With a = |x|:
#
#     ndtr(-a) = exp(-a**2 / 2 + piecewise polynomial(a)) / 2
#
# Largest float32 error: 0.852 ULP at 0.33380386, or 1.704 at -6.8321404 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport Sum, exactly
from math.exp cimport Scaled, scaled_gaussian
from math.gates cimport gate_size, gated
from math.small_tables cimport SmallTable, head_and_polynomial
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, real, splat, store, vec

cdef extern from "math/coefficients.h" nogil:
    const SmallTable NORMAL_EXPONENT


cdef inline void gelu_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] a
    cdef Sum[BLOCK_VECTORS] exponents
    cdef vec half
    cdef Scaled twice_tail
    cdef Py_ssize_t i
    for i in range(vectors):
        a[i] = gate_size(load(x + i * LANES), -NORMAL_EXPONENT.limit, 9)
        exponents[i] = head_and_polynomial(NORMAL_EXPONENT, exactly(a[i]))
    for i in range(vectors):
        half = splat(0.5) * a[i]
        twice_tail = scaled_gaussian(half, a[i], exponents[i])
        store(y + i * LANES, gated(load(x + i * LANES), half, twice_tail))


cdef inline void gelu_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(gelu_block, x, y, n)
