# Brings rows that may span several axes within a kernel's reach, each as one run in C order.

from math.convert cimport bytes_of
from math.copy cimport read_matrix
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from rows.kernels.staging cimport is_ready, staggered
from rows.problem cimport CHAINS, RowAxis, RowProblem, distance, whole_length
from rows.tile cimport RowTile
from runtime.formats cimport Format
from runtime.inlining cimport out_of_line
from runtime.view cimport MAX_AXES
from tiling.rows cimport TILE_ROWS

cdef enum:
    SHORT_BATCH = 128  # rows of at most CHAINS elements
    LONGEST_ROW_BITS = 40  # keeps the size of the scratch from overflowing

# Some rows of reals. Steps are in bytes.
cdef struct Batch:
    const char* x
    char* room  # a kernel may write a row here, with a vector to spare; it may be x itself
    Py_ssize_t x_step, room_step  # between rows, or if they lie across the lanes, between elements
    Py_ssize_t rows, length
    bint is_across

# A copy into scratch, outermost axis first. An axis's `out` is its step there.
cdef struct Copy:
    int ndim
    RowAxis axes[MAX_AXES + 1]


cdef inline void add_to_copy(Copy* copy, RowAxis axis) noexcept nogil:
    cdef const RowAxis* outer = &copy.axes[max(copy.ndim - 1, 0)]
    if copy.ndim and outer.x == axis.extent * axis.x and outer.out == axis.extent * axis.out:
        axis.extent *= outer.extent
        copy.ndim -= 1
    copy.axes[copy.ndim] = axis
    copy.ndim += 1


cdef inline void add_row_to_copy(
    Copy* copy, const RowProblem* problem, Py_ssize_t element_step
) noexcept nogil:
    cdef Py_ssize_t step = element_step * whole_length(problem) // problem.length
    cdef int i
    add_to_copy(copy, RowAxis(problem.length, problem.x.column_step, step, 0))
    for i in reversed(range(problem.inner_axes)):
        step //= problem.inner[i].extent
        add_to_copy(copy, RowAxis(problem.inner[i].extent, problem.inner[i].x, step, 0))


cdef inline void copy_planes(
    char* to, const char* x, Format format, const RowAxis* axes, int outer_axes
) noexcept nogil:
    """After the outer axes come the plane's two."""
    out_of_line()
    cdef Panels panels = Panels(to, axes[0].out, PANEL_BYTES)
    cdef Matrix plane = Matrix(<char*>x, axes[0].x, axes[1].x, format)
    cdef Py_ssize_t i
    if outer_axes == 0:
        read_matrix(&panels, &plane, axes[0].extent, axes[1].extent, 0)
    for i in range(axes.extent if outer_axes else 0):
        copy_planes(to + i * axes.out, x + i * axes.x, format, axes + 1, outer_axes - 1)


cdef inline void run_copy(Copy* copy, char* to, const char* x, Format format) noexcept nogil:
    """A plane has the last axis, and that of the others which is nearest to contiguous in x."""
    cdef RowAxis* axes = &copy.axes[0]
    cdef int second_last = max(copy.ndim - 2, 0), i
    if copy.ndim == 1:
        axes[0], axes[1] = RowAxis(1, 0, 0, 0), axes[0]
    for i in range(second_last):
        if axes[i].extent > 1 and distance(axes[i].x) < distance(axes[second_last].x):
            axes[i], axes[second_last] = axes[second_last], axes[i]
    copy_planes(to, x, format, axes, second_last)


cdef inline Py_ssize_t batch_rows(const RowProblem* problem) noexcept nogil:
    return SHORT_BATCH if whole_length(problem) <= CHAINS else TILE_ROWS


cdef inline bint is_one_run(const RowProblem* problem) noexcept nogil:
    cdef Copy copy
    copy.ndim = 0
    add_row_to_copy(&copy, problem, bytes_of(1))
    return copy.ndim == 1 and is_ready(problem.x.format, copy.axes[0].x)


cdef inline size_t batch_scratch(const RowTile* largest) noexcept nogil:
    cdef Py_ssize_t length = whole_length(largest.problem)
    if length <= CHAINS:
        return bytes_of(length * staggered(SHORT_BATCH))
    if length >> LONGEST_ROW_BITS:  # which no system grants
        return <size_t>TILE_ROWS * 16 << LONGEST_ROW_BITS
    cdef Py_ssize_t rows = min(largest.rows, <Py_ssize_t>TILE_ROWS)
    return bytes_of((1 if is_one_run(largest.problem) else rows) * staggered(length))


cdef inline Batch read_batch(const RowTile* tile, const char* x, Py_ssize_t rows) noexcept nogil:
    cdef const RowProblem* problem = tile.problem
    cdef Py_ssize_t length = whole_length(problem)
    cdef bint is_across = length <= CHAINS
    cdef Py_ssize_t pitch = bytes_of(staggered(SHORT_BATCH if is_across else length))
    cdef Copy copy
    copy.ndim = 0
    if not is_across and is_one_run(problem):
        return Batch(x, tile.scratch, problem.rows.x, 0, rows, length, False)
    if length and is_across:
        add_row_to_copy(&copy, problem, pitch)
        add_to_copy(&copy, RowAxis(rows, problem.rows.x, bytes_of(1), 0))
    elif length:
        add_to_copy(&copy, RowAxis(rows, problem.rows.x, pitch, 0))
        add_row_to_copy(&copy, problem, bytes_of(1))
    if length:
        run_copy(&copy, tile.scratch, x, problem.x.format)
    return Batch(tile.scratch, tile.scratch, pitch, pitch, rows, length, is_across)
