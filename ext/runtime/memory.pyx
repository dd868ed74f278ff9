"""Scratch memory for drivers."""

from posix.stdlib cimport posix_memalign


cdef extern void* allocate_aligned(size_t size) noexcept nogil:
    cdef void* memory
    return memory if posix_memalign(&memory, 64, size) == 0 else NULL
