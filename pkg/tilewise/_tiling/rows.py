"""Cuts a sum, softmax or norm into tiles of rows, and shares those among the cores."""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

SUM_BLOCK = 1024  # part of the order of summation, so no plan may cut a row within one
TILE_ROWS = 16  # normalised together: a vector of the rows' statistics
MOST_ELEMENTS = 1 << 24  # in a tile of a reduction, so that Ctrl-C is noticed
ROW_PICOSECONDS = 4000  # that a row takes, however short, unless it shares a vector


class RowSizes(NamedTuple):
    sheets: int  # a sheet is rows that are evenly spaced in memory
    rows: int  # in each sheet
    length: int
    real_bytes: int
    picoseconds: int  # that an element takes, at least
    reduces: bool  # to one number for each row
    side_by_side: bool  # neighbours in memory belong to neighbouring rows


class RowPlan(NamedTuple):
    cores: int
    shares: int
    tile: int  # rows computed at a time
    segment: int  # a reduction's rows are cut this long: SUM_BLOCK times a power of two
    segments: int


def tile_rows(sizes: RowSizes, machine: Machine, cores: int) -> int:
    row_bytes = max(sizes.length, 1) * sizes.real_bytes
    if sizes.reduces and sizes.side_by_side:  # a few levels of partial sums stay in L1
        tiles = ceil_div(sizes.rows, max(machine.l1 // 6 // sizes.real_bytes, 1))
        if sizes.length < SUM_BLOCK * cores:
            tiles = round_up(tiles, ceil_div(cores, max(sizes.sheets, 1)))
        return round_up(ceil_div(sizes.rows, max(tiles, 1)), CACHE_LINE)
    fitting = machine.l1 // 4 // row_bytes
    if fitting >= TILE_ROWS:
        return fitting // TILE_ROWS * TILE_ROWS
    return TILE_ROWS if sizes.side_by_side and row_bytes <= machine.l3 // TILE_ROWS else fitting


def plan_rows(sizes: RowSizes, machine: Machine) -> RowPlan:
    overhead = ROW_PICOSECONDS // TILE_ROWS if sizes.side_by_side else ROW_PICOSECONDS
    row_time = float(sizes.length) * sizes.picoseconds + overhead
    nanoseconds = row_time * sizes.sheets * sizes.rows / 1000
    cores = useful_cores(machine, nanoseconds)
    wanted = useful_shares(machine, cores, nanoseconds)
    tile = max(min(tile_rows(sizes, machine, cores), sizes.rows), 1)
    tiles = max(sizes.sheets * ceil_div(sizes.rows, tile), 1)
    segment, segments = SUM_BLOCK, 1
    if sizes.reduces:
        longest = min(sizes.length // ceil_div(wanted, tiles), MOST_ELEMENTS // tile)
        if tiles >= wanted and sizes.length <= longest:
            longest = 2 * sizes.length
        while 2 * segment <= longest:
            segment *= 2
        segments = max(ceil_div(sizes.length, segment), 1)
    shares = min(wanted, tiles * segments)
    return RowPlan(min(cores, shares), shares, tile, segment, segments)
