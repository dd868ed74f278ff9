# erf(x) is a piecewise polynomial of |x| in float32, and a step from an anchor in float64.
#
# Largest float32 error: 0.770 ULP at 1.0348225e-38, or 0.770 at 1.0348225e-38 without FMA.

from elementwise.kernels.blocks cimport BLOCK_VECTORS, map_blocks, map_vectors
from math.anchors cimport AnchorTable, Place, place_evenly, value_at
from math.arithmetic cimport times_sign
from math.small_tables cimport SmallTable, odd_function
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, real, splat, store, vec

cdef extern from "math/coefficients.h" nogil:
    const SmallTable ERF
    const real ERF_BOOST  # of the table, so that only the last step can underflow
    const AnchorTable ERF_ANCHORS


cdef inline vec erf_vector(vec x) noexcept nogil:
    return odd_function(ERF, x) / splat(ERF_BOOST)


cdef inline void erf_block(const real* x, real* y, Py_ssize_t vectors) noexcept nogil:
    out_of_line()
    cdef Place[BLOCK_VECTORS] places
    cdef Py_ssize_t i
    for i in range(vectors):
        place_evenly(&places[i], load(x + i * LANES))
    for i in range(vectors):
        store(y + i * LANES, times_sign(value_at(ERF_ANCHORS, &places[i]), load(x + i * LANES)))


cdef inline void erf_tile(const real* x, real* y, Py_ssize_t n) noexcept nogil:
    if sizeof(real) == 4:
        map_vectors(erf_vector, x, y, n)
    else:
        map_blocks(erf_block, x, y, n)
