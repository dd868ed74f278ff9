# What the driver hands a kernel. The planner explains slabs and the sizes.

from border.problem cimport BorderProblem

cdef struct Tile:
    const BorderProblem* problem
    Py_ssize_t channel_block, box_tile, lines, strip_cells, row_pixels  # from the plan
    Py_ssize_t image, channel, channels  # the slab
    Py_ssize_t first, count  # its boxes, or for `pack` its rows
    char* slab  # the packed copy, or NULL
    char* scratch  # the core's own, of `scratch_bytes`

# False stops the share: a bad argmax, or Ctrl-C.
ctypedef bint (*TileKernel)(const Tile* tile) noexcept nogil

cdef struct BorderKernels:
    size_t (*scratch_bytes)(const Tile* tile) noexcept nogil
    TileKernel pack, pool, sample, check_argmax, backward
