"""A rough model of a product's time, in cycles. It compares kernels, and counts cores."""

from tilewise._tiling.gemm_paths import (
    Product,
    Storage,
    fits_stack_kernel,
    reads_a_by_columns,
    suits_dots,
    usable_in_place,
)
from tilewise._tiling.machine import Machine

CYCLE_NANOSECONDS = 0.5
CALL_CYCLES = 40  # to start a copy or a product
ROW_CYCLES = 4  # to start copying a contiguous row
ELEMENT_CYCLES = 0.2  # for each element of it
TRANSPOSE_CYCLES = 0.5  # for each element of a square, which has...
TRANSPOSE_PADDING = 4  # ...about this many unused rows and columns
GATHER_ROW_CYCLES = 20
GATHER_CYCLES = 1.5
DOT_CYCLES = 0.15  # for each element of b that the stream transposes
ITEM_CYCLES = 60  # for the walk by blocks to reach another item
INTERLEAVE_CYCLES = 0.25  # for each element that is transposed
TILE_CYCLES = 16  # to start and end an interleaved tile
LATENCY_CYCLES = 4  # of an FMA
FMA_CYCLES = 0.5  # for each vector
LOAD_B_ROWS = 2  # loading b takes as long as this many more rows of a
STORE_DEPTH = 4  # and storing the result, as this much more of k
TYPICAL_NC = 256  # a is packed again for each block of columns


def copy_cycles(storage: Storage, rows: float, columns: float) -> float:
    if usable_in_place(storage):
        return 0
    if storage.by_rows:
        return CALL_CYCLES + rows * (ROW_CYCLES + ELEMENT_CYCLES * columns)
    if storage.by_columns:
        squares = (rows + TRANSPOSE_PADDING) * (columns + TRANSPOSE_PADDING)
        return CALL_CYCLES + TRANSPOSE_CYCLES * squares
    return CALL_CYCLES + rows * (GATHER_ROW_CYCLES + GATHER_CYCLES * columns)


def estimate_cycles(p: Product, machine: Machine) -> float:
    """For one matrix of the stack."""
    n = float((p.n + p.shape.lanes - 1) & -p.shape.lanes)
    cycles = CALL_CYCLES + copy_cycles(p.out, p.m, p.n)
    if suits_dots(p) or not reads_a_by_columns(p, machine):
        cycles += copy_cycles(p.a, p.m, p.k) * max(1.0, n / TYPICAL_NC)
    if suits_dots(p):
        step = max(DOT_CYCLES * p.shape.lanes + FMA_CYCLES * p.m, LATENCY_CYCLES)
        return cycles + n / p.shape.lanes * (step * p.k + p.m * STORE_DEPTH)
    fmas = n / p.shape.lanes * (p.m + LOAD_B_ROWS) * (p.k + STORE_DEPTH)
    return cycles + copy_cycles(p.b, p.k, p.n) + max(FMA_CYCLES * fmas, LATENCY_CYCLES * float(p.k))


def interleaved_cycles(p: Product, run: int, k: int) -> float:
    """For each of a run of products that are k deep."""
    lanes = p.shape.lanes
    elements = float(k + lanes // 2) * (p.m + p.n) + p.m * p.n
    tiles = (p.m + 1) // 2 * ((p.n + 3) // 4) * (LATENCY_CYCLES * float(k) + TILE_CYCLES)
    vectors = ((run + lanes - 1) & -lanes) / lanes
    return (vectors * (INTERLEAVE_CYCLES * lanes * elements + tiles) + 4 * CALL_CYCLES) / run


def stack_cycles(p: Product, cycles: float) -> float:
    """For each matrix of a stack that is not interleaved, if one alone takes `cycles`."""
    return cycles - CALL_CYCLES if fits_stack_kernel(p) else cycles + ITEM_CYCLES


def split_cycles(p: Product) -> float:
    """With the chains of each product interleaved. The last runs alone."""
    chains = (p.k - 1) // p.shape.chain
    last = interleaved_cycles(p, 1, p.k - chains * p.shape.chain)
    return chains * interleaved_cycles(p, chains, p.shape.chain) + last
