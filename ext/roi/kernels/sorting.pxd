# Sorts entries that hold a key above a 32-bit number.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from runtime.inlining cimport out_of_line


cdef inline Py_ssize_t number_of(uint64_t entry) noexcept nogil:
    return <uint32_t>entry


cdef inline const uint64_t* sorted_entries(
    uint64_t* entries, Py_ssize_t count, int key_bits
) noexcept nogil:
    """A stable radix sort by key, with room for `count` more entries."""
    out_of_line()
    cdef uint32_t starts[257]
    cdef uint64_t* spare = entries + count
    cdef Py_ssize_t i
    cdef int shift
    for shift in range(32, 32 + key_bits, 8):
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[(entries[i] >> shift & 255) + 1] += 1
        for i in range(256):
            starts[i + 1] += starts[i]
        for i in range(count):
            spare[starts[entries[i] >> shift & 255]] = entries[i]
            starts[entries[i] >> shift & 255] += 1
        entries, spare = spare, entries
    return entries
