"""Cuts a norm, a pooling or a resizing of feature maps into tiles, and shares them among cores."""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

WIDEST_VECTOR = 16  # in lanes
TILE_ELEMENTS = 1 << 14  # enough that starting a tile does not show
WIDEST_TILE = 1024  # channels of group norm, whose four numbers each should stay in L1


class NormSizes(NamedTuple):
    images: int
    channels: int
    group: int  # channels that are measured together, or 0 if nothing is measured
    runs: int  # in each image
    pixels: int  # in each run
    real_bytes: int
    side_by_side: bool  # neighbours in memory belong to neighbouring channels


class NormPlan(NamedTuple):
    cores: int
    shares: int
    channels: int  # in a tile
    runs: int
    pixels: int
    measured: int  # of those channels, how many are measured at a time


class ResampleSizes(NamedTuple):
    lines: int  # rows of the result
    channels: int  # that a line has side by side in each pixel
    cells: int  # the width of the input
    columns: int  # the width of the result
    row_taps: int  # roughly how many rows a line reads
    column_taps: int  # and how many cells a column does
    real_bytes: int


class ResamplePlan(NamedTuple):
    cores: int
    shares: int
    lines: int  # in a tile
    columns: int


def measured_channels(sizes: NormSizes, cores: int) -> int:
    """Group norm measures whole groups, and reads whole cache lines if it can."""
    groups = TILE_ELEMENTS // max(sizes.group * sizes.runs * sizes.pixels, 1)
    if sizes.side_by_side:
        groups = max(groups, ceil_div(2 * CACHE_LINE // sizes.real_bytes, sizes.group))
    for_each_core = ceil_div(sizes.images * (sizes.channels // sizes.group), cores)
    return max(min(groups, for_each_core), 1) * sizes.group


def plan_norm(sizes: NormSizes, machine: Machine) -> NormPlan:
    elements = float(sizes.images) * sizes.channels * sizes.runs * sizes.pixels
    nanoseconds = elements * sizes.real_bytes * (0.06 if sizes.group > 0 else 0.025)
    cores = useful_cores(machine, nanoseconds)
    runs, pixels = max(sizes.runs, 1), max(sizes.pixels, 1)
    measured = 0
    if sizes.group > 0:
        measured = measured_channels(sizes, cores)
        channels = measured
        if sizes.side_by_side:  # writing a few channels of each pixel is much slower than all
            parts = ceil_div(ceil_div(sizes.channels, measured) * sizes.images, cores)
            channels = min(parts, ceil_div(WIDEST_TILE, measured)) * measured
    elif sizes.side_by_side:  # the four numbers of each channel stay in L1
        channels = max(min(sizes.channels, machine.l1 // 8 // sizes.real_bytes), 1)
        pixels = min(pixels, max(TILE_ELEMENTS // channels, WIDEST_VECTOR))
    else:
        pixels = min(pixels, TILE_ELEMENTS)
        channels = TILE_ELEMENTS // pixels
    channels = max(min(channels, sizes.channels), 1)
    measured = min(measured, channels)
    if sizes.group == 0:
        runs = max(min(runs, TILE_ELEMENTS // (channels * pixels)), 1)
    tiles = sizes.images * ceil_div(sizes.channels, channels) * ceil_div(sizes.runs, runs)
    tiles = max(tiles * ceil_div(sizes.pixels, pixels), 1)
    shares = min(useful_shares(machine, cores, nanoseconds), tiles)
    return NormPlan(min(cores, shares), shares, channels, runs, pixels, measured)


def plan_resample(sizes: ResampleSizes, machine: Machine) -> ResamplePlan:
    reads = float(sizes.cells) * sizes.row_taps + float(sizes.columns) * (sizes.column_taps + 1)
    nanoseconds = reads * sizes.lines * sizes.channels * sizes.real_bytes * 0.025
    cores = useful_cores(machine, nanoseconds)
    # The combined rows stay in L1, but a tile is not so narrow that most of its cells are shared.
    fitting = machine.l1 // 2 // sizes.real_bytes // max(sizes.channels, WIDEST_VECTOR)
    cells = max(fitting, 4 * sizes.column_taps)
    columns = int(cells * min(sizes.columns / sizes.cells, 1.0))
    columns = min(round_up(max(columns, 1), WIDEST_VECTOR), sizes.columns)
    lines = WIDEST_VECTOR if sizes.channels == 1 else 1
    lines = max(int(TILE_ELEMENTS / 4 / (reads * sizes.channels * lines)), 1) * lines
    tiles = max(ceil_div(sizes.lines, lines) * ceil_div(sizes.columns, columns), 1)
    shares = min(useful_shares(machine, cores, nanoseconds), tiles)
    return ResamplePlan(min(cores, shares), shares, lines, columns)
