"""Plans BorderAlign. `slabs.py` explains slabs and bands.

Forward, the unit of work is one box of one slab, or one border if they are taken by side.
"""

from enum import IntEnum
from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores
from tilewise._tiling.slabs import (
    SMALL_SCRATCH,
    VECTOR_CHANNELS,
    MapSizes,
    Slabs,
    as_windows,
    cut_into_bands,
    cut_into_slabs,
    map_bytes,
    pixels,
    real_bytes,
    rows_to_share,
    rows_within,
    share_count,
)

# The kernels cimport these four.
BATCH = 16  # consecutive boxes whose values are transposed together
GROUP_BYTES = 128  # of channels, whose maxima a kernel holds in registers
# A wide slab is read in parts that take turns: the reads are long, yet each part fits in L1.
PARTS = 2
PART_BYTES = 512

STEP_NANOSECONDS = 0.1  # a step is one channel of a cell that is read or written
FORWARD_STEPS = 1 / 8  # forward takes a vector of channels at a time, where backward is scalar
BORDER_STEPS = 8  # backward, to find a border's winner and add to its four cells
# Packed slabs may take this share of the input, which keeps all scratch under a third of it.
SLAB_FRACTION = 0.2
MOST_BOXES = 65536  # in a tile, so that they and their order stay in the second cache
MOST_SCATTERED_BOXES = 1 << 22
ORDER_BYTES = 16  # to sort a box
DEEPEST_TO_PACK = 48  # rows. Larger boxes are quicker sorted, from a map read in place
# With more cells for each box, a window's rows are not fetched ahead. Packing a whole slab is then
# quicker, up to the size of the scratch that is kept between calls.
MOST_CELLS_FOR_A_BOX = 8
QUICK_SLAB_BYTES = 16 << 20
FEWEST_BOXES_BY_SIDE = 16  # one side of fewer boxes would not fill the lanes of a vector
FEWEST_BAND_ROWS = 4
MOST_STRIP_CELLS = 1024
BOXES_FOR_A_STRIP_CELL = 8  # with fewer, a longer strip would be replaced before it was read again


class BorderPath(IntEnum):
    """How the kernels reach the map's cells. Backward, it is always one of the last two."""

    IN_PLACE = 0  # from the map itself, with its channels in the lanes
    BY_PLANE = 1  # from the map itself, one channel at a time, with borders in the lanes
    PACKED = 2  # from a packed copy of the whole slab
    SLIDING = 3  # from a packed window of its rows, which follows the boxes down the map


class BorderSizes(NamedTuple):
    features: MapSizes
    boxes: int
    pool_size: int
    depth: int  # the rows that the boxes need at a time, in their order; 0 for most of the map
    side: int  # the cells along a typical box's border
    sample_bytes: int  # of each core's scratch, for each sample along a border
    planar_input: bool  # its channels are not adjacent
    planar_output: bool
    plain_planes: bool  # only maxima are wanted, and each plane is contiguous reals


class Sharing(NamedTuple):
    cores: int
    shares: int
    wave: int  # slabs in hand at once
    box_tile: int  # boxes that a core loads at once
    by_side: bool  # every top border is taken first, then every left one, and so on


class BorderPlan(NamedTuple):
    path: BorderPath
    slabs: Slabs
    sharing: Sharing
    lines: int  # the most cells along a border that are read
    depth: int  # SLIDING: the rows that a window keeps
    strip_cells: int  # IN_PLACE: the cells of a row that are kept for the next border
    whole_rows: bool  # IN_PLACE: a strip holds the whole row, even for a sparse border


def scratch_budget(sizes: BorderSizes) -> float:
    return max(SLAB_FRACTION * map_bytes(sizes.features), float(SMALL_SCRATCH))


def cores_for(sizes: BorderSizes, machine: Machine, plane_steps: float) -> int:
    """As many as the work repays, unless the samples of a huge pool would outgrow the budget."""
    steps = plane_steps * 4 * sizes.features.images * max(sizes.features.channels, VECTOR_CHANNELS)
    cores = useful_cores(machine, steps * STEP_NANOSECONDS)
    affordable = scratch_budget(sizes) / ((sizes.pool_size + 1) * sizes.sample_bytes)
    return max(int(min(affordable, float(cores))), 1)


def most_lines(sizes: BorderSizes) -> int:
    return min(2 * (sizes.pool_size + 1), max(sizes.features.height, sizes.features.width, 1) + 1)


