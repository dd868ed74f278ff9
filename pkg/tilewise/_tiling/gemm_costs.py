"""Estimates how long each path of matrix multiply would take, so that the quickest is chosen.

An estimate counts what a path does, and multiplies each count by the target's cost for it.
`python -m bench.plans` checks the choices, and with `--fit` finds the costs for the CPU at hand.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div
from tilewise._tiling.gemm_paths import (
    DOT_GROUP,
    SELF_FETCHING_ROWS,
    SHALLOW_DOTS,
    KernelShape,
    Path,
    Product,
    Storage,
    bytes_of_b,
    columns_collide,
    is_long_dot,
    is_mirrored,
    tiles_copy_a,
    usable_in_place,
    uses_slices,
)
from tilewise._tiling.machine import CACHE_LINE, Machine

CHAINS_IN_FLIGHT = 8  # a tile with fewer takes as long, since it waits for its FMAs
GATHERED_IN_A_CALL = 40  # strided elements that are copied in the time of one call
PAGE = 4096  # bytes; the hardware prefetches shorter runs poorly
FEW_RUNS = 16  # that it can follow side by side
PAIRING_SHARE = 0.33  # of the time of widening a packed b, that it takes to pair its rows instead


class Costs(NamedTuple):
    """Nanoseconds on one core. A line is a cache line, and an FMA is of a whole vector."""

    call: float  # to start a kernel or a copy
    far_line: float  # of an operand that no cache holds
    copied_row: float
    copied_vector: float
    transposed_vector: float
    tile: float  # to start and finish one
    tile_room: float  # for each FMA that a tile has room for
    tile_fma: float  # for each that it runs
    widened_vector: float  # of 16-bit floats, by a tile
    partial_load: float  # of a row of b that is narrower than a vector
    awaited_line: float  # of a packed b beyond L2, for which the first of several strips waits
    reread_line: float  # of a row-major b, which each strip of tiles fetches into L1 again
    strided_line: float  # of a row-major b beyond L2, which the tiles walk down
    narrow_line: float  # of a far a, whose rows a narrow result reads a chain at a time
    finished_vector: float  # of chains that waited in L1
    stream_load: float
    stream_fma: float
    column_load: float
    column_fma: float
    ragged_slice: float
    short_line: float  # of a b beyond L2 whose neighbouring columns are read side by side
    scattered_value: float  # of a spread result
    interleaved_vector: float
    interleaved_step: float
    interleaved_batch: float


def costs_of(shape: KernelShape) -> Costs:
    vector_bytes = shape.lanes * shape.real_size
    if not shape.has_fma:  # the portable target, fitted on an AMD EPYC
        return Costs(
            call=36, far_line=2, copied_row=2.2, copied_vector=0.55, transposed_vector=0.48,
            tile=1.2, tile_room=0, tile_fma=0.28, widened_vector=0.26, partial_load=16,
            awaited_line=0, reread_line=3.2, strided_line=1.7, narrow_line=1.5,
            finished_vector=0.29, stream_load=0.49, stream_fma=0.2, column_load=0.4,
            column_fma=0.69, ragged_slice=9.4, short_line=0, scattered_value=4.5,
            interleaved_vector=0.8, interleaved_step=1.9, interleaved_batch=910,
        )  # fmt: skip
    if vector_bytes == 64 and shape.is_amd:  # AVX-512 in float32, fitted on Zen 4
        return Costs(
            call=14, far_line=1.9, copied_row=2.6, copied_vector=2.6, transposed_vector=3.4,
            tile=16, tile_room=0.015, tile_fma=0.25, widened_vector=0.18, partial_load=0,
            awaited_line=0.32, reread_line=0, strided_line=2.4, narrow_line=1.1, finished_vector=6,
            stream_load=0.74, stream_fma=0.26, column_load=1, column_fma=0.26, ragged_slice=18,
            short_line=2.8, scattered_value=1.4, interleaved_vector=2.4, interleaved_step=2.7,
            interleaved_batch=610,
        )  # fmt: skip
    if vector_bytes == 64:  # AVX-512, fitted on an Intel Xeon
        return Costs(
            call=13, far_line=3.3, copied_row=1.9, copied_vector=3.4, transposed_vector=4.3,
            tile=16, tile_room=0.093, tile_fma=0.11, widened_vector=0.5, partial_load=0,
            awaited_line=2.2, reread_line=0.52, strided_line=3.4, narrow_line=1.1,
            finished_vector=12, stream_load=1.3, stream_fma=0.15, column_load=1.6, column_fma=0.17,
            ragged_slice=15, short_line=1.2, scattered_value=1.5, interleaved_vector=5.1,
            interleaved_step=2.3, interleaved_batch=0,
        )  # fmt: skip
    # AVX2, fitted on an AMD EPYC. NEON borrows them, but has the portable target's partial load.
    return Costs(
        call=25, far_line=1.4, copied_row=2, copied_vector=0.98, transposed_vector=1.7, tile=17,
        tile_room=0.16, tile_fma=0, widened_vector=0.034,
        partial_load=0.21 if vector_bytes == 32 else 16, awaited_line=0.58, reread_line=0.66,
        strided_line=1.2, narrow_line=1.9, finished_vector=6.2, stream_load=0.23, stream_fma=0.17,
        column_load=0.54, column_fma=0.19, ragged_slice=21, short_line=0.92, scattered_value=2.9,
        interleaved_vector=1.2, interleaved_step=2.5, interleaved_batch=560,
    )  # fmt: skip


def vectors_of(count: int, p: Product) -> float:
    return ((count + p.shape.lanes - 1) & -p.shape.lanes) / p.shape.lanes


def beyond(size: float, cache: int) -> float:
    """About what part of so many bytes misses a cache."""
    return min(max(size / cache - 0.5, 0.0), 1.0)


def copy_time(storage: Storage, rows: int, columns: int, p: Product, costs: Costs) -> float:
    if storage.by_rows:
        return costs.call + rows * (costs.copied_row + vectors_of(columns, p) * costs.copied_vector)
    if storage.by_columns:
        squares = vectors_of(rows, p) * vectors_of(columns, p)
        return costs.call + squares * p.shape.lanes * costs.transposed_vector
    return costs.call * (1 + float(rows) * columns / GATHERED_IN_A_CALL)


def turning_time(p: Product, costs: Costs) -> float:
    """What transposing a product adds. A strided operand is usually read best along its rows."""
    a = 0.0 if p.a.by_rows or p.a.by_columns else copy_time(p.a, p.m, p.k, p, costs)
    b = 0.0 if p.b.by_rows or p.b.by_columns else copy_time(p.b, p.k, p.n, p, costs)
    return 3 * p.items * (a + b)


def count_tiles(p: Product) -> float:
    """A result of a few rows has wider tiles, and one that is a vector wide has taller ones."""
    if p.n <= p.shape.lanes and p.m >= CHAINS_IN_FLIGHT:
        return ceil_div(p.m, CHAINS_IN_FLIGHT)
    if p.m > 2:
        return float(ceil_div(p.m, p.shape.mr)) * ceil_div(p.n, p.shape.nr)
    wide = max(CHAINS_IN_FLIGHT // p.m * p.shape.lanes, p.shape.nr)
    return p.n // wide + ceil_div(p.n % wide, p.shape.nr)


def tiles_time(path: Path, p: Product, machine: Machine, costs: Costs, far: float) -> float:
    across, strips = vectors_of(p.n, p), float(ceil_div(p.m, p.shape.mr))
    row_bytes, kc = float(p.n) * p.shape.real_size, min(p.k, p.shape.chain)
    tiles = count_tiles(p)
    fmas = max(p.m * across, CHAINS_IN_FLIGHT * tiles)
    # Low tiles wait for their FMAs, and tall narrow ones for their loads.
    height = max(p.m / strips, 4.0) if p.n > p.shape.lanes else 5.0
    room = tiles * height * p.shape.nr / p.shape.lanes
    time = p.k * (room * costs.tile_room + fmas * costs.tile_fma)
    if is_mirrored(p):
        time /= 2
    if path == Path.PAIRS:  # Intel's cores do less with the instruction than with two FMAs
        time *= 0.5 if p.shape.is_amd else 2.0
    if p.n < p.shape.lanes and path != Path.PANELS and not p.packed_ahead:
        time += tiles * p.k * costs.partial_load
    if path == Path.STACK:  # its tiles start at once, unless they wait for memory
        return time + tiles * costs.tile * far
    time += ceil_div(p.k, p.shape.chain) * (costs.call + tiles * costs.tile) + costs.call

    if tiles_copy_a(p, machine) or path == Path.PAIRS:  # again for each block of columns
        block = machine.l2 / (8 if p.packed_ahead and p.m > SELF_FETCHING_ROWS else 2)
        time += copy_time(p.a, p.m, p.k, p, costs) * max(row_bytes * kc / block, 1.0)
    elif p.a.by_rows and p.k > kc:
        lines = float(p.m) * p.k * p.shape.real_size / CACHE_LINE
        time += lines * far * min(2 / across, 1.0) * costs.narrow_line
    if path != Path.TILES:
        share = PAIRING_SHARE if path == Path.PAIRS else 1.0
        return time + share * copy_time(p.b, p.k, p.n, p, costs)
    past_l2 = beyond(p.items * bytes_of_b(p), machine.l2)
    if p.packed_ahead:
        time += (strips > 1) * bytes_of_b(p) / CACHE_LINE * past_l2 * costs.awaited_line
        return time + p.b.half * strips * across * p.k * costs.widened_vector
    lines = p.k * max(row_bytes / CACHE_LINE, 1.0)
    # Rows a multiple of 1 KB apart evict each other, even within one strip.
    passes = strips - 1 + 2 * (p.m > 2 and p.n * p.shape.real_size % 1024 == 0)
    time += lines * passes * beyond(kc * row_bytes, machine.l1) * costs.reread_line
    walk = min(4 * row_bytes / PAGE, 1.0) * beyond(p.k / 2, FEW_RUNS)
    return time + lines * walk * (past_l2 + far) * costs.strided_line


def slices_time(path: Path, p: Product, machine: Machine, costs: Costs, far: float) -> float:
    across, chains = vectors_of(p.n, p), ceil_div(p.k, p.shape.chain)
    finished = across * (p.m if p.m > 1 else 0.25)  # one row is finished four vectors at a time
    time = chains * (3 * costs.call + finished * costs.finished_vector) + 2 * costs.call
    if p.m > 1 or not usable_in_place(p.a):
        time += copy_time(p.a, p.m, p.k, p, costs)
    if path == Path.STREAM:
        loads = 1.0 if p.m > 1 else 0.5  # one row has deeper slices
        steps = p.k + 2 * (p.k & 3)  # those that fill no slice are taken one by one
        return time + (across + 2) * steps * (loads * costs.stream_load + p.m * costs.stream_fma)
    # A vector that runs alone waits for each FMA. In a group, one row's hide behind the loads.
    alone = across < 2 or (columns_collide(p) and p.m > 1)
    fmas = max(p.m, 4) + 1 if alone else p.m * (p.m > 1)
    time += across * p.k * (costs.column_load + fmas * costs.column_fma)
    if p.n < p.shape.lanes:
        time += (p.k / 8 + 1) * (1 + p.b.half) * costs.ragged_slice
    elif p.k & 7:
        time += (across * (2 if p.b.half else 0.25) + 2) * costs.ragged_slice
    if path == Path.SPREAD or p.k > SHALLOW_DOTS:
        time += ceil_div(p.n, DOT_GROUP) * (chains if p.m > 1 else 1) * 2 * costs.call
    if path == Path.SPREAD:
        return time + float(p.m) * p.n * costs.scattered_value
    if p.k <= SHALLOW_DOTS or columns_collide(p):
        return time
    distance = beyond(p.items * bytes_of_b(p), machine.l2) / 4 + far
    return time + bytes_of_b(p) / CACHE_LINE * distance * costs.short_line


def interleaved_time(p: Product, run: int, k: int, machine: Machine, costs: Costs) -> float:
    """For a run of products that are k deep."""
    if is_long_dot(p):
        return vectors_of(run, p) * k * 2 * costs.interleaved_vector
    elements = float(k) * (p.m + p.n) + p.m * p.n
    steps = ceil_div(p.m, 2) * ceil_div(p.n, 4) * (k + 4.0)
    batch = max(machine.l1 / 2 / CACHE_LINE / ((p.m + p.n) * min(k, p.shape.chain)), 1.0)
    batches = max(run / (batch * p.shape.panel), 1.0) * ceil_div(k, p.shape.chain)
    time = elements * costs.interleaved_vector + steps * costs.interleaved_step
    return vectors_of(run, p) * time + batches * costs.interleaved_batch


def estimate(path: Path, p: Product, machine: Machine, costs: Costs) -> float:
    """Nanoseconds for the whole stack, on one core."""
    size = bytes_of_b(p) + float(p.m) * (p.k + p.n) * (2 if p.a.half else p.shape.real_size)
    far = beyond(p.items * size, machine.l3)
    time = size / CACHE_LINE * far * costs.far_line
    if path == Path.INTERLEAVED:
        time += interleaved_time(p, p.run, p.k, machine, costs) / p.run
    elif path == Path.SPLIT:  # the last chain runs alone
        chains = (p.k - 1) // p.shape.chain
        time += interleaved_time(p, chains, p.shape.chain, machine, costs) + 8 * costs.call
        time += interleaved_time(p, 1, p.k - chains * p.shape.chain, machine, costs)
    else:
        if not usable_in_place(p.out):
            time += copy_time(p.out, p.m, p.n, p, costs)
        if uses_slices(path):
            time += slices_time(path, p, machine, costs, far)
        else:
            time += tiles_time(path, p, machine, costs, far)
    return p.items * time
