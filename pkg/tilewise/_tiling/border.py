"""Plans BorderAlign. `slabs.py` explains slabs and bands.

Forward, the unit of work is one box of one slab.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores
from tilewise._tiling.slabs import (
    SMALL_SCRATCH,
    VECTOR_CHANNELS,
    MapSizes,
    Slabs,
    cut_into_bands,
    cut_into_slabs,
    map_bytes,
    pixels,
    real_bytes,
)

# The kernels cimport these three.
GROUP_BYTES = 128  # of channels, whose maxima a kernel holds in registers
PARTS = 2  # of a wide slab. Taking turns, they read long runs yet each fits the first cache
PART_BYTES = 512

STEP_NANOSECONDS = 0.1  # a step is one channel of a cell that is read or written
FORWARD_STEPS = 1 / 8  # forward takes a vector of channels at a time, where backward is scalar
BORDER_STEPS = 8  # backward, to find a border's winner and add to its four cells
# Of the input. With the other scratch, and what malloc holds back, that stays under a third.
SLAB_FRACTION = 0.2
MOST_BOXES = 32768  # in a tile, so that they and their order stay in the second cache
MOST_STRIP_CELLS = 512
BOXES_FOR_A_STRIP_CELL = 8  # with fewer, a longer strip would be replaced before it was read again


class BorderSizes(NamedTuple):
    features: MapSizes
    boxes: int
    pool_size: int
    sample_bytes: int  # of each core's scratch, for each sample along a border
    planar_input: bool  # its channels are not adjacent
    planar_output: bool


class BorderPlan(NamedTuple):
    cores: int
    shares: int
    slabs: Slabs
    wave: int  # slabs in hand at once
    box_tile: int  # boxes that a core loads at once
    lines: int  # the most cells along a border that are read
    strip_cells: int  # kept from a map read in place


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


def plan_forward(sizes: BorderSizes, machine: Machine) -> BorderPlan:
    lines = most_lines(sizes)
    cells_read = 2.0 * lines * sizes.boxes
    slabs = forward_slabs(sizes, machine, cells_read)
    steps = (cells_read + float(sizes.boxes) * sizes.pool_size) * FORWARD_STEPS
    cores = cores_for(sizes, machine, steps)
    wave = max(slabs.total, 1)
    if slabs.packed_bytes:
        wave = min(cores, affordable_slabs(sizes, slabs))
    cores = max(min(cores, min(wave, cores) * sizes.boxes), 1)
    box_tile = max(min(sizes.boxes, MOST_BOXES, ceil_div(wave * sizes.boxes, cores)), 1)
    strip_cells = 0
    if not slabs.packed_bytes:
        # With many boxes, keep whole rows: each is read again for the borders along the next.
        row = max(sizes.features.height, sizes.features.width) + 1
        strip_cells = max(min(row, box_tile // BOXES_FOR_A_STRIP_CELL, MOST_STRIP_CELLS), lines)
    return BorderPlan(cores, cores, slabs, wave, box_tile, lines, strip_cells)


def plan_backward(sizes: BorderSizes, machine: Machine) -> BorderPlan:
    """Each core sums into a packed slab of its own, so more cores mean narrower slabs."""
    steps = pixels(sizes.features) + (BORDER_STEPS + sizes.pool_size / 2) * sizes.boxes
    cores = cores_for(sizes, machine, steps)
    slabs = cut_into_bands(
        sizes.features, CACHE_LINE // real_bytes(sizes.features), sizes.features.height
    )
    while slabs.channels > 1 and (
        affordable_slabs(sizes, slabs) < cores or slabs.packed_bytes > scratch_budget(sizes)
    ):
        slabs = cut_into_bands(sizes.features, ceil_div(slabs.channels, 2), sizes.features.height)
    cores = min(cores, affordable_slabs(sizes, slabs))
    box_tile = max(min(sizes.boxes, MOST_BOXES), 1)
    return BorderPlan(cores, cores, slabs, max(slabs.total, 1), box_tile, most_lines(sizes), 0)
