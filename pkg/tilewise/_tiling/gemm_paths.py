"""Which kernel of matrix multiply suits a product, and how its operands reach it."""

from typing import NamedTuple

from tilewise._tiling.machine import CACHE_LINE, Machine

# Where each kernel wins, as measured.
SMALL_SIDE = 32  # of the matrices that the stack kernel takes
SHORT_CHAIN = 128
REREADING_ROWS = 48
REREADING_DEPTH = 24  # rows of b that the hardware prefetches side by side
STREAM_COLUMNS = 128  # of a row-major b
FEW_ROWS = 192  # up to here, b takes about as long to arrive as to multiply
SELF_FETCHING_ROWS = 2  # up to here, the tiles ask for b fast enough themselves...
CACHED_SELF_FETCHING_ROWS = 8  # ...and further, if it is in cache
PAIRED_ROWS = 8  # with fewer, pairing b takes as long as it saves
NARROW_B = 128  # columns
SMALLEST_MIRROR = 128
SHALLOWEST_MIRROR = 32  # or else copying an element costs more than computing it
PAGE = 4096  # bytes; the hardware prefetches shorter runs poorly
SPREAD_ROWS = 12
SHORTEST_RUN = 4  # columns for each lane
DOT_GROUP = 16  # columns; more streams than this would be too many for memory
SHALLOWEST = 16  # a shallower block of b gets no wider, since the result must fit too
STAGED_STRIPS = 2  # of `row_unit` rows, packed or activated at a time, so that they stay in cache


class KernelShape(NamedTuple):
    """What the kernels of one target and precision say of themselves."""

    mr: int
    nr: int
    lanes: int
    row_unit: int  # whole strips of every height
    panel: int  # columns
    chain: int
    real_size: int
    stream_rows: int  # with more, the tiles are quicker even if they must first copy b
    has_pairs: bool  # an instruction for two steps of a chain of bfloat16, found to be exact
    pairs_are_quick: bool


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


class Path(NamedTuple):
    interleave: bool  # these two name the kernel; with neither, it is the tiles
    stream: bool
    dots: bool  # b's columns are transposed in registers; with `interleave`, so are a's rows
    spread: bool  # each lane of the stream takes a run of those columns
    pairs: bool  # the tiles multiply bfloat16 unwidened, in blocks where no subnormal can arise
    pack_a: bool
    pack_b: bool
    stage_addend: bool
    stage_out: bool
    prefetch_a: bool  # before it is packed
    prefetch_b: bool
    mirror: bool  # compute the lower triangle, and copy it to the upper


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


def is_small(p: Product) -> bool:
    return max(p.m, p.n, p.k) <= SMALL_SIDE


def is_long_dot(p: Product) -> bool:
    contiguous = usable_in_place(p.a) and usable_in_place(flip(p.b))
    return p.m == 1 and p.n == 1 and contiguous and p.k >= p.shape.lanes


def needs_no_weighing(p: Product) -> bool:
    """For a small product: whether it is best run by the tiles, as it stands."""
    in_place = p.a.native and (p.a.by_rows or p.a.by_columns) and usable_in_place(p.out)
    return in_place and not stages_addend(p) and p.n > 1 and (usable_in_place(p.b) or p.m > 2)


def fits_stack_kernel(p: Product) -> bool:
    in_place = usable_in_place(p.a) and usable_in_place(p.b) and usable_in_place(p.out)
    return in_place and not (stages_addend(p) or p.has_function or p.packed_ahead) and is_small(p)


def can_stream(p: Product) -> bool:
    widens = p.b.half and not (p.packed_ahead and p.shape.real_size == 8)  # whose panels differ
    most = p.shape.stream_rows * (2 if widens and p.packed_ahead else 1)
    return p.m <= most and (p.b.native or widens)


def suits_dots(p: Product) -> bool:
    if p.b.by_rows or not (p.b.by_columns and can_stream(p)):
        return False
    # Packing b is quicker where many slices would be ragged, or chains end soon after they start.
    ragged = p.n < p.shape.lanes
    return not ((ragged and p.m > 2) or (p.m >= p.shape.lanes and p.k <= SHORT_CHAIN))


