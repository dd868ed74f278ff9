"""Plans matrix multiply.

Each share of the grid walks its part of the result in regions of MC x NC. For each KC along k it
packs KC x NC of b, which stays in L2, and runs the region's rows of a past it.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.gemm_costs import (
    CYCLE_NANOSECONDS,
    TYPICAL_NC,
    estimate_cycles,
    interleaved_cycles,
    split_cycles,
    stack_cycles,
)
from tilewise._tiling.gemm_paths import (
    DOT_GROUP,
    FEW_ROWS,
    NARROW_B,
    SHALLOWEST,
    STAGED_STRIPS,
    STREAM_COLUMNS,
    Path,
    Product,
    choose_path,
    fits_stack_kernel,
    is_long_dot,
    is_small,
    needs_no_weighing,
    suits_mirror,
    transpose_product,
    usable_in_place,
)
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

CLEARLY_QUICKER = 0.98  # a tie keeps the caller's orientation
A_ROW_COST = 4  # for a share to read a row of a, in elements of its result
B_COLUMN_COST = 8
INTERLEAVED_SIDE = 16  # of the results that may be interleaved
FEWEST_CHAINS = 4  # that are worth interleaving
ROUND_CHAINS = 4096  # for each core, between two additions of them, if they fit a few L2s
STREAMED_RUN = 1024  # columns of a row of b, for the hardware to prefetch
TALL_SHARE = 512  # rows, over which packing b hardly shows
HURRIED_NC = 64  # for very few rows, so that b is prefetched just before it is used
PACKED_GROUP = 2  # panels
SHALLOW_DOTS = 32  # up to this depth, so little is read of each column that...
SHALLOW_GROUP = 256  # ...many are taken together
# Blocks start on a panel of a packed b, which in a narrower type has more columns than the sum's.
WIDEST_PANEL = CACHE_LINE // 4


class Grid(NamedTuple):
    items: int
    rows: int
    columns: int
    column_unit: int  # rows are shared in units of MR


class Scratch(NamedTuple):
    """Bytes for each core, in whole cache lines."""

    a: int
    b: int
    sums: int
    addend: int
    chains: int
    shared: int  # once for all cores


class GemmPlan(NamedTuple):
    transposed: bool  # run as b' @ a', which the other fields then describe
    cores: int
    grid: Grid
    path: Path
    keep_b: bool  # all k x NC stay packed for the regions further down
    items_at_a_time: int  # more than 1 for the kernels of small stacks
    chains_at_a_time: int  # if not 0, the chains of each product are interleaved instead
    mc: int
    nc: int
    kc: int
    a_rows: int  # multiplied at a time
    group: int  # columns that the stream takes along k together
    a_step: int  # bytes between packed rows of a
    panel_step: int  # between packed panels of b
    sums_step: int  # between rows of sums, of a staged addend, and of all that is interleaved
    scratch: Scratch


def choose_grid(p: Product, cores: int) -> Grid:
    """The grid whose largest share is quickest, counting what it reads as well as its FMAs."""
    unit = max(p.shape.nr, WIDEST_PANEL)
    best = Grid(1, 1, 1, unit)
    if cores == 1:
        return best
    row_units, column_units = ceil_div(p.m, p.shape.mr), ceil_div(p.n, unit)
    least = -1.0
    for items in range(min(cores, p.items), 0, -1):
        for rows in range(1, min(cores // items, row_units) + 1):
            columns = min(cores // (items * rows), column_units)
            m = float(min(p.m, ceil_div(row_units, rows) * p.shape.mr))
            n = float(min(p.n, ceil_div(column_units, columns) * unit))
            cost = ceil_div(p.items, items) * (m * n + A_ROW_COST * m + B_COLUMN_COST * n)
            if least < 0 or cost < least:
                least, best = cost, Grid(items, rows, columns, unit)
    return best


def refine_grid(p: Product, grid: Grid, shares: int) -> Grid:
    """Cuts further, towards `shares`, where that makes no share read much more."""
    pieces = shares // (grid.items * grid.rows * grid.columns)
    items = grid.items * max(min(pieces, p.items // grid.items), 1)
    pieces //= items // grid.items
    # A share of at least a block's width reads a no more often than a whole walk would.
    narrowest = max(min(p.m, TYPICAL_NC), grid.column_unit, STREAM_COLUMNS)
    if 2 * p.m <= p.shape.stream_rows and p.b.by_rows and not p.packed_ahead:
        narrowest = STREAMED_RUN
    columns = grid.columns * max(min(pieces, p.n // (grid.columns * narrowest)), 1)
    pieces //= columns // grid.columns
    shortest = FEW_ROWS if p.packed_ahead or p.n <= NARROW_B else TALL_SHARE
    rows = grid.rows * max(min(pieces, p.m // (grid.rows * shortest)), 1)
    return Grid(items, rows, columns, grid.column_unit)


def largest_share(size: int, shares: int, unit: int) -> int:
    return size if shares == 1 else ceil_div(ceil_div(size, unit), shares) * unit


def even_block(size: int, cost: int, budget: int, unit: int) -> int:
    """Cuts `size` elements of `cost` bytes in near-equal blocks of whole units within `budget`."""
    if size <= budget and size * cost <= budget:
        return size
    limit = max(budget // (cost * unit), 1) * unit
    return round_up(ceil_div(size, ceil_div(size, limit)), unit)


def odd_lines(size: int) -> int:
    """Rows that are an odd number of cache lines apart spread over all of a cache's sets."""
    return (size + CACHE_LINE - 1) & -CACHE_LINE | CACHE_LINE


