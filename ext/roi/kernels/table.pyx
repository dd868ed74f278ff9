"""BorderAlign's kernels. Vectors run along channels, except that taps are found a border a lane."""

from roi.kernels.backward cimport backward_slab, check_argmax_tile
from roi.kernels.forward cimport pack_tile, pool_tile, sample_tile
from roi.kernels.taps cimport Tap
from roi.kernels.workspace cimport scratch_bytes
from roi.tile cimport BorderKernels

cdef BorderKernels table


cdef extern const void* kernel_table() noexcept nogil:
    table.sample_bytes = sizeof(Tap)
    table.scratch_bytes = scratch_bytes
    table.pack = pack_tile
    table.pool = pool_tile
    table.sample = sample_tile
    table.check_argmax = check_argmax_tile
    table.backward = backward_slab
    return &table
