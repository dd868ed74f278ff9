"""Plans matrix multiply.

Each share of the grid walks its part of the result in regions of MC x NC. For each KC along k it
packs KC x NC of b, which stays in L2, and runs the region's rows of a past it.
"""

from enum import IntEnum
from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.gemm_costs import costs_of, estimate, turning_time
from tilewise._tiling.gemm_paths import (
    DOT_GROUP,
    L1_WAYS,
    NARROW_B,
    SELF_FETCHING_ROWS,
    SHALLOW_DOTS,
    Path,
    Product,
    bytes_of_b,
    can_take,
    columns_collide,
    is_brief,
    is_long_dot,
    is_mirrored,
    stages_addend,
    tiles_copy_a,
    transpose_product,
    usable_in_place,
    uses_slices,
)
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

EAGERNESS = 1.5  # products come in runs, which find the cores awake, so they share shorter work
L3_LINE_NANOSECONDS = 0.8
A_ROW_COST = 4  # for a share to read a row of a, in elements of its result
B_COLUMN_COST = 8
ROUND_CHAINS = 4096  # for each core, between two additions of them, if they fit a few L2s
FEW_ROWS = 192  # up to here, b takes about as long to arrive as to multiply
STREAMED_RUN = 1024  # columns of a row of b, for the hardware to prefetch
TALL_SHARE = 512  # rows, over which packing b hardly shows
SHALLOWEST = 16  # a shallower block of b gets no wider, since the result must fit too
STAGED_STRIPS = 2  # of `row_unit` rows, packed or activated at a time, so that they stay in cache
PACKED_GROUP = 2  # panels that the stream takes along k together
SHALLOW_GROUP = 256  # columns of a shallow b that are taken together
TYPICAL_NC = 256
BRIEF_COLUMN = 1024  # FMAs; with more, a very narrow result may well have a quicker path
HURRIED_NC = 64  # for very few rows, so that a packed b is prefetched just before it is used
PANEL_BYTES = 64  # in each row of a panel, as in ext/math/matrix.pxd
# Blocks start on a panel of a packed b, which in a narrower type has more columns than the sum's.
WIDEST_PANEL = PANEL_BYTES // 4


class Prefetch(IntEnum):
    """What the tiles fetch as they work. With neither, it is the next strip of their own a."""

    NEITHER = 0
    NEXT_A = 1  # the rows that will be packed next
    NEXT_B = 2  # the next block


class Grid(NamedTuple):
    items: int
    rows: int
    columns: int
    column_unit: int  # rows are shared in units of MR


class Scratch(NamedTuple):
    """Bytes for each core, in whole cache lines. An operand that has none is read in place."""

    a: int
    b: int
    sums: int
    addend: int
    chains: int
    shared: int  # once for all cores


class GemmPlan(NamedTuple):
    transposed: bool  # run as b' @ a', which the other fields then describe
    path: Path
    cores: int
    grid: Grid
    prefetch: Prefetch
    mirror: bool  # compute the lower triangle, and copy it to the upper
    stage_out: bool  # finish rows in scratch, and then copy them to the result
    keep_b: bool  # all k x NC stay packed for the regions further down
    items_at_a_time: int  # more than 1 on the paths for stacks
    chains_at_a_time: int  # of a product that is split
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
    narrowest = max(min(p.m, TYPICAL_NC), grid.column_unit, NARROW_B)
    if p.m <= FEW_ROWS // 8 and p.b.by_rows and not p.packed_ahead:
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


def slice_group(path: Path, p: Product, machine: Machine, nc: int) -> int:
    """The columns that advance along k together."""
    lanes = p.shape.lanes
    if path == Path.STREAM:
        return min(PACKED_GROUP * p.shape.panel, nc) if p.packed_ahead else nc
    if path == Path.COLUMNS and p.k <= SHALLOW_DOTS:
        return min(SHALLOW_GROUP if p.m <= p.shape.mr else 4 * lanes, nc)
    if columns_collide(p) and (p.m > 1 or bytes_of_b(p) > machine.l3):
        return max(lanes, L1_WAYS)
    return DOT_GROUP if bytes_of_b(p) > machine.l2 else max(DOT_GROUP, 2 * lanes)


def choose_prefetch(p: Product, machine: Machine, m: int, n: int) -> Prefetch:
    """For the tiles of a share of m x n."""
    b_is_near = bytes_of_b(p) <= machine.l2 // 2
    # Narrower vectors take long enough over a block for the hardware to fetch a plain b in time.
    outruns = p.shape.lanes * p.shape.real_size == CACHE_LINE and m <= FEW_ROWS and m < n
    if m > SELF_FETCHING_ROWS and (p.packed_ahead or outruns) and p.b.by_rows and not b_is_near:
        return Prefetch.NEXT_B
    tall = m > STAGED_STRIPS * p.shape.row_unit and p.k >= SHALLOWEST
    return Prefetch.NEXT_A if tall else Prefetch.NEITHER


