# Dot products of contiguous vectors, one in each lane. Each element is used once, so both operands
# are transposed in registers, not copied.

from gemm.block cimport Block
from gemm.kernels.finish cimport broadcast, finish_columns
from gemm.problem cimport StackAxis
from math.convert cimport bytes_of, real_format
from math.copy cimport load_square
from simd cimport (
    BLOCK_LANES, LANES, fma, load_transposed_blocks, opaque, prefetch_far, splat, vec,
)

cdef enum:
    BLOCKS = 2  # of each operand at a time, so that both fit the registers
    STEPS = BLOCKS * BLOCK_LANES


cdef inline void prefetch_batch(const char* first, Py_ssize_t step, size_t p) noexcept nogil:
    """A part of the next LANES vectors, in order of address if they are a chain long."""
    cdef const char* lines = first + LANES * step + p * sizeof(vec)
    cdef int i
    for i in range(STEPS * sizeof(vec) // 64):
        prefetch_far(lines + 64 * i)


cdef inline vec dots_side_by_side(
    const char* a, const char* b, const StackAxis* axis, Py_ssize_t count, Py_ssize_t depth
) noexcept nogil:
    cdef vec left[LANES + STEPS]
    cdef vec right[LANES + STEPS]
    cdef vec sums = splat(0)
    cdef Py_ssize_t p = 0
    cdef int q
    while count >= LANES and p + STEPS <= depth:
        prefetch_batch(a, axis.a_step, p)
        prefetch_batch(b, axis.b_step, p)
        load_transposed_blocks(left, opaque(a + bytes_of(p)), axis.a_step, BLOCKS)
        load_transposed_blocks(right, opaque(b + bytes_of(p)), axis.b_step, BLOCKS)
        for q in range(STEPS):
            sums = fma(left[q], right[q], sums)
        p += STEPS
    while count > 1 and p < depth:
        load_square(left, a + bytes_of(p), axis.a_step, count, depth - p, real_format())
        load_square(right, b + bytes_of(p), axis.b_step, count, depth - p, real_format())
        for q in range(LANES):
            if p + q < depth:
                sums = fma(left[q], right[q], sums)
        p += LANES
    while p < depth:
        sums = fma(broadcast(a + bytes_of(p)), broadcast(b + bytes_of(p)), sums)
        p += 1
    return sums


cdef inline void multiply_dots(const Block* block, const StackAxis* shared) noexcept nogil:
    cdef StackAxis axis = shared[0]
    cdef Block ending = block[0]
    cdef Py_ssize_t item = 0
    cdef vec sums
    ending.columns = axis.size
    while item < axis.size:
        sums = dots_side_by_side(
            block.a.data + item * axis.a_step, block.b.data + item * axis.b_step, &axis,
            axis.size - item, block.depth,
        )
        finish_columns(&ending, &sums, item, min(item + LANES, axis.size))
        item += LANES
