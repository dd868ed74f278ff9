"""Plans RoIAlign, upright and rotated. `slabs.py` explains slabs and bands.

Forward, the unit of work is one block of channels of one box. Boxes are in order of image, so a
core works in one slab after another, and packs only the runs of cells that its boxes read.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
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
    rows_to_share,
    rows_within,
    share_count,
)

TAP_NANOSECONDS = 0.05  # for one channel of one cell under a bin
CELL_NANOSECONDS = 0.3  # to clear and unpack one channel of a cell
USUAL_RATIO = 3  # stands for adaptive sampling in estimates
NARROW_BYTES = 2 * CACHE_LINE  # of a packed slab's channels
WIDE_BYTES = 4 * CACHE_LINE
LARGE_SLAB = 8 << 20
IN_PLACE_BYTES = 1024
BATCH_BINS = 256  # whose values are transposed together
SHORT_RUN_BITS = 2
WHOLE_ROW_BITS = 25
READS_TO_PACK = 4  # of each cell, from which a packed copy in cache beats the map itself
FEWEST_BAND_ROWS = 8  # a box is set up anew for each band that it crosses


class RoiSizes(NamedTuple):
    features: MapSizes
    boxes: int
    bin_rows: int
    bin_columns: int
    sampling_ratio: int  # 0 is adaptive
    rotated: bool
    backward: bool
    readable: bool  # the map holds reals, with its channels adjacent


class RoiPlan(NamedTuple):
    cores: int
    shares: int
    slabs: Slabs
    run_bits: int  # runs of 2**run_bits cells are packed at once
    batch_rows: int  # of bins
    samples: int  # the most along one axis of a box that can reach the map
    cells: int  # the most that they blend


def bins(sizes: RoiSizes) -> float:
    return float(sizes.boxes) * sizes.bin_rows * sizes.bin_columns


def taps(sizes: RoiSizes) -> float:
    """An estimate, for all boxes, since their sizes are unknown here."""
    ratio = sizes.sampling_ratio if sizes.sampling_ratio else USUAL_RATIO
    return bins(sizes) * (4 * ratio * ratio if sizes.rotated else (ratio + 1) * (ratio + 1))


def reads_of_a_cell(sizes: RoiSizes) -> float:
    return taps(sizes) / max(pixels(sizes.features) * sizes.features.images, 1.0)


def scratch_budget(sizes: RoiSizes) -> float:
    values = bins(sizes) * sizes.features.channels * sizes.features.item_bytes
    return max(map_bytes(sizes.features) + values, float(SMALL_SCRATCH))


def most_samples(sizes: RoiSizes) -> int:
    """Adaptive samples are over half a cell apart, unless each has a bin to itself."""
    side = max(sizes.bin_rows, sizes.bin_columns)
    if sizes.sampling_ratio:
        return side * sizes.sampling_ratio
    height, width = sizes.features.height, sizes.features.width
    reach = height + width if sizes.rotated else max(height, width)
    return 2 * (reach + side + 8)


def forward_slabs(sizes: RoiSizes, machine: Machine, cores: int) -> Slabs:
    features = sizes.features
    reused = reads_of_a_cell(sizes) >= READS_TO_PACK
    if sizes.readable and (not reused or features.channels < VECTOR_CHANNELS):
        return cut_into_slabs(features, IN_PLACE_BYTES // real_bytes(features), False)
    # Wide slabs share a box's taps among more channels, and narrow ones are packed in cache.
    width = WIDE_BYTES
    slabs = cut_into_slabs(features, width // real_bytes(features), True)
    while width > CACHE_LINE and (
        float(slabs.packed_bytes) * cores > scratch_budget(sizes)
        or (width > NARROW_BYTES and slabs.packed_bytes > (LARGE_SLAB if reused else machine.l2))
    ):
        width //= 2
        slabs = cut_into_slabs(features, width // real_bytes(features), True)
    return slabs


def backward_slabs(sizes: RoiSizes, machine: Machine, cores: int) -> Slabs:
    """Bands that fit the second cache, and enough of them to go round."""
    features = sizes.features
    slabs = cut_into_slabs(features, NARROW_BYTES // real_bytes(features), True)
    share_of_cache = 1.1 if reads_of_a_cell(sizes) >= READS_TO_PACK else 0.6
    rows = rows_within(features, slabs.channels, machine.l2 * share_of_cache)
    rows = min(rows, rows_to_share(features, slabs, cores))
    return cut_into_bands(features, slabs.channels, max(rows, FEWEST_BAND_ROWS))


def plan_roi_align(sizes: RoiSizes, machine: Machine) -> RoiPlan:
    features = sizes.features
    nanoseconds = taps(sizes) * TAP_NANOSECONDS
    if sizes.backward:
        nanoseconds += pixels(features) * features.images * CELL_NANOSECONDS
    cores = useful_cores(machine, nanoseconds * max(features.channels, VECTOR_CHANNELS))
    if sizes.backward:
        slabs = backward_slabs(sizes, machine, cores)
        units = slabs.total * slabs.bands
    else:
        slabs = forward_slabs(sizes, machine, cores)
        units = ceil_div(features.channels, slabs.channels) * sizes.boxes
    cores = int(min(scratch_budget(sizes) / max(slabs.packed_bytes, 1), float(cores)))
    cores = max(min(cores, units), 1)
    shares = share_count(cores)
    if not sizes.backward and cores > 1 and units:
        # Shares of one block pack some of the same cells, so they are few, and straddle no two.
        shares = round_up(2 * cores, units // sizes.boxes)

    samples = most_samples(sizes)
    cells = 0 if sizes.rotated else min(2 * samples, max(features.height, features.width) + 1)
    run_bits = WHOLE_ROW_BITS if reads_of_a_cell(sizes) >= 1 else SHORT_RUN_BITS
    batch_rows = max(min(BATCH_BINS // sizes.bin_columns, sizes.bin_rows), 1)
    return RoiPlan(cores, shares, slabs, run_bits, batch_rows, samples, cells)
