# x (1 + tanh(z / 2)) / 2 = x sigmoid(z), where z = sqrt(8 / pi) (x + 0.044715 x**3).
#
# An absolute error in z is a relative one in the lower tail, so z is kept to twice the precision.
#
# Largest float32 error: 0.781 ULP at 0.30362278, or 1.127 at -1.8214338 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport Sum, exact_product, fma_cancelling
from math.exp cimport Scaled, scaled_exp
from math.gates cimport gate_size, gated
from math.logistic cimport one_over_one_plus
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, real, splat, store, vec

cdef extern from "math/coefficients.h" nogil:
    const real GELU_TANH_UNDERFLOW
    const real GELU_LINEAR_HIGH, GELU_LINEAR_LOW, GELU_CUBIC_HIGH, GELU_CUBIC_LOW


cdef inline Sum logit_of_gate(vec a) noexcept nogil:
    cdef vec linear = splat(GELU_LINEAR_HIGH), cubic = splat(GELU_CUBIC_HIGH)
    cdef Sum square = exact_product(a, a)
    cdef vec slope = fma(cubic, square.high, linear)
    cdef vec slope_error = fma(splat(GELU_CUBIC_LOW), square.high, splat(GELU_LINEAR_LOW))
    slope_error = fma(cubic, square.low, slope_error)
    slope_error = slope_error + fma_cancelling(cubic, square.high, linear - slope)
    cdef Sum z = exact_product(a, slope)
    return Sum(z.high, fma(a, slope_error, z.low))


cdef inline void gelu_tanh_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef vec[BLOCK_VECTORS] a
    cdef Scaled[BLOCK_VECTORS] e
    cdef Py_ssize_t i
    for i in range(vectors):
        a[i] = gate_size(load(x + i * LANES), GELU_TANH_UNDERFLOW, 8)
        e[i] = scaled_exp(logit_of_gate(a[i]))
    for i in range(vectors):
        store(y + i * LANES, gated(load(x + i * LANES), a[i], one_over_one_plus(e[i])))


cdef inline void gelu_tanh_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(gelu_tanh_block, x, y, n)
