"""The kernels of convolution: GEMM's tiles, depthwise kernels, and copies in and out."""

from conv.job cimport ConvKernels
from conv.kernels.copies cimport clear_reals, copy_reals, scale_reals, scatter_reals
from conv.kernels.depthwise cimport multiply_depthwise
from conv.kernels.ending cimport end_rows
from conv.kernels.sliding cimport multiply_sliding
from conv.kernels.strips cimport multiply_gathered

cdef ConvKernels table


cdef extern const void* kernel_table() noexcept nogil:
    global table
    table = ConvKernels(
        multiply_gathered, multiply_depthwise, multiply_sliding, end_rows, copy_reals, scale_reals,
        clear_reals, scatter_reals,
    )
    return &table
