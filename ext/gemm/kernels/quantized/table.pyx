"""The kernels of quantised products, compiled in float32 for each set of byte instructions.

A block's integer sum is exact, so the choice among them changes no bit.
"""

from gemm.kernels.quantized.codes cimport quantize_block, quantize_rows
from gemm.kernels.quantized.matrices cimport MATRIX_ROWS, MATRIX_SPEED, multiply_matrices
from gemm.kernels.quantized.tiles cimport SPEED, TILE_ROWS, multiply_strips
from gemm.quantized_block cimport ByteKernels
from simd.amx cimport USES_AMX
from tiling.quantized cimport ByteShape

cdef ByteKernels table


cdef extern const void* kernel_table() noexcept nogil:
    global table
    table.quantize_rows, table.quantize_block = quantize_rows, quantize_block
    if USES_AMX:
        table.shape, table.multiply = ByteShape(MATRIX_ROWS, True, MATRIX_SPEED), multiply_matrices
    else:
        table.shape, table.multiply = ByteShape(TILE_ROWS, False, SPEED), multiply_strips
    return &table
