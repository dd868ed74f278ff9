"""How BorderAlign and RoIAlign cut up a feature map.

A slab is one block of channels of one image, for each of its sides: BorderAlign has four, and
RoIAlign one. A packed slab is a copy in reals, channels adjacent: [side][row][row_pixels][channel].

Backward, the unit of work is a band of a slab's rows. One core sums it in a packed slab, box after
box, so every cell's sum has the same order however the map is cut.

Boxes that come in order down the map need only a few rows at a time, its `depth`. A packed slab is
then a window that slides down with them, and moves the rows that it keeps when it reaches its end.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE

SHARES_FOR_A_CORE = 4  # so that the others can take over from a core that is busy
SMALL_SCRATCH = 4 << 20  # bytes that any call may take
VECTOR_CHANNELS = 16  # fewer take no less time


class MapSizes(NamedTuple):
    images: int
    sides: int
    channels: int  # for each side
    height: int
    width: int
    item_bytes: int


class Slabs(NamedTuple):
    channels: int  # in each
    total: int  # in the whole call
    bands: int  # in each
    band_rows: int
    rows: int  # of a packed copy, with its margins
    row_pixels: int
    packed_bytes: int  # of each; 0 if the map is read in place


def real_bytes(features: MapSizes) -> int:
    return max(features.item_bytes, 4)


def pixels(features: MapSizes) -> float:
    return float(features.height) * features.width


def map_bytes(features: MapSizes) -> float:
    planes = float(features.images) * features.sides * features.channels
    return planes * pixels(features) * features.item_bytes


def share_count(cores: int) -> int:
    return 1 if cores == 1 else SHARES_FOR_A_CORE * cores


def cut_into_bands(features: MapSizes, channels: int, band_rows: int) -> Slabs:
    channels = max(min(channels, features.channels), 1)
    band_rows = max(min(band_rows, features.height), 1)
    row_pixels = (features.width + 1) | 1  # an odd length spreads a column over the cache's sets
    total = features.images * ceil_div(features.channels, channels)
    if pixels(features) == 0:
        return Slabs(channels, total, 0, band_rows, 0, row_pixels, 0)
    bands = ceil_div(features.height, band_rows)
    band_rows = ceil_div(features.height, bands)
    reals = features.sides * (band_rows + 2) * row_pixels * channels
    packed_bytes = round_up(reals * real_bytes(features), CACHE_LINE)
    return Slabs(channels, total, bands, band_rows, band_rows + 2, row_pixels, packed_bytes)


def cut_into_slabs(features: MapSizes, channels: int, packed: bool) -> Slabs:
    whole = cut_into_bands(features, channels, features.height)
    packed_bytes = whole.packed_bytes if packed else 0
    return Slabs(
        whole.channels, whole.total, 1, whole.band_rows, whole.rows, whole.row_pixels, packed_bytes
    )


def as_windows(features: MapSizes, slabs: Slabs, rows: int) -> Slabs:
    rows = min(rows, slabs.rows)
    reals = features.sides * rows * slabs.row_pixels * slabs.channels
    packed_bytes = round_up(reals * real_bytes(features), CACHE_LINE)
    return Slabs(
        slabs.channels,
        slabs.total,
        slabs.bands,
        slabs.band_rows,
        rows,
        slabs.row_pixels,
        packed_bytes,
    )


def rows_within(features: MapSizes, channels: int, size: float) -> int:
    """The most rows in a band whose packed slab has about `size` bytes, and at least one."""
    row = float(features.sides) * (features.width + 2) * channels * real_bytes(features)
    return int(min(max(size / row - 2, 1.0), features.height + 1.0))


def rows_to_share(features: MapSizes, slabs: Slabs, cores: int) -> int:
    """The most rows in a band if several cores are to have about two bands each."""
    return ceil_div(features.height, ceil_div(2 * cores - 1, max(slabs.total, 1)))
