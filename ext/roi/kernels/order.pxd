# Orders the borders of a map that is read in place, so that the cells they read are still in cache:
# by side, then by the row or column that they follow, then along it. No result depends on it.
#
# An entry is a key above a border's number:  | side: 2 | row: 11 | first cell: 11 | border: 32 |

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from roi.kernels.workspace cimport Workspace
from runtime.inlining cimport out_of_line
from simd cimport real

cdef enum:
    KEY_CELLS = 2048  # larger maps wrap around, which costs only speed
    FEWEST_TO_SORT = 64


cdef inline Py_ssize_t key_cell(real position) noexcept nogil:
    return <int32_t>position & (KEY_CELLS - 1) if 0 < position < 1e9 else 0


cdef inline Py_ssize_t border_of(uint64_t entry) noexcept nogil:
    return <uint32_t>entry


cdef inline const uint64_t* sorted_entries(uint64_t* entries, Py_ssize_t count) noexcept nogil:
    """A stable radix sort by key, with room for `count` more entries."""
    out_of_line()
    cdef uint32_t starts[257]
    cdef uint64_t* spare = entries + count
    cdef Py_ssize_t i
    cdef int shift
    if count < FEWEST_TO_SORT:
        return entries
    for shift in range(32, 56, 8):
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


cdef inline const uint64_t* ordered_borders(Workspace* work, Py_ssize_t borders) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t border
    cdef uint64_t key
    for border in range(borders):
        key = (border & 3) * KEY_CELLS + key_cell(work.boxes[border ^ 1])
        key = key * KEY_CELLS + key_cell(min(work.boxes[border], work.boxes[border ^ 2]))
        work.order[border] = key << 32 | border
    return sorted_entries(work.order, borders)
