"""The kernels of convolution: GEMM's tiles, a depthwise kernel, and copies in and out."""

from conv.job cimport ConvKernels
from conv.kernels.copies cimport clear_reals, copy_reals
from conv.kernels.depthwise cimport multiply_depthwise
from conv.kernels.strips cimport multiply_gathered

cdef ConvKernels table


cdef extern const void* kernel_table() noexcept nogil:
    global table
    table = ConvKernels(multiply_gathered, multiply_depthwise, copy_reals, clear_reals)
    return &table
