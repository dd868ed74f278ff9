"""The ways to run a matrix multiply, and the products that each can take."""

from enum import IntEnum
from typing import NamedTuple

from tilewise._tiling.machine import Machine

BRIEF_FMAS = 1 << 16
BRIEF_ITEMS = 8
SMALL_SIDE = 32  # the most rows, columns or depth of the matrices on `Path.STACK`
TINY_SIDE = 16  # the most rows or columns of a result that is interleaved
MOST_STREAMED_ROWS = 128  # whose chains must all wait in the cache
DOT_GROUP = 16  # columns of b that are read side by side; memory is slower with more
L1_WAYS = 8  # the fewest lines that a set of L1 holds
SELF_FETCHING_ROWS = 8  # up to here, the tiles ask for b fast enough themselves
SHALLOW_DOTS = 32  # up to this depth, little is read of each column of b
NARROW_B = 128  # columns
SMALLEST_MIRROR = 128
SHALLOWEST_MIRROR = 32  # or else copying an element costs more than computing it


class Path(IntEnum):
    """All give the same bits."""

    TILES = 0  # tiles of the result stay in registers, and b is read where it lies
    PANELS = 1  # the same, but each block of b is first copied into panels
    PAIRS = 2  # the same, with an instruction that takes two bfloat16 steps at once
    STREAM = 3  # a few rows meet the rows of b as they go by
    COLUMNS = 4  # a few rows meet the columns of b, which are transposed in registers
    SPREAD = 5  # the same, but each lane takes a run of neighbouring columns
    STACK = 6  # each tile is run across a few small matrices
    INTERLEAVED = 7  # each lane has a tiny product of its own
    SPLIT = 8  # each lane has one chain of a deep product with a tiny result


class KernelShape(NamedTuple):
    """What the kernels of one target and precision say of themselves."""

    mr: int
    nr: int
    lanes: int
    row_unit: int  # whole strips of every height
    panel: int  # columns
    chain: int
    real_size: int
    has_fma: bool
    has_pairs: bool  # the instruction of `Path.PAIRS`, found to be exact
    is_amd: bool  # set only for float32 on AVX-512, whose costs depend on it


class Storage(NamedTuple):
    by_rows: bool  # each row is contiguous
    by_columns: bool
    native: bool  # in the type of the sum
    half: bool  # in 16-bit floats


class Product(NamedTuple):
    items: int
    run: int  # items along the stack's innermost axis
    m: int
    n: int
    k: int
    a: Storage
    b: Storage
    out: Storage
    addend: Storage
    has_addend: bool
    has_function: bool  # an activation that runs on finished rows
    symmetric: bool  # b is a's transpose, and there is no addend
    packed_ahead: bool
    bfloat16: bool  # both a and b
    shape: KernelShape


def flip(storage: Storage) -> Storage:
    return Storage(storage.by_columns, storage.by_rows, storage.native, storage.half)


def transpose_product(p: Product) -> Product:
    a, b, out, addend = flip(p.b), flip(p.a), flip(p.out), flip(p.addend)
    return Product(
        p.items, p.run, p.n, p.m, p.k, a, b, out, addend,
        p.has_addend, p.has_function, p.symmetric, p.packed_ahead, p.bfloat16, p.shape,
    )  # fmt: skip


def usable_in_place(storage: Storage) -> bool:
    return storage.by_rows and storage.native


def stages_addend(p: Product) -> bool:
    return p.has_addend and not usable_in_place(p.addend)


def bytes_of_b(p: Product) -> float:
    return float(p.n) * p.k * (2 if p.b.half else p.shape.real_size)


def columns_collide(p: Product) -> bool:
    """Whether b's columns, if each follows the last, would all start in one set of L1."""
    return p.k * (2 if p.b.half else p.shape.real_size) % 4096 == 0


def is_brief(p: Product) -> bool:
    """Whether weighing the paths, or even counting the cores, would show in its time."""
    fmas = float(p.items) * max(p.m, 4) * max(p.n, 4) * max(p.k, 4)
    return p.items <= BRIEF_ITEMS and p.k <= p.shape.chain and fmas <= BRIEF_FMAS


def is_long_dot(p: Product) -> bool:
    contiguous = usable_in_place(p.a) and usable_in_place(flip(p.b))
    return p.m == 1 and p.n == 1 and contiguous and p.k >= p.shape.lanes


def is_mirrored(p: Product) -> bool:
    """Whether to compute the lower triangle alone, and copy it to the upper."""
    return p.symmetric and p.m >= SMALLEST_MIRROR and p.k >= SHALLOWEST_MIRROR


def uses_slices(path: Path) -> bool:
    return path == Path.STREAM or path == Path.COLUMNS or path == Path.SPREAD


def tiles_copy_a(p: Product, machine: Machine) -> bool:
    """A transposed a is left where it is if the tiles use it too few times to repay a copy."""
    if not (p.a.by_columns and p.a.native and p.n <= NARROW_B):
        return not usable_in_place(p.a)
    in_l1 = float(p.m) * p.shape.chain * p.shape.real_size <= 2 * machine.l1
    return not (p.a.by_rows or p.k <= SMALL_SIDE or in_l1)


def can_take(path: Path, p: Product, machine: Machine) -> bool:
    # Packed 16-bit floats are in the panels of float32, which are too wide for a float64 sum.
    loads_b = p.b.native or (p.b.half and not (p.packed_ahead and p.shape.real_size == 8))
    if path == Path.TILES:
        return loads_b if p.packed_ahead else usable_in_place(p.b)
    if path == Path.PANELS:
        return not (p.packed_ahead and p.b.native)
    if path == Path.PAIRS:
        return p.shape.has_pairs and p.bfloat16 and p.packed_ahead and p.a.by_rows
    if uses_slices(path):
        if p.m > MOST_STREAMED_ROWS or not loads_b or is_mirrored(p):
            return False
        if path == Path.STREAM:
            return p.b.by_rows and (p.packed_ahead or p.n >= p.shape.panel)
        one_block = float(p.m) * p.k * p.shape.real_size <= machine.l2 // 4
        spreads = one_block and p.n >= 2 * DOT_GROUP
        return p.b.by_columns and not p.b.by_rows and (path == Path.COLUMNS or spreads)
    if p.packed_ahead:
        return False
    if path == Path.STACK:
        in_place = usable_in_place(p.a) and usable_in_place(p.b) and usable_in_place(p.out)
        small = max(p.m, p.n, p.k) <= SMALL_SIDE
        return p.items > 1 and small and in_place and not (stages_addend(p) or p.has_function)
    if max(p.m, p.n) > TINY_SIDE or (p.out.by_columns and not p.out.by_rows):
        return False
    return p.k > p.shape.chain if path == Path.SPLIT else p.run > 1 and p.k > 0