def interleaved_plan(
    path: Path, transposed: bool, p: Product, machine: Machine, nanoseconds: float
) -> GemmPlan:
    split = path == Path.SPLIT
    kc, results = min(p.k, p.shape.chain), p.m * p.n
    run = (p.k - 1) // p.shape.chain if split else p.run
    # A batch takes half of L1, or else a single cache line of each element.
    copied = 0 if is_long_dot(p) else kc
    lines = max(machine.l1 // 2 // CACHE_LINE // ((p.m + p.n) * kc + 2 * results), 1)
    batch = min(lines * p.shape.panel, run)
    step = odd_lines(batch * p.shape.real_size)
    if split:  # one product after another
        nanoseconds /= p.items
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
        chains=results * PANEL_BYTES,
        shared=results * chains * p.shape.real_size,
    )
    return GemmPlan(
        transposed, path, cores, Grid(shares, 1, 1, p.shape.panel), Prefetch.NEITHER, False, True,
        False, batch, chains, p.m, p.n, kc, p.m, 0, step, 0, step, scratch,
    )  # fmt: skip


def blocked_plan(
    path: Path, transposed: bool, p: Product, machine: Machine, nanoseconds: float
) -> GemmPlan:
    grid = choose_grid(p, useful_cores(machine, nanoseconds))
    cores = grid.items * grid.rows * grid.columns
    if cores > 1:
        grid = refine_grid(p, grid, useful_shares(machine, cores, nanoseconds))
    m = largest_share(p.m, grid.rows, p.shape.mr)
    mirror, slices = is_mirrored(p), uses_slices(path)
    if mirror:  # shares of rows, with equal parts of the triangle
        shares = min(grid.rows * grid.columns, ceil_div(p.m, p.shape.mr))
        grid, m = Grid(grid.items, shares, 1, grid.column_unit), p.m
    n = largest_share(p.n, grid.columns, grid.column_unit)
    pack_a = (p.m > 1 or not usable_in_place(p.a)) if slices else tiles_copy_a(p, machine)
    pack_b = path == Path.PANELS or path == Path.PAIRS
    prefetch = Prefetch.NEITHER if slices else choose_prefetch(p, machine, m, n)

    size, l2 = p.shape.real_size, machine.l2
    kc = min(p.k, p.shape.chain)
    if slices and path != Path.STREAM:  # a takes a quarter of L2
        kc = even_block(p.k, m * size, l2 // 4, p.shape.chain)
    column_bytes = max(kc, SHALLOWEST) * size
    if slices:  # and so do the sums; b is read once, so its bound only keeps a block short
        nc = even_block(n, max(m * size, column_bytes // 64), l2 // 4, grid.column_unit)
    elif (
        path == Path.TILES and p.packed_ahead and prefetch == Prefetch.NEXT_B and m <= FEW_ROWS // 2
    ):
        nc = min(n, HURRIED_NC)
    elif p.packed_ahead and (prefetch == Prefetch.NEXT_B or pack_b) and m <= TALL_SHARE:
        nc = even_block(n, column_bytes, l2 // 8, grid.column_unit)  # room for the next block too
    else:
        nc = even_block(n, column_bytes, l2 // 2, grid.column_unit)
    panel_step = odd_lines(kc * p.shape.panel * size)
    sums_step, a_step = odd_lines(nc * size), odd_lines(kc * size)

    # Tall regions, of a few L2s, spread the cost of packing b. If a narrow b can stay packed, short
    # regions keep their sums in L2 and read a along its rows.
    b_block = ceil_div(nc, p.shape.panel) * panel_step if pack_b else 0
    k_blocks = 1 if p.k <= kc else ceil_div(p.k, kc)
    b_fits = pack_b and float(k_blocks) * b_block <= 8 * l2 and not mirror
    if slices:
        mc = m
    elif b_fits and nc <= NARROW_B and prefetch != Prefetch.NEXT_B:
        mc = even_block(m, sums_step + column_bytes, l2 // 8, p.shape.row_unit)
    else:
        mc = even_block(m, max(sums_step, column_bytes), 5 * l2, p.shape.row_unit)
    keep_b = b_fits and mc < m and path != Path.PAIRS
    a_rows = mc
    if not slices and (pack_a or stages_addend(p) or p.has_function or mirror):
        a_rows = min(mc, STAGED_STRIPS * p.shape.row_unit)

    group = slice_group(path, p, machine, nc) if slices else 0
    chains = nc + 2 * group if path == Path.SPREAD else group

    items_at_a_time = 1
    if path == Path.STACK and grid.rows * grid.columns == 1:
        item_bytes = (p.m * p.n + p.m * p.k + p.k * p.n) * size
        items_at_a_time = max(machine.l1 // 4 // item_bytes, 1)  # each tile passes over them all

    stage_out = not usable_in_place(p.out)
    scratch = Scratch(
        a=a_rows * a_step if pack_a else 0,
        b=b_block * k_blocks if keep_b else b_block,
        sums=mc * sums_step if p.k > p.shape.chain or stage_out else 0,
        addend=a_rows * sums_step if stages_addend(p) else 0,
        chains=mc * odd_lines(chains * size) if slices else 0,
        shared=0,
    )
    return GemmPlan(
        transposed, path, cores, grid, prefetch, mirror, stage_out, keep_b, items_at_a_time, 0,
        mc, nc, kc, a_rows, group, a_step, panel_step, sums_step, scratch,
    )  # fmt: skip


def needs_no_weighing(p: Product, machine: Machine) -> bool:
    """For a brief product: whether it is best run by the tiles, as it stands."""
    in_place = p.a.native and (p.a.by_rows or p.a.by_columns) and usable_in_place(p.out)
    b_suits = can_take(Path.TILES, p, machine) or p.m > 2
    fills_tiles = p.n >= 4 or p.m * p.k <= BRIEF_COLUMN
    return in_place and b_suits and fills_tiles and not stages_addend(p)


def brief_plan(transposed: bool, p: Product, machine: Machine) -> GemmPlan:
    """One block on one core."""
    path = Path.TILES if can_take(Path.TILES, p, machine) else Path.PANELS
    if can_take(Path.STACK, p, machine):
        path = Path.STACK
    panel_step, batch = odd_lines(p.k * PANEL_BYTES), p.items if path == Path.STACK else 1
    b = ceil_div(p.n * p.shape.real_size, PANEL_BYTES) * panel_step if path == Path.PANELS else 0
    return GemmPlan(
        transposed, path, 1, Grid(1, 1, 1, p.shape.panel), Prefetch.NEITHER, False, False, False,
        batch, 0, p.m, p.n, p.k, p.m, 0, 0, panel_step, 0, Scratch(0, b, 0, 0, 0, 0),
    )  # fmt: skip


def plan_path(
    path: Path, transposed: bool, product: Product, machine: Machine, nanoseconds: float
) -> GemmPlan:
    """For a path that can take the product, or its transpose, in about so long on one core."""
    p = transpose_product(product) if transposed else product
    if path == Path.INTERLEAVED or path == Path.SPLIT:
        return interleaved_plan(path, transposed, p, machine, nanoseconds)
    return blocked_plan(path, transposed, p, machine, nanoseconds)


def shared_time(path: Path, p: Product, machine: Machine, time: float) -> float:
    """On the cores that the path can occupy. Only a split product shares a tiny result."""
    if path == Path.SPLIT:
        return time / useful_cores(machine, EAGERNESS * time / p.items)
    cores = useful_cores(machine, EAGERNESS * time)
    if cores <= p.items:
        return time / cores
    shares = float(p.items)
    if path != Path.INTERLEAVED:
        shares *= float(ceil_div(p.m, p.shape.mr)) * ceil_div(p.n, max(p.shape.nr, WIDEST_PANEL))
    return time / min(shares, cores)


def plan_gemm(product: Product, machine: Machine) -> GemmPlan:
    """By the path and orientation that should be quickest. The result is not empty."""
    if is_brief(product):
        if needs_no_weighing(product, machine):
            return brief_plan(False, product, machine)
        if not product.packed_ahead and needs_no_weighing(transpose_product(product), machine):
            return brief_plan(True, transpose_product(product), machine)
    best, transposed, least, best_time = Path.PANELS, False, -1.0, 0.0
    for turn in range(1 if product.packed_ahead else 2):
        p = transpose_product(product) if turn else product
        turning = turning_time(p, costs_of(p.shape)) if turn else 0.0
        for path in Path:
            if can_take(path, p, machine):
                time = turning + estimate(path, p, machine, costs_of(p.shape))
                weight = shared_time(path, p, machine, time)
                if least < 0 or weight < least:
                    best, transposed, least, best_time = path, turn == 1, weight, time
    # The estimates leave out reading b from L3, which all paths must do, but cores can share.
    reading = product.items * bytes_of_b(product) / CACHE_LINE * L3_LINE_NANOSECONDS
    return plan_path(best, transposed, product, machine, EAGERNESS * max(best_time, reading))