def suits_spread(p: Product, machine: Machine, n: int) -> bool:
    """For dots, of which a share has n columns."""
    short = SHORT_CHAIN <= p.k < PAGE // (2 if p.b.half else p.shape.real_size)
    one_block = p.m * p.k * p.shape.real_size <= machine.l2 // 4
    return short and one_block and p.m <= SPREAD_ROWS and n >= SHORTEST_RUN * DOT_GROUP


def suits_pairs(p: Product) -> bool:
    operands = p.bfloat16 and p.packed_ahead and p.a.by_rows
    return operands and p.m >= PAIRED_ROWS and p.shape.has_pairs and p.shape.pairs_are_quick


def suits_mirror(p: Product) -> bool:
    return p.symmetric and p.m >= SMALLEST_MIRROR and p.k >= SHALLOWEST_MIRROR


def tiles_stay_in_cache(p: Product, machine: Machine) -> bool:
    """Whether a row-major b is cheaper to read again for each strip of a than to copy or stream."""
    b_row = float(p.n) * p.shape.real_size
    if b_row * min(p.k, p.shape.chain) <= machine.l1:
        return True
    return p.m <= REREADING_ROWS and (3 * b_row * p.k <= 2 * machine.l2 or p.k <= REREADING_DEPTH)


def suits_stream(p: Product, machine: Machine, n: int) -> bool:
    """For a b of contiguous rows, of which a share has n columns."""
    if suits_pairs(p) or not (can_stream(p) and p.b.by_rows):
        return False
    if p.b.half:
        return p.packed_ahead or n >= STREAM_COLUMNS
    # With nothing to widen or transpose, the tiles catch up sooner.
    if p.packed_ahead:  # a single strip of them reads b just as evenly
        near = float(p.n) * p.k * p.shape.real_size <= 2 * machine.l2
        return p.m > p.shape.mr and 3 * p.m <= p.shape.stream_rows and not near
    if 4 * p.m > 3 * p.shape.stream_rows:
        return False
    # A vector as wide as a cache line nearly always straddles two, which shows if it is reread.
    straddles = p.shape.lanes * p.shape.real_size == CACHE_LINE
    many_passes = straddles and p.m > p.shape.mr and p.k >= p.shape.chain
    return n >= STREAM_COLUMNS and (many_passes or not tiles_stay_in_cache(p, machine))


def reads_a_by_columns(p: Product, machine: Machine) -> bool:
    """Whether the tiles use a transposed a too few times to repay packing it."""
    if not (p.a.by_columns and p.a.native and p.n <= NARROW_B):
        return False
    return p.k <= SMALL_SIDE or float(p.m) * p.shape.chain * p.shape.real_size <= 2 * machine.l1


def choose_path(p: Product, machine: Machine, m: int, n: int) -> Path:
    """For a share of m x n."""
    b_row = float(p.n) * p.shape.real_size
    rereads = tiles_stay_in_cache(p, machine)
    b_in_cache = b_row * p.k <= machine.l3 // 2
    dots = suits_dots(p)
    stream = dots or suits_stream(p, machine, n)
    in_place = p.packed_ahead or rereads or m <= p.shape.mr
    tiles_read_b = usable_in_place(p.b) and in_place
    tiles_read_a = not stream and reads_a_by_columns(p, machine)
    self_fetching = CACHED_SELF_FETCHING_ROWS if b_in_cache else SELF_FETCHING_ROWS
    waits_for_b = self_fetching < m and (p.packed_ahead or (m <= FEW_ROWS and m < n))
    prefetch_b = waits_for_b and p.b.by_rows and not (stream or rereads)
    return Path(
        interleave=False,
        stream=stream,
        dots=dots,
        spread=dots and suits_spread(p, machine, n),
        pairs=suits_pairs(p),
        pack_a=(stream and p.m > 1) or not (usable_in_place(p.a) or tiles_read_a),
        pack_b=not (stream or tiles_read_b),
        stage_addend=stages_addend(p),
        stage_out=not usable_in_place(p.out),
        prefetch_a=not prefetch_b and m > STAGED_STRIPS * p.shape.row_unit and p.k >= SHALLOWEST,
        prefetch_b=prefetch_b,
        mirror=suits_mirror(p),
    )