def stream_group(p: Product, machine: Machine, dots: bool, nc: int) -> int:
    if p.packed_ahead:
        return PACKED_GROUP * p.shape.panel
    if not dots:
        return nc
    if p.k <= SHALLOW_DOTS:
        return SHALLOW_GROUP if p.m <= p.shape.mr else 4 * p.shape.lanes
    b_bytes = float(p.n) * p.k * (2 if p.b.half else p.shape.real_size)
    return DOT_GROUP if b_bytes > machine.l2 else 2 * DOT_GROUP


def interleaved_plan(p: Product, machine: Machine, cycles: float, split: bool) -> GemmPlan:
    transposed = p.out.by_columns and not p.out.by_rows
    if transposed:
        p = transpose_product(p)
    kc, results = min(p.k, p.shape.chain), p.m * p.n
    run = (p.k - 1) // p.shape.chain if split else p.run
    # A batch takes half of L1, or else a single cache line of each element.
    dots = is_long_dot(p)
    copied = 0 if dots else kc
    lines = max(machine.l1 // 2 // CACHE_LINE // ((p.m + p.n) * kc + 2 * results), 1)
    batch = min(lines * p.shape.panel, run)
    step = odd_lines(batch * p.shape.real_size)
    nanoseconds = cycles * (1 if split else p.items) * CYCLE_NANOSECONDS
    batches = ceil_div(run if split else p.items, batch)
    cores = min(useful_cores(machine, nanoseconds), batches)
    shares = min(useful_shares(machine, cores, nanoseconds), batches)
    affordable = max(8 * machine.l2 // (results * p.shape.real_size), batch) if split else 0
    chains = round_up(min(run, cores * min(ROUND_CHAINS, affordable)), p.shape.panel)
    scratch = Scratch(
        a=p.m * copied * step,
        b=copied * p.n * step,
        sums=results * step,
        addend=results * step if p.has_addend else 0,
        chains=results * CACHE_LINE,
        shared=results * chains * p.shape.real_size,
    )
    path = Path(
        interleave=True, stream=False, dots=dots, spread=False, pairs=False,
        pack_a=not dots, pack_b=not dots, stage_addend=p.has_addend, stage_out=True,
        prefetch_a=False, prefetch_b=False, mirror=False,
    )  # fmt: skip
    return GemmPlan(
        transposed, cores, Grid(shares, 1, 1, p.shape.panel), path, False, batch, chains,
        p.m, p.n, kc, p.m, 0, step, 0, step, scratch,
    )  # fmt: skip


def blocked_plan(p: Product, machine: Machine, cycles: float, transposed: bool) -> GemmPlan:
    """`p` is as it will run."""
    nanoseconds = cycles * p.items * CYCLE_NANOSECONDS
    grid = choose_grid(p, useful_cores(machine, nanoseconds))
    cores = grid.items * grid.rows * grid.columns
    if cores > 1:
        grid = refine_grid(p, grid, useful_shares(machine, cores, nanoseconds))
    m = largest_share(p.m, grid.rows, p.shape.mr)
    if suits_mirror(p):  # shares of rows, with equal parts of the triangle
        shares = min(grid.rows * grid.columns, ceil_div(p.m, p.shape.mr))
        grid, m = Grid(grid.items, shares, 1, grid.column_unit), p.m
    n = largest_share(p.n, grid.columns, grid.column_unit)
    path = choose_path(p, machine, m, n)

    size, l2 = p.shape.real_size, machine.l2
    kc = min(p.k, p.shape.chain)
    if path.dots:  # a takes a quarter of L2
        kc = even_block(p.k, m * size, l2 // 4, p.shape.chain)
    column_bytes = max(kc, SHALLOWEST) * size
    if path.stream:  # and so do the sums; b is read once, so its bound only keeps a block short
        nc = even_block(n, max(m * size, column_bytes // 64), l2 // 4, grid.column_unit)
    elif p.packed_ahead and path.prefetch_b and not path.pack_b and m <= FEW_ROWS // 2:
        nc = min(n, HURRIED_NC)
    elif p.packed_ahead and (path.prefetch_b or path.pack_b) and m <= TALL_SHARE:
        nc = even_block(n, column_bytes, l2 // 8, grid.column_unit)  # room for the next block too
    else:
        nc = even_block(n, column_bytes, l2 // 2, grid.column_unit)
    panel_step = odd_lines(kc * p.shape.panel * size)
    sums_step, a_step = odd_lines(nc * size), odd_lines(kc * size)

    # Tall regions, of a few L2s, spread the cost of packing b. If a narrow b can stay packed, short
    # regions keep their sums in L2 and read a along its rows.
    b_block = ceil_div(nc, p.shape.panel) * panel_step if path.pack_b else 0
    k_blocks = 1 if p.k <= kc else ceil_div(p.k, kc)
    b_fits = path.pack_b and float(k_blocks) * b_block <= 8 * l2
    if path.stream:
        mc = m
    elif b_fits and nc <= NARROW_B and not (path.prefetch_b or path.mirror):
        mc = even_block(m, sums_step + column_bytes, l2 // 8, p.shape.row_unit)
    else:
        mc = even_block(m, max(sums_step, column_bytes), 5 * l2, p.shape.row_unit)
    keep_b = b_fits and mc < m and not (path.mirror or path.pairs)
    a_rows = mc
    if not path.stream and (path.pack_a or path.stage_addend or p.has_function or path.mirror):
        a_rows = min(mc, STAGED_STRIPS * p.shape.row_unit)

    group = min(stream_group(p, machine, path.dots, nc), nc) if path.stream else 0
    chains = nc + 2 * DOT_GROUP if path.spread else group

    items_at_a_time = 1
    if p.items > 1 and grid.rows * grid.columns == 1 and fits_stack_kernel(p):
        item_bytes = (p.m * p.n + p.m * p.k + p.k * p.n) * size
        items_at_a_time = max(machine.l1 // 4 // item_bytes, 1)  # each tile passes over them all

    scratch = Scratch(
        a=a_rows * a_step if path.pack_a else 0,
        b=b_block * k_blocks if keep_b else b_block,
        sums=mc * sums_step if p.k > p.shape.chain or path.stage_out else 0,
        addend=a_rows * sums_step if path.stage_addend else 0,
        chains=mc * odd_lines(chains * size) if path.stream else 0,
        shared=0,
    )
    return GemmPlan(
        transposed, cores, grid, path, keep_b, items_at_a_time, 0,
        mc, nc, kc, a_rows, group, a_step, panel_step, sums_step, scratch,
    )  # fmt: skip


def small_plan(p: Product, transposed: bool) -> GemmPlan:
    """One block on one core, with none of the weighing that would take as long as the product."""
    pack_b = not usable_in_place(p.b)
    path = Path(
        interleave=False, stream=False, dots=False, spread=False, pairs=False,
        pack_a=False, pack_b=pack_b, stage_addend=False, stage_out=False,
        prefetch_a=False, prefetch_b=False, mirror=False,
    )  # fmt: skip
    panel_step = odd_lines(p.k * CACHE_LINE)
    b = ceil_div(p.n * p.shape.real_size, CACHE_LINE) * panel_step if pack_b else 0
    return GemmPlan(
        transposed, 1, Grid(1, 1, 1, p.shape.panel), path, False, 1, 0,
        p.m, p.n, p.k, p.m, 0, 0, panel_step, 0, Scratch(0, b, 0, 0, 0, 0),
    )  # fmt: skip


def plan_gemm(p: Product, machine: Machine) -> GemmPlan:
    """For a result that is not empty."""
    if p.items == 1 and is_small(p) and not p.packed_ahead:
        if needs_no_weighing(p):
            return small_plan(p, False)
        if needs_no_weighing(transpose_product(p)):
            return small_plan(transpose_product(p), True)
    cycles = estimate_cycles(p, machine)
    other = cycles if p.packed_ahead else estimate_cycles(transpose_product(p), machine)
    transposed = other < CLEARLY_QUICKER * cycles
    cycles = other if transposed else cycles
    oriented = transpose_product(p) if transposed else p
    deep = p.k > FEWEST_CHAINS * p.shape.chain
    tiny_result = max(p.m, p.n) <= INTERLEAVED_SIDE
    if (deep or p.run > 1) and tiny_result and p.k > 0 and not p.packed_ahead:
        apart = stack_cycles(oriented, cycles)
        together = interleaved_cycles(p, p.run, p.k) if p.run > 1 else apart
        split = split_cycles(p) if deep else apart
        # Products that are split run one after another, so each must occupy the cores.
        occupies = useful_cores(machine, split * CYCLE_NANOSECONDS) >= min(machine.cores, p.items)
        if occupies and split < apart and (split < together or p.k // p.shape.chain > p.items):
            return interleaved_plan(p, machine, split, True)
        if together < apart:
            return interleaved_plan(p, machine, together, False)
    return blocked_plan(oriented, machine, cycles, transposed)
