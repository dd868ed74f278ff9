# A tile is a range of a problem's elements in index order. This file finds an operand's share
# of one, and copies it to or from contiguous scratch, whatever its strides.

from libc.string cimport memcpy

from elementwise.order cimport distance
from elementwise.problem cimport Axis, ElementwiseProblem
from runtime.formats cimport item_size
from runtime.inlining cimport out_of_line
from runtime.view cimport MAX_AXES
from tiling.machine cimport CACHE_LINE

cdef enum:
    SHORT_RUN = 16  # a copying loop shorter than this is mostly overhead
    SEVERAL = 4


cdef struct ElementTile:
    const ElementwiseProblem* problem
    Py_ssize_t start, count
    Py_ssize_t index[MAX_AXES]  # of its first element
    int outer                   # the tile lies within one step of each axis before this one


cdef inline void locate(
    ElementTile* tile, const ElementwiseProblem* problem, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t first = start, last = start + count - 1, extent
    cdef int axis
    tile.problem, tile.start, tile.count, tile.outer = problem, start, count, problem.ndim - 1
    for axis in range(problem.ndim - 1, 0, -1):
        extent = problem.axes[axis].extent
        tile.index[axis] = first % extent
        first //= extent
        last //= extent
        if first != last:
            tile.outer = axis - 1
    tile.index[0] = first


cdef inline char* address(
    const ElementwiseProblem* problem, const Py_ssize_t* index, int operand
) noexcept nogil:
    cdef char* data = problem.operands[operand].data
    cdef int axis
    for axis in range(problem.ndim):
        data += index[axis] * problem.axes[axis].strides[operand]
    return data


cdef inline bint advances_by(const ElementTile* tile, int operand, Py_ssize_t step) noexcept nogil:
    """Whether each of the operand's elements in the tile lies `step` bytes after the last."""
    cdef int axis
    for axis in range(tile.problem.ndim - 1, tile.outer - 1, -1):
        if tile.problem.axes[axis].strides[operand] != step:
            return False
        step *= tile.problem.axes[axis].extent
    return True


cdef struct Move:  # one axis of a copy
    Py_ssize_t extent, to_stride, from_stride


cdef inline void copy_several(
    char* to, const char* source, Move along, size_t size
) noexcept nogil:
    cdef int k
    for k in range(SEVERAL):
        memcpy(to + k * along.to_stride, source + k * along.from_stride, size)


cdef inline void copy_plane(
    char* to, const char* source, Move rows, Move run, size_t size
) noexcept nogil:
    cdef Py_ssize_t i
    # A transpose: taking several rows at once uses more of each cache line on the far side.
    while rows.extent >= SEVERAL and (rows.to_stride == size or rows.from_stride == size):
        for i in range(run.extent):
            copy_several(to + i * run.to_stride, source + i * run.from_stride, rows, size)
        to += SEVERAL * rows.to_stride
        source += SEVERAL * rows.from_stride
        rows.extent -= SEVERAL
    while rows.extent > 0:
        i = 0
        while i + SEVERAL <= run.extent:
            copy_several(to + i * run.to_stride, source + i * run.from_stride, run, size)
            i += SEVERAL
        while i < run.extent:
            memcpy(to + i * run.to_stride, source + i * run.from_stride, size)
            i += 1
        to += rows.to_stride
        source += rows.from_stride
        rows.extent -= 1


cdef inline void copy_box(
    char* to, const char* source, const Move* moves, int ndim, Py_ssize_t size
) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t i
    if ndim > 2:
        for i in range(moves.extent):
            copy_box(
                to + i * moves.to_stride, source + i * moves.from_stride, moves + 1, ndim - 1, size
            )
    elif moves[1].to_stride == size and moves[1].from_stride == size:
        for i in range(moves.extent):
            memcpy(to + i * moves.to_stride, source + i * moves.from_stride, moves[1].extent * size)
    # A constant size makes each memcpy one load and one store.
    elif size == 1:
        copy_plane(to, source, moves[0], moves[1], 1)
    elif size == 2:
        copy_plane(to, source, moves[0], moves[1], 2)
    elif size == 4:
        copy_plane(to, source, moves[0], moves[1], 4)
    else:
        copy_plane(to, source, moves[0], moves[1], 8)


cdef inline void put_best_run_last(Move* moves, int ndim, bint gathering) noexcept nogil:
    """Loop innermost along the last axis that is long and stays near in the operand's memory."""
    cdef int axis
    cdef Py_ssize_t stride
    for axis in range(ndim - 1, 0, -1):
        stride = moves[axis].from_stride if gathering else moves[axis].to_stride
        if moves[axis].extent >= SHORT_RUN and distance(stride) <= CACHE_LINE:
            moves[axis], moves[ndim - 1] = moves[ndim - 1], moves[axis]
            return


cdef inline void transfer(
    const ElementTile* tile, int operand, char* scratch, bint gathering
) noexcept nogil:
    """Copy the operand's elements in the tile to scratch, or back, as a few rectangular boxes."""
    out_of_line()
    cdef const ElementwiseProblem* problem = tile.problem
    cdef const Axis* axes = &problem.axes[0]
    cdef Py_ssize_t size = item_size(problem.operands[operand].format)
    cdef Py_ssize_t left = tile.count, step, steps, extent, packed, stride
    cdef Py_ssize_t index[MAX_AXES]
    cdef Move moves[MAX_AXES + 1]
    cdef int first, axis, ndim
    memcpy(index, tile.index, problem.ndim * sizeof(Py_ssize_t))
    moves[0] = Move(1, 0, 0)  # copy_box takes at least two axes

    while left > 0:
        # The largest box from here: some steps of axis `first`, and all of the later axes.
        first, step = problem.ndim - 1, 1
        while first > 0 and index[first] == 0 and step * axes[first].extent <= left:
            step *= axes[first].extent
            first -= 1
        steps = min(left // step, axes[first].extent - index[first])

        ndim, packed = problem.ndim - first + 1, size
        for axis in range(problem.ndim - 1, first - 1, -1):
            extent = steps if axis == first else axes[axis].extent
            stride = axes[axis].strides[operand]
            moves[axis - first + 1].extent = extent
            moves[axis - first + 1].to_stride = packed if gathering else stride
            moves[axis - first + 1].from_stride = stride if gathering else packed
            packed *= extent
        put_best_run_last(moves, ndim, gathering)
        if gathering:
            copy_box(scratch, address(problem, index, operand), moves, ndim, size)
        else:
            copy_box(address(problem, index, operand), scratch, moves, ndim, size)

        scratch += packed
        left -= steps * step
        index[first] += steps
        while first > 0 and index[first] == axes[first].extent:
            index[first] = 0
            first -= 1
            index[first] += 1
