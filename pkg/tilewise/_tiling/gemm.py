"""The planner of matrix multiply. No choice made here changes a bit of the result.

Each share of the grid walks its part of the result in regions of MC x NC. For each KC along k it
packs KC x NC of b, which stays in L2, and runs the region's rows of a past it.
"""

import cython

if not cython.compiled:
    from typing import Any

    from tilewise._tiling.arithmetic import ceil_div, round_up

Machine: Any = cython.struct(
    cores=cython.Py_ssize_t,
    l1=cython.Py_ssize_t,
    l2=cython.Py_ssize_t,
    l3=cython.Py_ssize_t,
    mr=cython.Py_ssize_t,
    nr=cython.Py_ssize_t,
    lanes=cython.Py_ssize_t,
    real_size=cython.Py_ssize_t,
    chain=cython.Py_ssize_t,
)

Storage: Any = cython.struct(
    by_rows=cython.bint,  # each row is contiguous
    by_columns=cython.bint,
    native=cython.bint,  # in the type of the sum
    half=cython.bint,  # in 16-bit floats
)

Product: Any = cython.struct(
    items=cython.Py_ssize_t,
    m=cython.Py_ssize_t,
    n=cython.Py_ssize_t,
    k=cython.Py_ssize_t,
    a=Storage,
    b=Storage,
    out=Storage,
    addend=Storage,
    has_addend=cython.bint,
    plain=cython.bint,  # no alpha, addend or activation
    packed_ahead=cython.bint,
)

Grid: Any = cython.struct(
    items=cython.Py_ssize_t,
    rows=cython.Py_ssize_t,
    columns=cython.Py_ssize_t,
    column_unit=cython.Py_ssize_t,  # rows are shared in units of MR
)

Path: Any = cython.struct(
    stream=cython.bint,  # these two name the kernel; with neither, it is the tiles
    dots=cython.bint,
    pack_a=cython.bint,
    pack_b=cython.bint,
    stage_addend=cython.bint,
    stage_out=cython.bint,
    b_in_cache=cython.bint,
    prefetch_b=cython.bint,  # rather than a
)

# Bytes for each share, in whole cache lines.
Scratch: Any = cython.struct(
    a=cython.Py_ssize_t,
    b=cython.Py_ssize_t,
    sums=cython.Py_ssize_t,
    addend=cython.Py_ssize_t,
    chains=cython.Py_ssize_t,
)

