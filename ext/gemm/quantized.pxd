# Quantised matrices, and the library's entries for them. docs/quantized.md has the arithmetic.
#
# A quantised matrix is a `Packed` whose format is INT8. Its panels follow one another, and each has
# PANEL_COLUMNS columns and all of k, as one block after another:
#
#     | the 16 columns' scales, as float32               |     Each line has 64 bytes.
#     | minus the sum of each column's codes, as int32   |
#     | column 0, k = 0..3 | column 1, k = 0..3 | ...    |     A block has 16 lines of codes, but
#     | column 0, k = 4..7 | column 1, k = 4..7 | ...    |     the last only as many as it needs.
#     | ...                                              |     Zeros pad k and n.
#
# The layout is the same on every target, and needs no alignment.

from libc.stdint cimport int8_t

from gemm.problem cimport Arranged, Packed
from math.matrix cimport PANEL_BYTES, Matrix
from runtime cimport Status, Watch
from tiling.arithmetic cimport ceil_div
from tiling.quantized cimport QuantizedPlan, QuantizedProduct

cdef enum:
    CODE_BLOCK = 64  # values of k that share a scale. Changing it changes the bits of results.
    PANEL_COLUMNS = PANEL_BYTES // 4
    SUMS_AT = PANEL_BYTES  # in a block
    CODES_AT = 2 * PANEL_BYTES
    BLOCK_BYTES = CODES_AT + CODE_BLOCK * PANEL_COLUMNS

# The next two fill `to.panels`, and return INVALID_ARGUMENT for values that they cannot hold.
# b holds one of the four floats, and must be finite in float32.
cdef extern Status quantize "tw_private_quantize"(
    const Packed* to, const Matrix* b, Watch* watch
) noexcept nogil

# The stored form is row-major, with a row of scales for each block. Codes are from -127 to 127,
# and scales are finite and not negative.
cdef extern Status load_codes "tw_private_load_codes"(
    const Packed* to, const int8_t* codes, const float* scales
) noexcept nogil

cdef extern void store_codes "tw_private_store_codes"(
    const Packed* b, int8_t* codes, float* scales
) noexcept nogil

cdef extern void dequantize "tw_private_dequantize"(const Packed* b, float* out) noexcept nogil

# For a product whose b is quantised. Its alpha and beta are 1, its addend is a bias, and its result
# is not FLOAT64. Gives the sizes to plan for.
cdef extern QuantizedProduct quantized_sizes "tw_private_quantized_sizes"(
    const Arranged* arranged
) noexcept nogil

# Returns OK, INTERRUPTED, or OUT_OF_MEMORY with nothing written.
cdef extern Status quantized_gemm "tw_private_quantized_gemm"(
    const Arranged* arranged, const QuantizedPlan* plan
) noexcept nogil


cdef inline Py_ssize_t panel_bytes(Py_ssize_t k) noexcept nogil:
    return ceil_div(k, CODE_BLOCK) * CODES_AT + ceil_div(k, 4) * PANEL_BYTES


cdef inline Py_ssize_t quantized_bytes(Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    """Or -1, if no memory could hold them."""
    if (<double>k + CODE_BLOCK) * (<double>n + PANEL_COLUMNS) > 2.0 ** 61:
        return 0 if k == 0 or n == 0 else -1
    return panel_bytes(k) * ceil_div(n, PANEL_COLUMNS)


cdef inline char* block_at(const Packed* b, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The block that holds this element."""
    return b.panels + column // PANEL_COLUMNS * panel_bytes(b.k) + row // CODE_BLOCK * BLOCK_BYTES
