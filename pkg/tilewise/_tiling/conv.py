"""Plans a convolution.

The result is cut into tiles of pixels, and its channels into blocks. For a tile, a core copies the
cells of x that its patches touch, padding included, into a window that stays in L2. GEMM's
micro-kernel then reads each patch from the window. The images of a batch are one more axis, with a
single tap.
"""

from enum import IntEnum
from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.gemm import WIDEST_PANEL, even_block, odd_lines
from tilewise._tiling.gemm_paths import SELF_FETCHING_ROWS, KernelShape, Storage
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

MOST_PIXELS = 4096  # in a tile
FEWEST_PIXELS = 96  # with fewer, weights would arrive more slowly than they are used
FEWEST_FOR_A_CORE = 24  # of pixels: such a tile is still better than an idle core
# Cores that share out the pixels find their part of x in their own caches, where the last layer
# left it. So they do that unless the weights leave L2, or are this many times as large as x.
PIXELS_FIRST = 4
SHORT_TILE = 128
ROWS_FOR_A_HALO = 6  # of a tile, beside which the rows that it shares with the next hardly show
ITEMS_FOR_A_CORE = 4  # smaller ones would read too much twice
SHALLOWEST = 32  # a shallower block gets no wider, since its sums must fit too
WIDE_RUN = 64  # adjacent channels, for the hardware to prefetch them
NARROW_ROWS = 8  # of a micro-tile that is one vector wide
MOST_SLIDING_TAPS = 7
SLIDING_OUTPUTS = 7  # whose sums fit in 16 registers beside that many weights
CYCLES_PER_NANOSECOND = 3
# Costs, in cycles.
FMA_LATENCY = 4.0
TILE_CYCLES = 30.0  # to start and end a micro-tile
COPY_CYCLES = 3.0  # for a vector
TRANSPOSE_CYCLES = 8.0
ELEMENT_CYCLES = 1.2  # for what is copied one element at a time
RUN_CYCLES = 6.0  # to start copying a run
NEAR_STRADDLE = 1.5  # this and the next are in aligned loads
FAR_STRADDLE = 5.0
FAR_WEIGHTS = 1.08  # for a strip of weights that b has pushed out of L1
NEAR_ROWS = 128  # of a window, whose parts under one micro-tile stay in L1


class Form(IntEnum):
    """What a vector's lanes hold. All give the same bits."""

    CHANNELS = 0  # a patch is a row of a, and the weights are b
    PIXELS = 1  # a patch is a column of b, and the weights are a
    DEPTHWISE = 2  # groups, each with one input and one output


class AxisSizes(NamedTuple):
    outputs: int
    taps: int
    stride: int
    dilation: int
    is_plain: bool  # each output reads the input at its own place, and no other


class Axes(NamedTuple):
    images: AxisSizes
    depth: AxisSizes
    height: AxisSizes
    width: AxisSizes


class ConvSizes(NamedTuple):
    """A transposed convolution runs as several plain ones. These describe the largest."""

    axes: Axes
    groups: int
    inputs: int  # channels of each group
    outputs: int
    x: Storage  # as a matrix, with a row for each pixel along the width
    gated: bool  # x is multiplied as it is copied to a window of cells
    x_is_aligned: bool  # each channel starts on a cache line
    x_collides: bool  # its channels are whole pages apart, and so compete for few sets of a cache
    out: Storage
    weights: Storage  # with a row for each output channel, in the order of the sum
    packed_ahead: bool
    transposed: bool
    reads_padding: bool
    shape: KernelShape


class Cut(NamedTuple):
    """How one axis is cut into tiles, and how a window holds it.

    The window has `runs` runs of `length` cells. Run r starts at tap r of the tile's first output,
    and its cells are `step` apart in x. Tap t of output i is then in run `t % runs`, at cell
    `i * advance + t // runs * shift`. So no stride or dilation makes a window hold unused gaps.
    """

    tile: int
    runs: int
    length: int
    step: int
    advance: int
    shift: int


