"""Makes a quantised matrix, from floats or from its stored form, and reads it back."""

from libc.stdint cimport int8_t, int32_t, uint32_t
from libc.string cimport memcpy, memset

from gemm.block cimport GemmKernels
from gemm.problem cimport FAMILY_gemm, Packed
from gemm.quantized cimport (
    CODE_BLOCK, CODES_AT, PANEL_COLUMNS, SUMS_AT, block_at, quantized_bytes,
)
from gemm.quantized_block cimport ByteKernels, byte_kernels
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at
from os.resources cimport ask_for_huge_pages
from runtime cimport (
    INVALID_ARGUMENT, OK, FloatMode, Status, Watch, enter_float_mode, interrupted, kernels_of,
    leave_float_mode, run_shares,
)
from tiling.arithmetic cimport ceil_div

cdef enum:
    INFINITY_BITS = 0x7f800000  # those of every NaN and negative number are greater

cdef struct Quantizing:
    const Packed* to
    const Matrix* source
    Watch* watch
    bint is_finite

# One block of one panel, and where it lies in the matrix.
cdef struct CodeBlock:
    char* data
    Py_ssize_t row, column, depth, width


cdef inline Py_ssize_t block_count(const Packed* b) noexcept nogil:
    return ceil_div(b.k, CODE_BLOCK) * ceil_div(b.n, PANEL_COLUMNS) if b.k and b.n else 0


cdef inline CodeBlock nth_block(const Packed* b, Py_ssize_t index) noexcept nogil:
    """In the order of a row-major matrix."""
    cdef Py_ssize_t panels = ceil_div(b.n, PANEL_COLUMNS)
    cdef Py_ssize_t row = index // panels * CODE_BLOCK, column = index % panels * PANEL_COLUMNS
    return CodeBlock(
        block_at(b, row, column), row, column, min(b.k - row, <Py_ssize_t>CODE_BLOCK),
        min(b.n - column, <Py_ssize_t>PANEL_COLUMNS),
    )


cdef inline int8_t* codes_of_row(const CodeBlock* block, Py_ssize_t row) noexcept nogil:
    """They are four bytes apart."""
    return <int8_t*>block.data + CODES_AT + row // 4 * PANEL_BYTES + row % 4


cdef void quantize_blocks(void* context, Py_ssize_t _share, Py_ssize_t _core) noexcept nogil:
    cdef Quantizing* job = <Quantizing*>context
    cdef const GemmKernels* floats = <const GemmKernels*>kernels_of(FAMILY_gemm, False)
    cdef const ByteKernels* kernels = <const ByteKernels*>byte_kernels(0)
    cdef float staged[CODE_BLOCK * PANEL_COLUMNS]
    cdef Panels to = Panels(<char*>staged, PANEL_BYTES, 0)
    cdef CodeBlock block
    cdef Matrix part
    cdef Py_ssize_t index
    for index in range(block_count(job.to)):
        block = nth_block(job.to, index)
        if block.depth < CODE_BLOCK or block.width < PANEL_COLUMNS:
            memset(staged, 0, sizeof(staged))
        part = starting_at(job.source[0], block.row, block.column)
        floats.read(&to, &part, block.depth, block.width)
        job.is_finite = kernels.quantize_block(block.data, staged, block.depth)
        if not job.is_finite or interrupted(job.watch):
            return


cdef extern Status tw_private_quantize(
    const Packed* to, const Matrix* b, Watch* watch
) noexcept nogil:
    cdef Quantizing job = Quantizing(to, b, watch, True)
    ask_for_huge_pages(to.panels, quantized_bytes(to.k, to.n))
    cdef Status status = run_shares(1, 1, quantize_blocks, &job, watch)
    return status if job.is_finite else INVALID_ARGUMENT


cdef extern Status tw_private_load_codes(
    const Packed* to, const int8_t* codes, const float* scales
) noexcept nogil:
    cdef int32_t minus_sums[PANEL_COLUMNS]
    cdef uint32_t scale_bits[PANEL_COLUMNS]
    cdef const int8_t* source
    cdef int8_t* line
    cdef CodeBlock block
    cdef Py_ssize_t index, i, j
    cdef bint is_valid = True
    ask_for_huge_pages(to.panels, quantized_bytes(to.k, to.n))
    for index in range(block_count(to)):
        block = nth_block(to, index)
        memset(block.data, 0, CODES_AT + ceil_div(block.depth, 4) * PANEL_BYTES)
        memset(minus_sums, 0, sizeof(minus_sums))
        for i in range(block.depth):
            source, line = codes + (block.row + i) * to.n + block.column, codes_of_row(&block, i)
            for j in range(block.width):
                line[4 * j] = source[j]
                minus_sums[j] -= source[j]
                is_valid &= source[j] != -128
        memcpy(scale_bits, scales + block.row // CODE_BLOCK * to.n + block.column, 4 * block.width)
        for j in range(block.width):
            is_valid &= scale_bits[j] < <uint32_t>INFINITY_BITS
        memcpy(block.data, scale_bits, 4 * block.width)
        memcpy(block.data + SUMS_AT, minus_sums, sizeof(minus_sums))
    return OK if is_valid else INVALID_ARGUMENT


cdef extern void tw_private_store_codes(
    const Packed* b, int8_t* codes, float* scales
) noexcept nogil:
    cdef const int8_t* line
    cdef int8_t* row
    cdef CodeBlock block
    cdef Py_ssize_t index, i, j
    for index in range(block_count(b)):
        block = nth_block(b, index)
        memcpy(scales + block.row // CODE_BLOCK * b.n + block.column, block.data, 4 * block.width)
        for i in range(block.depth):
            row, line = codes + (block.row + i) * b.n + block.column, codes_of_row(&block, i)
            for j in range(block.width):
                row[j] = line[4 * j]


cdef extern void tw_private_dequantize(const Packed* b, float* out) noexcept nogil:
    cdef FloatMode callers = enter_float_mode()
    cdef float scales[PANEL_COLUMNS]
    cdef const int8_t* line
    cdef float* row
    cdef CodeBlock block
    cdef Py_ssize_t index, i, j
    for index in range(block_count(b)):
        block = nth_block(b, index)
        memcpy(scales, block.data, sizeof(scales))
        for i in range(block.depth):
            row, line = out + (block.row + i) * b.n + block.column, codes_of_row(&block, i)
            for j in range(block.width):
                row[j] = line[4 * j] * scales[j]
    leave_float_mode(callers)
