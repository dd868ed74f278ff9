# What the driver hands a kernel, and what the planner is told. It explains slabs and the sizes.

from roi.problem cimport BorderProblem, FAMILY_roi
from runtime cimport kernels_of
from runtime.formats cimport item_size
from tiling.border cimport BorderSizes

cdef struct BoxTile:
    const BorderProblem* problem
    Py_ssize_t channel_block, box_tile, lines, strip_cells, row_pixels  # from the plan
    Py_ssize_t image, channel, channels  # the slab
    Py_ssize_t first, count  # its boxes, or for `pack` its rows
    char* slab  # the packed copy, or NULL
    char* scratch  # the core's own, of `scratch_bytes`

# False stops the share: a bad argmax, or Ctrl-C.
ctypedef bint (*TileKernel)(const BoxTile* tile) noexcept nogil

cdef struct BorderKernels:
    Py_ssize_t sample_bytes  # of scratch, for each sample along a border
    size_t (*scratch_bytes)(const BoxTile* tile) noexcept nogil
    TileKernel pack, pool, sample, check_argmax, backward


cdef inline const BorderKernels* border_kernels(const BorderProblem* problem) noexcept nogil:
    return <const BorderKernels*>kernels_of(FAMILY_roi, item_size(problem.features.format) == 8)


cdef inline BorderSizes sizes_of(const BorderProblem* problem) noexcept nogil:
    cdef Py_ssize_t item = item_size(problem.features.format)
    return BorderSizes(
        images=problem.images,
        channels=problem.channels,
        height=problem.height,
        width=problem.width,
        boxes=problem.box_count,
        pool_size=problem.pool_size,
        item_bytes=item,
        sample_bytes=border_kernels(problem).sample_bytes,
        planar_input=problem.channels > 1 and problem.features.channel != item,
        planar_output=problem.channels > 1 and problem.values.channel != item,
    )
