# What the planner may know of a problem. The driver and the binding include both.

from border.problem cimport BorderProblem
from runtime.formats cimport item_size

include "tilewise/_tiling/arithmetic.py"
include "tilewise/_tiling/border.py"


cdef Sizes sizes_of(const BorderProblem* problem) noexcept nogil:
    cdef Py_ssize_t item = item_size(problem.features.format)
    return Sizes(
        images=problem.images,
        channels=problem.channels,
        height=problem.height,
        width=problem.width,
        boxes=problem.box_count,
        pool_size=problem.pool_size,
        item_bytes=item,
        planar_input=problem.channels > 1 and problem.features.channel != item,
        planar_output=problem.channels > 1 and problem.values.channel != item,
    )
