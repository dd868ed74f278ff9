# Orders one side's borders on a map that is read in place, so that the cells they read are still in
# cache: by the row or column that they follow, then along it. No result depends on it.
#
# An entry is a key above a border's number:  | row: 12 | first cell: 12 | border: 32 |

from libc.stdint cimport int32_t, uint64_t

from roi.kernels.border.workspace cimport Workspace
from roi.kernels.sorting cimport sorted_entries
from runtime.inlining cimport out_of_line
from simd cimport real

cdef enum:
    KEY_CELLS = 4096  # larger maps wrap around, which costs only speed
    FEWEST_TO_SORT = 32


cdef inline Py_ssize_t key_cell(real position) noexcept nogil:
    return <int32_t>position & (KEY_CELLS - 1) if 0 < position < 1e9 else 0


cdef inline const uint64_t* ordered_borders(
    Workspace* work, Py_ssize_t side, Py_ssize_t boxes
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t box, border
    cdef uint64_t key
    for box in range(boxes):
        border = 4 * box + side
        key = key_cell(work.boxes[border ^ 1]) * KEY_CELLS
        key += key_cell(min(work.boxes[border], work.boxes[border ^ 2]))
        work.order[box] = key << 32 | border
    return sorted_entries(work.order, boxes, 24 if boxes >= FEWEST_TO_SORT else 0)
