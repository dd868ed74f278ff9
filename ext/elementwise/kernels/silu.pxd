# silu(x) = x sigmoid(x): see math/gates.pxd.
#
# Largest float32 error: 0.778 ULP at 0.73137236, or 1.119 at -11.566291 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport MANTISSA_BITS, exactly
from math.exp cimport Scaled, scaled_exp
from math.gates cimport gate_size, gated
from math.logistic cimport one_over_one_plus
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, real, store, vec

cdef extern from "math/coefficients.h" nogil:
    const real SILU_UNDERFLOW


cdef inline void silu_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] a
    cdef Scaled[BLOCK_VECTORS] e
    cdef Py_ssize_t i
    for i in range(vectors):
        a[i] = gate_size(load(x + i * LANES), SILU_UNDERFLOW, MANTISSA_BITS)
        e[i] = scaled_exp(exactly(a[i]))
    for i in range(vectors):
        store(y + i * LANES, gated(load(x + i * LANES), a[i], one_over_one_plus(e[i])))


cdef inline void silu_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(silu_block, x, y, n)
