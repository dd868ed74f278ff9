"""The kernels of matrix multiply: four ways to multiply blocks, and copies in and out.

All four add in one order, so that the choice among them changes no bit: a chain of FMAs from +0
along CHAIN values of k, then `finish`, which adds the chain to the sum of the earlier ones.
"""

from gemm.block cimport CHAIN, PANEL_BYTES, Ahead, Block, Kernels, Panels, starting_at, transposed
from gemm.problem cimport Matrix, StackAxis
from simd cimport (
    LANES, fma, less_equal, load_transposed, opaque, prefetch, prefetch_far, splat, transpose,
    where,
)

include "simd/convert.pxi"

cdef extern from *:
    """
    #define PANEL (64 / TW_REAL_BYTES)
    #define MR (HAS_FMA ? 6 : 4)
    #define NR_VECTORS (HAS_FMA ? REGISTERS / 8 : 4 / LANES)
    """
    enum:
        PANEL  # columns in a panel
        MR  # rows of the micro-tile
        NR_VECTORS  # vectors across it

cdef enum:
    # Independent chains that keep two FMA units of latency 4 busy.
    CHAINS_IN_FLIGHT = 8
    MAX_ACCUMULATORS = 24

include "finish.pxi"
include "tiles.pxi"
include "stack.pxi"
include "stream.pxi"
include "dots.pxi"
include "copy.pxi"

cdef Kernels table


cdef extern const void* kernel_table() noexcept nogil:
    global table
    list_strips()
    table = Kernels(
        MR, NR_VECTORS * LANES, LANES, multiply_tiles, multiply_stream, multiply_dots,
        multiply_stack, read_block, write_block,
    )
    return &table