Plan: Any = cython.struct(
    transposed=cython.bint,  # run as b' @ a', which the other fields then describe
    items=cython.Py_ssize_t,
    m=cython.Py_ssize_t,
    n=cython.Py_ssize_t,
    k=cython.Py_ssize_t,
    mr=cython.Py_ssize_t,
    nr=cython.Py_ssize_t,
    keep_b=cython.bint,  # all k x NC stay packed for the regions further down
    items_at_a_time=cython.Py_ssize_t,  # more than 1 for the kernel of small stacks
    mc=cython.Py_ssize_t,
    nc=cython.Py_ssize_t,
    kc=cython.Py_ssize_t,
    a_rows=cython.Py_ssize_t,  # packed at a time
    a_step=cython.Py_ssize_t,  # bytes between packed rows of a
    panel_step=cython.Py_ssize_t,  # between packed panels of b
    sums_step=cython.Py_ssize_t,  # between rows of sums, and of a staged addend
    grid=Grid,
    path=Path,
    scratch=Scratch,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def flip(storage: Storage) -> Storage:
    return Storage(storage.by_columns, storage.by_rows, storage.native, storage.half)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def transpose_product(p: Product) -> Product:
    return Product(
        p.items,
        p.n,
        p.m,
        p.k,
        flip(p.b),
        flip(p.a),
        flip(p.out),
        flip(p.addend),
        p.has_addend,
        p.plain,
        0,
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def usable_in_place(storage: Storage) -> cython.bint:
    return storage.by_rows and storage.native


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def suits_dots(p: Product) -> cython.bint:
    return p.m == 1 and p.b.by_columns and (p.b.native or p.b.half) and p.k >= 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def fits_stack_kernel(p: Product) -> cython.bint:
    in_place: cython.bint = usable_in_place(p.a) and usable_in_place(p.b) and usable_in_place(p.out)
    return in_place and not p.packed_ahead and max(p.m, p.n, p.k) <= 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_cycles(storage: Storage, rows: cython.double, columns: cython.double) -> cython.double:
    if usable_in_place(storage):
        return 0
    if storage.by_rows:
        return 40 + rows * (4 + 0.2 * columns)
    if storage.by_columns:
        return 40 + 0.5 * (rows + 4) * (columns + 4)
    return 40 + rows * (20 + 1.5 * columns)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def estimate_cycles(p: Product, machine: Machine) -> cython.double:
    """For one matrix of the stack; roughly, to compare orientations and to count cores."""
    m: cython.double = p.m
    n: cython.double = (p.n + machine.lanes - 1) & -machine.lanes
    k: cython.double = p.k
    cycles: cython.double = 40 + copy_cycles(p.out, m, p.n)
    cycles += copy_cycles(p.a, m, k) * max(1.0, n * (1.0 / 256))
    if suits_dots(p):
        return cycles + 0.3 * n * k
    # With few rows the time goes on loading b, and with small k on storing the result.
    return cycles + copy_cycles(p.b, k, p.n) + 0.5 * (m + 2) * (k + 4) * n / machine.lanes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plan_grid(p: Product, machine: Machine, cycles: cython.double) -> Grid:
    """The grid whose largest share is quickest, counting what it reads as well as its FMAs."""
    cycles_worth_a_core: cython.double = 20_000
    best: Grid = Grid(1, 1, 1, max(machine.nr, 16))
    if machine.cores == 1 or cycles < 2 * cycles_worth_a_core:
        return best
    cores: cython.Py_ssize_t = machine.cores
    if cycles < cores * cycles_worth_a_core:
        cores = cython.cast(cython.Py_ssize_t, cycles / cycles_worth_a_core)
    row_units: cython.Py_ssize_t = ceil_div(p.m, machine.mr)
    column_units: cython.Py_ssize_t = ceil_div(p.n, best.column_unit)
    least: cython.double = -1
    items: cython.Py_ssize_t
    rows: cython.Py_ssize_t
    for items in range(min(cores, p.items), 0, -1):
        for rows in range(1, min(cores // items, row_units) + 1):
            columns: cython.Py_ssize_t = min(cores // (items * rows), column_units)
            m: cython.double = min(p.m, ceil_div(row_units, rows) * machine.mr)
            n: cython.double = min(p.n, ceil_div(column_units, columns) * best.column_unit)
            cost: cython.double = ceil_div(p.items, items) * (m * n + 4 * m + 8 * n)
            if least < 0 or cost < least:
                least = cost
                best = Grid(items, rows, columns, best.column_unit)
    return best


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def largest_share(
    size: cython.Py_ssize_t, shares: cython.Py_ssize_t, unit: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    return size if shares == 1 else ceil_div(ceil_div(size, unit), shares) * unit


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def even_block(
    size: cython.Py_ssize_t,
    cost: cython.Py_ssize_t,
    budget: cython.Py_ssize_t,
    unit: cython.Py_ssize_t,
) -> cython.Py_ssize_t:
    """Cuts `size` elements of `cost` bytes in near-equal blocks of whole units within `budget`."""
    if size <= budget and size * cost <= budget:
        return size
    limit: cython.Py_ssize_t = max(budget // (cost * unit), 1) * unit
    return round_up(ceil_div(size, ceil_div(size, limit)), unit)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def odd_lines(size: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Rows that are an odd number of cache lines apart spread over all of a cache's sets."""
    return (size + 63) & -64 | 64


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def plan_path(p: Product, machine: Machine, m: cython.Py_ssize_t, n: cython.Py_ssize_t) -> Path:
    """For a share of m x n."""
    b_row: cython.double = p.n * cython.cast(cython.double, machine.real_size)
    b_in_l1: cython.bint = b_row * min(p.k, machine.chain) <= machine.l1
    b_in_cache: cython.bint = b_row * p.k <= machine.l3 // 2
    dots: cython.bint = suits_dots(p)
    stream: cython.bint = (
        m <= (16 if b_in_cache else 8)
        and n >= 128
        and p.b.by_rows
        and (p.b.native or p.b.half)
        and not (dots or p.packed_ahead or b_in_l1)
    )
    tiles_read_b: cython.bint = usable_in_place(p.b) and (b_in_l1 or m <= machine.mr)
    if p.packed_ahead:
        # A tile of one row widens 16-bit floats as it goes.
        tiles_read_b = p.b.native or (p.b.half and p.m == 1 and machine.real_size == 4)
    # With few rows, b takes about as long to arrive as to multiply. With very few, the tiles ask
    # for it fast enough themselves.
    few_rows: cython.bint = (8 if b_in_cache else 2) < m <= 192 and m < n
    return Path(
        stream,
        dots,
        not usable_in_place(p.a),
        not (stream or dots or tiles_read_b),
        p.has_addend and not usable_in_place(p.addend),
        not usable_in_place(p.out),
        b_in_cache,
        few_rows and p.b.by_rows and not (stream or b_in_l1),
    )


@cython.ccall
@cython.nogil
@cython.exceptval(check=False)
def plan_gemm(p: Product, machine: Machine) -> Plan:
    """For a result that is not empty."""
    plan = cython.declare(Plan)
    cycles: cython.double = estimate_cycles(p, machine)
    plan.transposed = False
    if not p.packed_ahead:
        other: cython.double = estimate_cycles(transpose_product(p), machine)
        if other < 0.98 * cycles:
            plan.transposed = True
            cycles = other
            p = transpose_product(p)
    plan.items, plan.m, plan.n, plan.k = p.items, p.m, p.n, p.k
    plan.mr, plan.nr = machine.mr, machine.nr
    grid: Grid = plan_grid(p, machine, cycles * p.items)
    m: cython.Py_ssize_t = largest_share(p.m, grid.rows, machine.mr)
    n: cython.Py_ssize_t = largest_share(p.n, grid.columns, grid.column_unit)
    path: Path = plan_path(p, machine, m, n)
    plan.grid, plan.path = grid, path

    size: cython.Py_ssize_t = machine.real_size
    plan.kc = min(p.k, machine.chain * (96 if path.dots else 1))
    column_bytes: cython.Py_ssize_t = max(plan.kc, 16) * size
    if path.stream:
        plan.nc = even_block(n, m * size, machine.l2 // 4, grid.column_unit)
    elif path.dots:  # only so that no block is long
        plan.nc = even_block(n, column_bytes, 16 * machine.l2, grid.column_unit)
    elif p.packed_ahead and (path.prefetch_b or path.pack_b) and m <= 192:
        plan.nc = even_block(n, column_bytes, machine.l2 // 8, grid.column_unit)
    else:
        plan.nc = even_block(n, column_bytes, machine.l2 // 2, grid.column_unit)
    plan.panel_step = odd_lines(plan.kc * 64)
    plan.sums_step = odd_lines(plan.nc * size)
    plan.a_step = odd_lines(plan.kc * size)

    # Tall regions spread the cost of packing b. If a narrow b can stay packed, short regions keep
    # their sums in L2 and read a along its rows. 24 rows are whole strips on every target.
    b_block: cython.Py_ssize_t = ceil_div(plan.nc * size, 64) * plan.panel_step * path.pack_b
    k_blocks: cython.Py_ssize_t = 1 if p.k <= plan.kc else ceil_div(p.k, plan.kc)
    b_fits: cython.bint = k_blocks * cython.cast(cython.double, b_block) <= 8 * machine.l2
    if path.pack_b and b_fits and plan.nc <= 128 and not path.prefetch_b:
        plan.mc = even_block(m, plan.sums_step + column_bytes, machine.l2 // 8, 24)
    else:
        plan.mc = even_block(m, max(plan.sums_step, column_bytes), 5 * machine.l2, 24)
    plan.keep_b = path.pack_b and b_fits and plan.mc < m
    plan.a_rows = min(plan.mc, 48) if path.pack_a or path.stage_addend else plan.mc

    plan.items_at_a_time = 1
    if p.items > 1 and p.plain and grid.rows * grid.columns == 1 and fits_stack_kernel(p):
        item_bytes: cython.Py_ssize_t = (p.m * p.n + p.m * p.k + p.k * p.n) * size
        plan.items_at_a_time = max(machine.l1 // 4 // item_bytes, 1)

    region: cython.Py_ssize_t = plan.mc * plan.sums_step
    plan.scratch = Scratch(
        plan.a_rows * plan.a_step if path.pack_a else 0,
        b_block * k_blocks if plan.keep_b else b_block,
        region if k_blocks > 1 or path.stage_out else 0,
        plan.a_rows * plan.sums_step if path.stage_addend else 0,
        region if path.stream else 0,
    )
    return plan