class Cuts(NamedTuple):
    images: Cut
    depth: Cut
    height: Cut
    width: Cut


class WindowKind(IntEnum):
    NONE = 0  # x is read in place
    CELLS = 1  # the channels of a cell are adjacent
    TIGHT_CELLS = 2  # the same, but a cell is not a whole number of vectors
    PLANES = 3  # the cells of a channel are adjacent


class Items(NamedTuple):
    """What a core computes at one time."""

    cuts: Cuts
    groups: int
    block: int


class ConvScratch(NamedTuple):
    """Bytes for each core, in whole cache lines."""

    window: int
    weights: int  # none if they are read in place
    bias: int
    sums: int
    row_places: int


class ConvPlan(NamedTuple):
    form: Form
    slides: bool  # the depthwise kernel that loads each input once for a row of taps
    cores: int
    shares: int
    cuts: Cuts
    groups: int  # at a time; if several, a block has all the outputs of each
    block: int  # output channels of a group at a time
    tiles_outermost: bool  # a tile meets every block in turn, and not a block every tile
    weights_stay: bool  # in L2, from one tile to the next
    window: WindowKind
    window_step: int  # bytes between its cells, or its planes
    sums_step: int  # between rows of sums
    scratch: ConvScratch
    cycles: float  # an estimate, for one core


