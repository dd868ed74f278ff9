"""The kernels of matrix multiply: six ways to multiply blocks, and copies in and out.

All add in one order, so that the choice among them changes no bit: a chain of FMAs from +0
along CHAIN values of k, then `finish`, which adds the chain to the sum of the earlier ones.
"""

from gemm.block cimport CHAIN, GemmKernels
from gemm.kernels.columns cimport multiply_columns
from gemm.kernels.dots cimport multiply_dots
from gemm.kernels.interleaved cimport add_up, multiply_interleaved
from gemm.kernels.pairs cimport pair_a, pair_b, pairs_agree, pairs_are_exact
from gemm.kernels.shape cimport CHAINS_IN_FLIGHT, MR, NR_VECTORS
from gemm.kernels.stack cimport multiply_stack
from gemm.kernels.stream cimport multiply_stream
from gemm.kernels.tiles cimport multiply_tiles
from math.copy cimport (
    PADDED, PANEL, PREFETCH_NEXT_COLUMNS, SHORT_COLUMNS, read_matrix, write_matrix,
)
from math.matrix cimport Matrix, Panels
from simd cimport HAS_FMA, LANES, is_amd, real
from tiling.gemm_paths cimport KernelShape

cdef GemmKernels table


cdef void read_block(
    const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    read_matrix(to, source, rows, columns, PADDED | PREFETCH_NEXT_COLUMNS)


cdef void write_block(
    const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    write_matrix(
        to, source.data, source.row_step, rows, columns, PREFETCH_NEXT_COLUMNS | SHORT_COLUMNS
    )


cdef extern const void* kernel_table() noexcept nogil:
    global table
    cdef KernelShape shape = KernelShape(
        mr=MR, nr=NR_VECTORS * LANES, lanes=LANES, row_unit=MR * CHAINS_IN_FLIGHT // 2, panel=PANEL,
        chain=CHAIN, real_size=sizeof(real), has_fma=HAS_FMA, has_pairs=pairs_agree(),
        is_amd=is_amd(),
    )
    table = GemmKernels(
        shape, multiply_tiles, multiply_stream, multiply_columns, multiply_stack, multiply_dots,
        multiply_interleaved, add_up, pairs_are_exact, pair_a, pair_b, read_block, write_block,
    )
    return &table
