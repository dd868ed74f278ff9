# What the driver of quantised products asks of its kernels.

from libc.stdint cimport int32_t

from gemm.quantized cimport CODE_BLOCK
from tiling.quantized cimport ByteShape, strip_entries

# A few rows of a, quantised. Each array has an entry for every row of the first block of k, then
# for every row of the next, and so on.
cdef struct CodedStrip:
    Py_ssize_t height  # if it exceeds the rows of a, the last of them is repeated
    char* codes  # CODE_BLOCK to an entry, plus whatever offset the instructions need
    float* scales
    int32_t* zero_points

# out = a @ b + bias, through `relu`, for all of k. The rows of out are contiguous float32.
cdef struct ByteBlock:
    Py_ssize_t rows, columns, k
    char* a  # strips, each of `strip_rows` but perhaps the last
    Py_ssize_t strip_rows, strip_step
    const char* b  # panels
    Py_ssize_t panel_step
    char* out
    Py_ssize_t out_step
    const char* bias  # or NULL; it may be out itself
    bint relu
    bint fetches_next  # the panels after these will be wanted next, and are not in the cache

cdef struct ByteKernels:
    ByteShape shape
    # Reads contiguous rows of float32.
    void (*quantize_rows)(
        const CodedStrip* to, const char* a, Py_ssize_t row_step, Py_ssize_t rows, Py_ssize_t depth
    ) noexcept nogil
    # Makes a block of a panel from CODE_BLOCK rows of float32, padded with zeros. Returns whether
    # they are finite.
    bint (*quantize_block)(char* to, const float* rows, Py_ssize_t depth) noexcept nogil
    void (*multiply)(const ByteBlock* block) noexcept nogil

cdef extern from "runtime/byte_targets.h" nogil:
    const void* byte_kernels(Py_ssize_t rows)


cdef inline CodedStrip strip_at(
    char* memory, Py_ssize_t rows, Py_ssize_t k, Py_ssize_t start
) noexcept nogil:
    """The strip in this memory, from `start` along k."""
    cdef Py_ssize_t entries = strip_entries(rows, k), first = start // CODE_BLOCK * rows
    cdef float* scales = <float*>(memory + entries * CODE_BLOCK)
    return CodedStrip(
        rows, memory + first * CODE_BLOCK, scales + first, <int32_t*>(scales + entries) + first
    )
