"""The kernels of BorderAlign and RoIAlign. Vectors run along channels, except in finding taps."""

from roi.kernels.align.backward cimport spread_band
from roi.kernels.align.forward cimport pool_rois
from roi.kernels.align.frames cimport Frame, read_rois
from roi.kernels.align.workspace cimport bin_scratch_bytes
from roi.kernels.border.backward cimport backward_band, check_argmax_tile
from roi.kernels.border.forward cimport forward_tile
from roi.kernels.border.packed cimport pack_tile
from roi.kernels.border.reach cimport survey_boxes
from roi.kernels.border.taps cimport Tap
from roi.kernels.border.workspace cimport scratch_bytes
from roi.tile cimport AlignKernels, BorderKernels, Kernels

cdef Kernels table


cdef extern const void* kernel_table() noexcept nogil:
    table.border = BorderKernels(
        sample_bytes=sizeof(Tap), scratch_bytes=scratch_bytes, survey=survey_boxes,
        pack=pack_tile, forward=forward_tile, check_argmax=check_argmax_tile,
        backward=backward_band,
    )
    table.align = AlignKernels(
        frame_bytes=sizeof(Frame), scratch_bytes=bin_scratch_bytes, read_rois=read_rois,
        pool=pool_rois, backward=spread_band,
    )
    return &table
