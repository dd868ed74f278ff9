"""The kernels of batch norm, group norm, pooling, resizing and non-maximum suppression."""

from maps.kernels.affine cimport affine_bytes
from maps.kernels.norms cimport norm_scratch, normalise_tile, read_affine
from maps.kernels.resample cimport resample_scratch, resample_tile
from maps.kernels.suppression cimport suppress_boxes, suppression_scratch
from maps.tile cimport MapKernels

cdef MapKernels table


cdef extern const void* kernel_table() noexcept nogil:
    table.affine_bytes = affine_bytes
    table.read_affine = read_affine
    table.norm_scratch = norm_scratch
    table.normalise = normalise_tile
    table.resample_scratch = resample_scratch
    table.resample = resample_tile
    table.suppression_scratch = suppression_scratch
    table.suppress = suppress_boxes
    return &table