def common_divisor(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return a


def taps_of(axes: Axes) -> int:
    return axes.depth.taps * axes.height.taps * axes.width.taps


def patch_size(sizes: ConvSizes) -> int:
    return max(taps_of(sizes.axes) * sizes.inputs, 1)


def weight_bytes(sizes: ConvSizes) -> float:
    return float(patch_size(sizes)) * sizes.groups * sizes.outputs * sizes.shape.real_size


def pixels_of(axes: Axes) -> int:
    return axes.images.outputs * axes.depth.outputs * axes.height.outputs * axes.width.outputs


def tile_pixels(cuts: Cuts) -> int:
    return cuts.images.tile * cuts.depth.tile * cuts.height.tile * cuts.width.tile


def count_tiles(axes: Axes, cuts: Cuts) -> int:
    count = ceil_div(axes.images.outputs, cuts.images.tile)
    count *= ceil_div(axes.depth.outputs, cuts.depth.tile)
    count *= ceil_div(axes.height.outputs, cuts.height.tile)
    return count * ceil_div(axes.width.outputs, cuts.width.tile)


def window_cells(cuts: Cuts) -> int:
    cells = cuts.images.length * cuts.depth.runs * cuts.depth.length
    return cells * cuts.height.runs * cuts.height.length * cuts.width.runs * cuts.width.length


def tile_columns(cuts: Cuts) -> int:
    """With pixels in the lanes, a tile spans the window's cells from its first pixel to its last.

    Those between the end of one row and the start of the next are computed too, and dropped.
    """
    rows = (cuts.images.tile - 1) * cuts.depth.length + cuts.depth.tile - 1
    rows = rows * cuts.height.length + cuts.height.tile - 1
    return rows * cuts.width.length + cuts.width.tile


def can_slide(form: Form, sizes: ConvSizes) -> bool:
    depth, height, width = sizes.axes.depth, sizes.axes.height, sizes.axes.width
    if form != Form.DEPTHWISE or sizes.transposed or taps_of(sizes.axes) > sizes.shape.chain:
        return False
    has_kernel = (width.taps == 3 or width.taps == 5) and width.stride <= 2
    has_kernel = has_kernel or (width.taps == MOST_SLIDING_TAPS and width.stride == 1)
    is_dense = width.dilation == 1 and height.dilation == 1 and height.stride <= height.taps
    return has_kernel and is_dense and depth.is_plain and 2 * width.outputs > SLIDING_OUTPUTS


def has_tight_cells(form: Form, sizes: ConvSizes) -> bool:
    """A few channels, as of a photograph, are copied a whole row at a time."""
    is_narrow = sizes.inputs * sizes.groups < sizes.shape.lanes
    return form == Form.CHANNELS and sizes.x.by_rows and is_narrow


def cut_axis(axis: AxisSizes, most: int, unit: int, window: WindowKind, likes_dense: bool) -> Cut:
    """Into near-equal tiles of about `most` outputs at most."""
    tile = axis.outputs
    if tile > most:
        tile = min(round_up(ceil_div(tile, ceil_div(tile, most)), unit), tile)
    if window == WindowKind.NONE:
        return Cut(tile, 1, tile, 1, axis.stride, axis.dilation)
    divisor = common_divisor(axis.stride, axis.dilation)
    runs, shift = min(axis.taps, axis.stride // divisor), axis.dilation // divisor
    if shift >= tile:  # no two taps read the same cell
        runs = axis.taps
    length = tile + (axis.taps - 1) // runs * shift
    span = (tile - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1
    if likes_dense and span <= 2 * runs * length:
        return Cut(tile, 1, span, 1, axis.stride, axis.dilation)
    return Cut(tile, runs, length, axis.stride, 1, shift)


def cut_axes(form: Form, window: WindowKind, sizes: ConvSizes, pixels: int) -> Cuts:
    """A tile is whole along some inner axes, partial along the next, and 1 along the others."""
    axes = sizes.axes
    slides = can_slide(form, sizes)
    unit = SLIDING_OUTPUTS if slides else sizes.shape.nr if form == Form.PIXELS else sizes.shape.mr
    has_runs = sizes.x.by_columns or has_tight_cells(form, sizes)  # which a stride would break
    likes_dense = slides or (form != Form.PIXELS and has_runs and axes.width.stride > 1)
    width = cut_axis(axes.width, pixels, min(unit, pixels), window, likes_dense)
    left = max(pixels // axes.width.outputs, 1)
    if form == Form.PIXELS and window != WindowKind.PLANES:
        left = 1
    height = cut_axis(axes.height, left, 1, window, slides)
    left = max(left // axes.height.outputs, 1)
    depth = cut_axis(axes.depth, left, 1, window, False)
    left = max(left // axes.depth.outputs, 1)
    return Cuts(cut_axis(axes.images, left, 1, window, False), depth, height, width)


def choose_window(form: Form, sizes: ConvSizes) -> WindowKind:
    if sizes.gated:
        return WindowKind.CELLS
    x, width = sizes.x, sizes.axes.width
    in_place = x.native and not sizes.reads_padding
    if form == Form.DEPTHWISE:
        masks_loads = sizes.shape.lanes * sizes.shape.real_size == CACHE_LINE
        in_place = x.native and x.by_rows and (masks_loads or sizes.groups % sizes.shape.lanes == 0)
        return WindowKind.NONE if in_place and can_slide(form, sizes) else WindowKind.CELLS
    if form == Form.CHANNELS:
        few_planes = x.by_columns and sizes.inputs * sizes.groups < sizes.shape.lanes
        if in_place and (x.by_rows or few_planes):
            return WindowKind.NONE
        if few_planes:
            return WindowKind.PLANES
        return WindowKind.TIGHT_CELLS if has_tight_cells(form, sizes) else WindowKind.CELLS
    is_long = width.outputs >= 2 * sizes.shape.nr or width.outputs == pixels_of(sizes.axes)
    has_vectors = is_long and x.by_columns and width.stride == 1
    # A copy pays only if it is read several times, and is quicker to read.
    reads_well = not sizes.x_collides and (sizes.x_is_aligned or width.taps > 1)
    if in_place and has_vectors and (reads_well or sizes.outputs <= 2 * sizes.shape.mr):
        return WindowKind.NONE
    return WindowKind.PLANES


def window_step(window: WindowKind, sizes: ConvSizes, cuts: Cuts, channels: int) -> int:
    size = sizes.shape.real_size
    if window == WindowKind.CELLS:
        step = round_up(channels, sizes.shape.lanes) * size
        return odd_lines(step) if step >= 8 * CACHE_LINE else step
    if window == WindowKind.TIGHT_CELLS:
        return channels * size
    return odd_lines((window_cells(cuts) + sizes.shape.lanes) * size)


def window_bytes(window: WindowKind, sizes: ConvSizes, cuts: Cuts, channels: int) -> int:
    """With no window, about as much of x is in use."""
    step = window_step(window, sizes, cuts, channels)
    if window == WindowKind.CELLS or window == WindowKind.TIGHT_CELLS:
        return round_up(window_cells(cuts) * step, CACHE_LINE) + CACHE_LINE
    return channels * step


def fewest_groups(form: Form, sizes: ConvSizes, budget: int) -> int:
    """Enough to copy their channels by whole vectors."""
    channels = WIDEST_PANEL
    if form == Form.DEPTHWISE:
        if sizes.x.by_rows:
            width, height = sizes.axes.width, sizes.axes.height
            rows = (min(ROWS_FOR_A_HALO, height.outputs) + height.taps) * sizes.axes.depth.taps
            across = min(width.outputs, MOST_PIXELS) * min(width.stride, width.taps) + width.taps
            cells = float(rows) * across
            channels = max(int(budget / (cells * sizes.shape.real_size)), WIDE_RUN)
        return round_up(even_block(sizes.groups, 1, channels, WIDEST_PANEL), WIDEST_PANEL)
    if sizes.x.by_rows or sizes.out.by_rows:
        channels = WIDE_RUN
    elif form == Form.PIXELS:
        return 1
    return min(ceil_div(channels, max(sizes.inputs, sizes.outputs)), sizes.groups)


def fitting_cuts(
    form: Form, window: WindowKind, sizes: ConvSizes, channels: int, pixels: int, budget: int
) -> Cuts:
    """The largest tiles, up to `pixels`, whose window is within the budget, or not far over.

    With few outputs, copying is much of the work, and flat tiles would copy most rows many times.
    """
    while True:
        cuts = cut_axes(form, window, sizes, pixels)
        used = window_bytes(window, sizes, cuts, channels)
        pixels = min(pixels, tile_pixels(cuts))
        if used <= budget or pixels == 1 or (pixels <= FEWEST_PIXELS and used <= 16 * budget):
            return cuts
        is_flat = cuts.height.tile <= ROWS_FOR_A_HALO * (sizes.axes.height.taps // 2)
        if sizes.outputs < sizes.shape.mr and is_flat and used <= 4 * budget:
            return cuts
        pixels = min(max(int(float(pixels) * budget / used), pixels // 2), pixels * 7 // 8)


def tile_cycles(rows: float, vectors: int, depth: int, load: float) -> float:
    if vectors == 0:
        return 0.0
    step = max(rows * vectors / 2, (rows + vectors * load) / 2, FMA_LATENCY)
    return depth * step + rows * vectors + TILE_CYCLES


def product_cycles(shape: KernelShape, rows: int, columns: int, depth: int, load: float) -> float:
    """`load` is the cost of a vector of b, in aligned loads."""
    strips, across = ceil_div(rows, shape.mr), shape.nr // shape.lanes
    vectors = ceil_div(columns, shape.lanes)
    if vectors == 1:
        strips = ceil_div(rows, NARROW_ROWS)
    height = rows / strips
    whole = (vectors // across) * tile_cycles(height, across, depth, load)
    return strips * (whole + tile_cycles(height, vectors % across, depth, load))


def copy_cycles(
    lanes: int, pixels: int, channels: int, array: Storage, by_pixels: bool, step: int
) -> float:
    """Between a row of an array and scratch that has adjacent pixels, or else adjacent channels."""
    along, across = pixels if by_pixels else channels, channels if by_pixels else pixels
    has_pixel_runs = array.by_columns and step == 1
    vectors = ceil_div(along, lanes)
    if has_pixel_runs if by_pixels else array.by_rows:
        return across * (vectors * COPY_CYCLES + RUN_CYCLES)
    if by_pixels and array.by_columns and step == 2:
        return across * (vectors * 2 * COPY_CYCLES + RUN_CYCLES)
    if has_pixel_runs or array.by_rows:
        return round_up(across, lanes) * TRANSPOSE_CYCLES * vectors
    return across * (along * ELEMENT_CYCLES + RUN_CYCLES)


def filling_cycles(window: WindowKind, sizes: ConvSizes, cuts: Cuts, channels: int) -> float:
    if window == WindowKind.NONE:
        return 0.0
    width, by_pixels = cuts.width, window == WindowKind.PLANES
    if window == WindowKind.TIGHT_CELLS and width.step == 1:
        return COPY_CYCLES * window_cells(cuts) * channels / sizes.shape.lanes
    row = copy_cycles(sizes.shape.lanes, width.length, channels, sizes.x, by_pixels, width.step)
    return row * (window_cells(cuts) // width.length)


def writing_cycles(form: Form, sizes: ConvSizes, cuts: Cuts, channels: int) -> float:
    pixels, out, by_pixels = tile_pixels(cuts), sizes.out, form == Form.PIXELS
    run = cuts.width.tile if by_pixels and tile_columns(cuts) > pixels else pixels
    if out.native and run == pixels and (out.by_columns if by_pixels else out.by_rows):
        return 0.0
    return pixels // run * copy_cycles(sizes.shape.lanes, run, channels, out, by_pixels, 1)


def multiplying_cycles(form: Form, sizes: ConvSizes, cuts: Cuts, groups: int) -> float:
    """For all the outputs of some groups."""
    shape, depth = sizes.shape, patch_size(sizes)
    if form == Form.DEPTHWISE:
        each = 0.6 if can_slide(form, sizes) else 1.0
        return (each * depth + 2) * tile_pixels(cuts) * ceil_div(groups, shape.lanes)
    if form == Form.CHANNELS:
        return groups * product_cycles(shape, tile_pixels(cuts), sizes.outputs, depth, 1.0)
    # A vector that straddles two lines is slow, and slower still if they come from L2.
    is_near = sizes.inputs * sizes.axes.depth.taps * sizes.axes.height.taps <= NEAR_ROWS
    straddling = 0.0 if sizes.axes.width.taps == 1 else shape.lanes * shape.real_size / CACHE_LINE
    load = 1 + straddling * (NEAR_STRADDLE if is_near else FAR_STRADDLE)
    # The last tile along the width may be short, and its last vector is whole all the same.
    width, tile = sizes.axes.width.outputs, cuts.width.tile
    cycles = (width // tile) * product_cycles(shape, sizes.outputs, tile_columns(cuts), depth, load)
    cycles += product_cycles(shape, sizes.outputs, width % tile, depth, load)
    return groups * cycles * tile / width * (1.0 if is_near else FAR_WEIGHTS)


def can_take(form: Form, sizes: ConvSizes) -> bool:
    if form == Form.DEPTHWISE:
        return sizes.inputs == 1 and sizes.outputs == 1
    return form == Form.PIXELS or sizes.outputs > 1


def packs_weights(form: Form, sizes: ConvSizes) -> bool:
    """As a, they can be read in place, unless a strip of them would not stay in L1."""
    is_near = sizes.weights.by_rows or patch_size(sizes) <= 2 * sizes.shape.chain
    return not (sizes.packed_ahead or (form == Form.PIXELS and sizes.weights.native and is_near))


def block_unit(form: Form, shape: KernelShape) -> int:
    return WIDEST_PANEL if form == Form.PIXELS else max(shape.nr, WIDEST_PANEL)


def choose_block(form: Form, sizes: ConvSizes, l2: int) -> int:
    """One chain of its weights takes a small part of L2. If they are packed here, all take half."""
    size, depth, unit = sizes.shape.real_size, patch_size(sizes), block_unit(form, sizes.shape)
    most = (
        l2
        // (16 if form == Form.PIXELS else 32)
        // (min(max(depth, SHALLOWEST), sizes.shape.chain) * size)
    )
    if pixels_of(sizes.axes) <= SELF_FETCHING_ROWS:  # each weight is read once or twice
        most *= 4
    if packs_weights(form, sizes):
        most = min(most, l2 // 2 // (depth * size))
        if depth * size * unit > 4 * l2:
            unit = WIDEST_PANEL
    return min(even_block(sizes.outputs, 1, max(most, unit), unit), sizes.outputs)


def parts_for(cores: int, goal: int, parts: int, others: int) -> int:
    """How many parts make at least `goal` items with the others, and keep the cores level."""
    parts = max(parts, ceil_div(goal, others))
    return parts if others % cores == 0 else round_up(parts, cores)


def most_tiles(pixels: int, cores: int) -> int:
    """As many for each core. A tile may be short if that gives another core one."""
    tiles = pixels // FEWEST_PIXELS // cores * cores
    return max(tiles, min(cores, pixels // FEWEST_FOR_A_CORE), 1)


def choose_items(form: Form, sizes: ConvSizes, machine: Machine, cores: int, shares: int) -> Items:
    """Items for the caches, cut further for the cores."""
    shape, l2, window = sizes.shape, machine.l2, choose_window(form, sizes)
    budget = l2 // 4 if weight_bytes(sizes) <= l2 // 2 else l2 // 2
    # So few taps wait for memory, which is read most quickly with all the channels of a pixel.
    streams = form == Form.DEPTHWISE and window == WindowKind.NONE and sizes.axes.width.taps == 3
    if sizes.outputs < shape.mr and not streams:
        budget = l2 // 8
    if sizes.gated:  # a short copy, whose source the last tile has had time to fetch
        budget = l2 // 16
    groups = fewest_groups(form, sizes, budget)
    block = choose_block(form, sizes, l2) if groups == 1 else sizes.outputs
    pixels = min(max(l2 // 4 // (groups * block * shape.real_size), FEWEST_PIXELS), MOST_PIXELS)
    if form == Form.PIXELS and window == WindowKind.NONE and weight_bytes(sizes) <= l2 // 2:
        # With nothing to copy, short tiles cost little, and keep their part of x in L1.
        pixels = max(pixels // 8, SHORT_TILE)
    cuts = fitting_cuts(form, window, sizes, groups * sizes.inputs, pixels, budget)
    batches, blocks = ceil_div(sizes.groups, groups), ceil_div(sizes.outputs, block)
    tiles, all_pixels = count_tiles(sizes.axes, cuts), pixels_of(sizes.axes)

    # Every tile reads all the weights, and every block all of x. So cut across the larger first.
    leaning = PIXELS_FIRST if sizes.x.by_rows and weight_bytes(sizes) <= l2 // 2 else 1
    has_more_weights = float(taps_of(sizes.axes)) * sizes.outputs > leaning * all_pixels
    if form == Form.DEPTHWISE:  # the layer before a small map has shared out its channels
        has_more_weights = all_pixels < FEWEST_PIXELS
    for turn in range(2 if cores > 1 and tiles * batches * blocks < shares else 0):
        goal = min(shares, cores * (1 if turn else ITEMS_FOR_A_CORE))
        if turn and tiles * batches * blocks >= goal:
            break
        if has_more_weights != (turn == 0):
            parts = parts_for(cores, goal, tiles, batches * blocks)
            parts = min(parts, most_tiles(all_pixels, cores))
            pixels = min(pixels, ceil_div(all_pixels, parts)) if parts > tiles else pixels
            cuts = fitting_cuts(form, window, sizes, groups * sizes.inputs, pixels, budget)
            tiles = count_tiles(sizes.axes, cuts)
        elif form == Form.DEPTHWISE:
            parts = parts_for(cores, goal, batches, tiles)
            each = round_up(ceil_div(sizes.groups, parts), WIDEST_PANEL)
            groups = min(max(each, WIDE_RUN), groups)
            batches = ceil_div(sizes.groups, groups)
        elif groups == 1:
            parts = parts_for(cores, goal, blocks, tiles * batches)
            block = min(round_up(ceil_div(sizes.outputs, parts), block_unit(form, shape)), block)
            blocks = ceil_div(sizes.outputs, block)

    if blocks == 1 and batches > 1:  # small windows take more groups, to spread an item's cost
        used = window_bytes(window, sizes, cuts, groups * max(sizes.inputs, sizes.outputs))
        groups *= max(min(machine.l1 // 2 // used, batches // shares), 1)
    return Items(cuts, groups, block)


def plan_form(form: Form, sizes: ConvSizes, machine: Machine) -> ConvPlan:
    """For a form that can take the convolution."""
    shape, size = sizes.shape, sizes.shape.real_size
    depth, all_pixels = patch_size(sizes), pixels_of(sizes.axes)
    vectors = float(all_pixels) * sizes.groups * sizes.outputs / shape.lanes
    nanoseconds = vectors * (depth / 2 + 2 * COPY_CYCLES) / CYCLES_PER_NANOSECOND
    nanoseconds += weight_bytes(sizes) / CACHE_LINE
    cores = useful_cores(machine, nanoseconds)
    wanted = useful_shares(machine, cores, nanoseconds)
    items = choose_items(form, sizes, machine, cores, wanted)
    cuts, groups, block = items.cuts, items.groups, items.block
    window, packs = choose_window(form, sizes), packs_weights(form, sizes)
    batches, blocks = ceil_div(sizes.groups, groups), ceil_div(sizes.outputs, block)
    tiles = count_tiles(sizes.axes, cuts)

    channels = groups * sizes.inputs
    columns = groups * block if sizes.outputs == 1 else groups * round_up(block, shape.panel)
    panels = ceil_div(columns, shape.panel)
    filling = filling_cycles(window, sizes, cuts, channels)
    packing = TRANSPOSE_CYCLES * depth * panels * shape.panel / shape.lanes if packs else 0.0
    # One of the two is redone for each of the other, unless each group needs a window of its own.
    refilling, repacking = filling * tiles * (blocks - 1), packing * blocks * (tiles - 1)
    if batches * blocks == 1:
        repacking = 0.0
    tiles_outermost = repacking <= refilling or (blocks == 1 and sizes.x.by_rows)
    each_tile = filling + multiplying_cycles(form, sizes, cuts, groups)
    each_tile += writing_cycles(form, sizes, cuts, groups * sizes.outputs)
    cycles = each_tile * all_pixels / tile_pixels(cuts)
    cycles += blocks * packing + (repacking if tiles_outermost else refilling)

    rows, sums_step = tile_pixels(cuts), odd_lines(groups * block * size)
    if form == Form.PIXELS:
        rows, sums_step = groups * block, odd_lines(tile_columns(cuts) * size)
    scratch = ConvScratch(
        window=0 if window == WindowKind.NONE else window_bytes(window, sizes, cuts, channels),
        weights=panels * depth * CACHE_LINE if packs else 0,
        bias=round_up(groups * block * size, CACHE_LINE),
        sums=rows * sums_step,
        row_places=round_up(8 * rows, CACHE_LINE),
    )
    shares = min(wanted, tiles * batches * blocks)
    return ConvPlan(
        form, can_slide(form, sizes), min(cores, shares), shares, cuts, groups, block,
        tiles_outermost, weight_bytes(sizes) <= machine.l2 // 2, window,
        window_step(window, sizes, cuts, channels), sums_step, scratch, batches * cycles,
    )  # fmt: skip


def plan_conv(sizes: ConvSizes, machine: Machine) -> ConvPlan:
    """In the form that should be quickest."""
    if sizes.gated:
        return plan_form(Form.CHANNELS, sizes, machine)
    best = plan_form(Form.PIXELS, sizes, machine)
    for form in Form:
        if form != Form.PIXELS and can_take(form, sizes):
            plan = plan_form(form, sizes, machine)
            if plan.cycles < best.cycles:
                best = plan
    return best
