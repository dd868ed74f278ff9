"""The kernels of quantised products, compiled in float32 for each set of byte instructions.

A block's integer sum is exact, so the choice among them changes no bit.
"""

from gemm.kernels.quantized.codes cimport quantize_block, quantize_rows
from gemm.kernels.quantized.tiles cimport SPEED, TILE_ROWS, multiply_strips
from gemm.quantized_block cimport ByteKernels
from tiling.quantized cimport ByteShape

cdef ByteKernels table


cdef extern const void* kernel_table() noexcept nogil:
    global table
    table = ByteKernels(ByteShape(TILE_ROWS, SPEED), quantize_rows, quantize_block, multiply_strips)
    return &table
