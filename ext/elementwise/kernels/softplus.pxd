# softplus(x) = log(1 + exp(x)) = max(x, 0) + log(1 + e), where e = exp(-|x|). Nothing cancels, and
# neither e nor the logarithm is rounded on the way. The logarithm is taken as in log1p.pxd.
#
# Largest float32 error: 0.785 ULP at -87.38711, or 0.767 at -87.562164 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks
from math.arithmetic cimport MANTISSA_BITS, Sum, clamp, exact_sum, exactly
from math.exp cimport EXP_UNDERFLOW, Scaled, scaled_exp
from math.gates cimport gate_size
from math.table_log cimport Factored, factor_for_log, table_log
from runtime.inlining cimport out_of_line
from simd cimport LANES, bits, fma, less, load, mask, maximum, real, scale, splat, store, vec, where

cdef enum:
    SATURATION = MANTISSA_BITS  # from here on, softplus(x) rounds to x and softplus(-x) to exp(-x)


cdef inline Sum exp_of_minus(vec a) noexcept nogil:
    """Past SATURATION there is no low part, which would underflow."""
    cdef Scaled e = scaled_exp(exactly(-a))
    cdef vec high = fma(e.high, e.growth, e.high), low = fma(e.high, e.growth, e.high - high)
    low = where(less(a, splat(SATURATION)), low, splat(0))
    return Sum(scale(high, e.power), scale(low, e.power))


cdef inline Sum log_one_plus(Sum e) noexcept nogil:
    cdef vec u = splat(1) + e.high
    cdef Factored factored = factor_for_log(bits(u))
    cdef mask near_zero = less(e.high, splat(1 / 64.0))
    cdef vec lost = where(near_zero, splat(0), e.high - (u - splat(1)))
    factored.r = where(near_zero, e.high, factored.r)
    return table_log(factored, (lost + e.low) / u)


cdef inline void softplus_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Sum[BLOCK_VECTORS] parts
    cdef Sum total
    cdef vec value, result
    cdef Py_ssize_t i
    for i in range(vectors):
        parts[i] = exp_of_minus(gate_size(load(x + i * LANES), EXP_UNDERFLOW, SATURATION))
    for i in range(vectors):
        parts[i] = log_one_plus(parts[i])
    for i in range(vectors):
        value = load(x + i * LANES)
        total = exact_sum(clamp(value, 0, SATURATION), parts[i].high)
        result = maximum(value, total.high + (total.low + parts[i].low))
        store(y + i * LANES, where(less(value, splat(EXP_UNDERFLOW)), splat(0), result))


cdef inline void softplus_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    map_blocks(softplus_block, x, y, n)
