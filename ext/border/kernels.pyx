"""BorderAlign's kernels. Vectors run along channels, except that taps are found a border a lane."""

from border.tile cimport BorderKernels
from simd cimport *

include "simd/convert.pxi"
include "border/blocks.pxi"
include "border/taps.pxi"
include "border/workspace.pxi"
include "border/order.pxi"
include "border/lines.pxi"
include "border/maxima.pxi"
include "border/forward.pxi"
include "border/backward.pxi"

cdef BorderKernels table


cdef extern const void* kernel_table() noexcept nogil:
    table.scratch_bytes = scratch_bytes
    table.pack = pack_tile
    table.pool = pool_tile
    table.sample = sample_tile
    table.check_argmax = check_argmax_tile
    table.backward = backward_slab
    return &table