def affordable_slabs(sizes: BorderSizes, slabs: Slabs) -> int:
    return max(int(min(scratch_budget(sizes) / max(slabs.packed_bytes, 1), float(slabs.total))), 1)


def forward_slabs(sizes: BorderSizes, machine: Machine, cells_read: float) -> Slabs:
    group = GROUP_BYTES // real_bytes(sizes.features)
    # Packing pays once the boxes would read a good part of the map one element at a time.
    if (sizes.planar_input and 2 * cells_read >= pixels(sizes.features)) or (
        sizes.planar_output and cells_read >= 2 * pixels(sizes.features)
    ):
        return cut_into_slabs(sizes.features, group, True)
    if sizes.planar_input:
        return cut_into_slabs(sizes.features, group, False)
    # Long runs stream best, so long as a border's cells and lines stay in the first cache.
    groups = max(machine.l1 // (2 * GROUP_BYTES * most_lines(sizes)), 1)
    if groups * GROUP_BYTES >= PART_BYTES:
        groups = PARTS * PART_BYTES // GROUP_BYTES
    return cut_into_slabs(sizes.features, groups * group, False)


def window_rows(sizes: BorderSizes, channels: int, cores: int) -> int:
    """The roomier a window, the less often its rows are moved."""
    affordable = rows_within(sizes.features, channels, scratch_budget(sizes) / cores)
    return max(min(affordable, 3 * sizes.depth), 2 * sizes.depth)


def room_to_slide(sizes: BorderSizes, slabs: Slabs, cells_read: float) -> float:
    """The bytes that windows may take in place of these slabs, or 0 if they would be slower."""
    sparse = MOST_CELLS_FOR_A_BOX * float(sizes.boxes) < pixels(sizes.features)
    if not sizes.depth or (sparse and 0 < slabs.packed_bytes < QUICK_SLAB_BYTES):
        return 0.0
    if slabs.packed_bytes:
        return max(scratch_budget(sizes), float(slabs.packed_bytes))
    # With few channels, sorting the borders to read them in place costs more than packing.
    one_slab = sizes.features.channels * real_bytes(sizes.features) <= GROUP_BYTES
    if one_slab and 0 < 8 * pixels(sizes.features) <= cells_read and sizes.depth <= DEEPEST_TO_PACK:
        return scratch_budget(sizes)
    return 0.0


def most_boxes(sizes: BorderSizes, cores: int) -> int:
    """Each tile of scattered boxes reads the whole of a map in place, so those tiles are few."""
    if sizes.depth:
        return MOST_BOXES
    affordable = scratch_budget(sizes) / (cores * (4 * real_bytes(sizes.features) + ORDER_BYTES))
    return max(int(min(affordable, float(MOST_SCATTERED_BOXES))), MOST_BOXES)


def streams_planes(sizes: BorderSizes, machine: Machine, cells_read: float) -> bool:
    """Whether the boxes read most lines of a plane, and the cache holds two planes and the taps."""
    plane_bytes = pixels(sizes.features) * real_bytes(sizes.features)
    taps_bytes = float(sizes.boxes) * (sizes.pool_size + 1) * 10 * real_bytes(sizes.features)
    return (
        sizes.plain_planes
        and sizes.planar_input
        and sizes.boxes >= FEWEST_BOXES_BY_SIDE
        and sizes.side >= sizes.pool_size  # closer samples are quicker blended from shared cells
        and sizes.features.width >= 4
        and 0 < pixels(sizes.features) < 1 << 24  # so that floats count them
        and 4 * plane_bytes + 4 * taps_bytes <= machine.l2
        and cells_read * CACHE_LINE >= 2 * plane_bytes
    )


def share_windows(sizes: BorderSizes, windows: Slabs, cores: int) -> Sharing:
    cores = max(min(cores, windows.total * sizes.boxes), 1)
    # A share that starts inside a slab packs rows that the one before it packs too.
    shares = min(share_count(cores), round_up(max(windows.total, 2 * cores), cores))
    return Sharing(cores, shares, windows.total, min(sizes.boxes, MOST_BOXES), by_side=False)


def share_packed(sizes: BorderSizes, slabs: Slabs, cores: int) -> Sharing:
    wave = min(cores, affordable_slabs(sizes, slabs))
    cores = max(min(cores, wave * sizes.boxes), 1)
    shares = share_count(cores)
    box_tile = min(sizes.boxes, MOST_BOXES, ceil_div(wave * sizes.boxes, shares))
    return Sharing(cores, shares, wave, max(box_tile, 1), by_side=False)


def share_in_place(sizes: BorderSizes, slabs: Slabs, cores: int, cells_read: float) -> Sharing:
    # Sorting one side's borders pays if they share cells, or in a planar map share cache lines.
    overlap = sizes.planar_input or 2 * cells_read >= pixels(sizes.features)
    wave, by_side = max(slabs.total, 1), overlap and sizes.boxes >= FEWEST_BOXES_BY_SIDE
    units = wave * sizes.boxes * (4 if by_side else 1)
    cores = max(min(cores, units), 1)
    # Shares of one side would read some of the same cells.
    shares = min(share_count(cores), round_up(4 * wave, cores))
    box_tile = min(sizes.boxes, most_boxes(sizes, cores), ceil_div(units, shares))
    return Sharing(cores, shares, wave, max(box_tile, 1), by_side)


def complete_plan(
    sizes: BorderSizes, path: BorderPath, slabs: Slabs, sharing: Sharing
) -> BorderPlan:
    """Adds the sizes that only one path uses."""
    features, lines = sizes.features, most_lines(sizes)
    depth = sizes.depth if path == BorderPath.SLIDING else 0
    strip_cells, whole_rows = 0, False
    if path == BorderPath.IN_PLACE:
        # With many boxes, keep whole rows: each is read again for the borders along the next.
        row, boxes = max(features.height, features.width) + 1, sharing.box_tile
        strip_cells = max(min(row, boxes // BOXES_FOR_A_STRIP_CELL, MOST_STRIP_CELLS), lines)
        whole_rows = strip_cells >= row and float(boxes) * lines >= 4 * pixels(features)
    return BorderPlan(path, slabs, sharing, lines, depth, strip_cells, whole_rows)


def plan_forward(sizes: BorderSizes, machine: Machine) -> BorderPlan:
    cells_read = 2.0 * most_lines(sizes) * sizes.boxes
    slabs = forward_slabs(sizes, machine, cells_read)
    steps = (cells_read + float(sizes.boxes) * sizes.pool_size) * FORWARD_STEPS
    cores = cores_for(sizes, machine, steps)
    whole = cut_into_slabs(sizes.features, GROUP_BYTES // real_bytes(sizes.features), True)
    windows = as_windows(sizes.features, whole, window_rows(sizes, whole.channels, cores))
    if cores * float(windows.packed_bytes) < room_to_slide(sizes, slabs, cells_read):
        path, slabs, sharing = BorderPath.SLIDING, windows, share_windows(sizes, windows, cores)
    elif slabs.packed_bytes:
        path, sharing = BorderPath.PACKED, share_packed(sizes, slabs, cores)
    elif streams_planes(sizes, machine, cells_read):
        path, sharing = BorderPath.BY_PLANE, share_in_place(sizes, slabs, cores, cells_read)
    else:
        path, sharing = BorderPath.IN_PLACE, share_in_place(sizes, slabs, cores, cells_read)
    return complete_plan(sizes, path, slabs, sharing)


def plan_backward(sizes: BorderSizes, machine: Machine) -> BorderPlan:
    """Each core sums in a packed slab of its own, so more cores mean thinner bands."""
    features = sizes.features
    steps = pixels(features) + (BORDER_STEPS + sizes.pool_size / 2) * sizes.boxes
    cores = cores_for(sizes, machine, steps)
    slabs = cut_into_slabs(features, CACHE_LINE // real_bytes(features), True)
    rows = rows_within(features, slabs.channels, scratch_budget(sizes) / cores)
    slides = 0 < 2 * sizes.depth <= rows
    rows = min(features.height if slides else rows, rows_to_share(features, slabs, cores))
    slabs = cut_into_bands(features, slabs.channels, max(rows, FEWEST_BAND_ROWS))
    if slides:
        slabs = as_windows(features, slabs, window_rows(sizes, slabs.channels, cores))
    affordable = scratch_budget(sizes) / max(slabs.packed_bytes, 1)
    cores = max(min(int(min(affordable, float(cores))), slabs.total * slabs.bands), 1)
    sharing = Sharing(cores, share_count(cores), max(slabs.total, 1), BATCH, by_side=False)
    path = BorderPath.SLIDING if slides else BorderPath.PACKED
    return complete_plan(sizes, path, slabs, sharing)
