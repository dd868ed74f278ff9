# With a = |x|, sigmoid(-a) = 1 / (1 + exp(a)), and sigmoid(a) = 1 - sigmoid(-a).
#
# Largest float32 error: 0.787 ULP at -87.464066, or 0.805 at -87.466995 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport MANTISSA_BITS, exactly
from math.exp cimport EXP_UNDERFLOW, Scaled, rounded_or_zero, scaled_exp
from math.gates cimport gate_size
from math.logistic cimport one_over_one_plus
from runtime.inlining cimport out_of_line
from simd cimport LANES, less, load, real, splat, store, vec, where


cdef inline void sigmoid_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Scaled[BLOCK_VECTORS] e
    cdef vec value, lower
    cdef Py_ssize_t i
    for i in range(vectors):
        e[i] = scaled_exp(exactly(gate_size(load(x + i * LANES), EXP_UNDERFLOW, MANTISSA_BITS)))
    for i in range(vectors):
        value = load(x + i * LANES)
        lower = rounded_or_zero(one_over_one_plus(e[i]), less(value, splat(EXP_UNDERFLOW)))
        store(y + i * LANES, where(less(value, splat(0)), lower, splat(1) - lower))


cdef inline void sigmoid_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(sigmoid_block, x, y, n)
