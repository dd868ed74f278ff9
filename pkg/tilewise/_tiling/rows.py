"""Cuts a function of rows into tiles of rows, and shares those among the cores."""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

TILE_ROWS = 16  # normalised together: a vector of the rows' statistics
SHORT_ROW = 256  # the longest that a reduction sums in one lane's registers, or copies by the tile
FEW_STREAMS = 16  # runs of memory that can be read in step at full speed
MOST_ELEMENTS = 1 << 24  # in a tile of a reduction, so that Ctrl-C is noticed
ROW_PICOSECONDS = 4000  # that a row takes, however short, unless it shares a vector


class RowSizes(NamedTuple):
    stacks: int
    sheets: int  # in each stack, evenly spaced in memory
    rows: int  # in each sheet, likewise
    even_rows: int  # those of a whole stack, if each sheet goes on where the last one ended
    length: int
    inner: int  # elements that are first reduced to each of those
    block: int  # a row may be cut only at this length times a power of two
    real_bytes: int
    reduces: bool  # to one number for each row, in one reading, which may be cut
    scans: bool  # it keeps a running total for each row
    side_by_side: bool  # neighbours in memory belong to neighbouring rows
    dense: bool  # and the even rows leave no gap between one element of theirs and the next


class RowPlan(NamedTuple):
    cores: int
    shares: int
    sheets: int  # in a tile
    rows: int  # in each of those
    sweeps: bool  # whether a reduction keeps its partial sums in L1, and not in registers
    segment: int  # a reduction's rows are cut this long
    segments: int


def should_sweep(sizes: RowSizes, machine: Machine) -> bool:
    if not (sizes.reduces and sizes.side_by_side) or sizes.length <= FEW_STREAMS:
        return False
    if sizes.even_rows < TILE_ROWS:
        return sizes.dense and sizes.length > SHORT_ROW
    return sizes.length > SHORT_ROW or (
        sizes.even_rows * sizes.length * sizes.real_bytes > machine.l1 // 2
    )


def tile_rows(sizes: RowSizes, machine: Machine, cores: int) -> int:
    """Over all the sheets of a tile."""
    row_bytes = min(max(sizes.length * sizes.inner, 1), machine.l3 + 1) * sizes.real_bytes
    if should_sweep(sizes, machine):  # a few levels of partial sums stay in L1
        tiles = ceil_div(sizes.even_rows, max(machine.l1 // 6 // sizes.real_bytes, 1))
        if sizes.length < sizes.block * cores:
            groups = sizes.stacks * sizes.sheets * sizes.rows // max(sizes.even_rows, 1)
            tiles = round_up(tiles, ceil_div(cores, max(groups, 1)))
        rows = round_up(ceil_div(sizes.even_rows, max(tiles, 1)), CACHE_LINE)
        return min(rows, sizes.even_rows)
    if sizes.scans and sizes.side_by_side:  # the totals stay in L1, and each core gets some
        tiles = ceil_div(sizes.rows, max(machine.l1 // 4 // sizes.real_bytes, 1))
        tiles = round_up(tiles, ceil_div(cores, max(sizes.stacks * sizes.sheets, 1)))
        rows = round_up(ceil_div(sizes.rows, max(tiles, 1)), TILE_ROWS)
        return max(rows, machine.l1 // 4 // row_bytes // TILE_ROWS * TILE_ROWS)
    fitting = machine.l1 // (2 if sizes.reduces else 4) // row_bytes
    if fitting >= TILE_ROWS:
        return fitting // TILE_ROWS * TILE_ROWS
    return TILE_ROWS if sizes.side_by_side and row_bytes <= machine.l3 // TILE_ROWS else fitting


def one_core_nanoseconds(sizes: RowSizes) -> float:
    byte_picoseconds = 28 if sizes.reduces else 100 if sizes.side_by_side else 50
    overhead = ROW_PICOSECONDS // TILE_ROWS if sizes.side_by_side else ROW_PICOSECONDS
    row_bytes = float(sizes.length) * sizes.inner * sizes.real_bytes
    row_picoseconds = row_bytes * byte_picoseconds + overhead
    return row_picoseconds * sizes.stacks * sizes.sheets * sizes.rows / 1000


def plan_rows(sizes: RowSizes, machine: Machine) -> RowPlan:
    nanoseconds = one_core_nanoseconds(sizes)
    cores = useful_cores(machine, nanoseconds)
    wanted = useful_shares(machine, cores, nanoseconds)
    tile = tile_rows(sizes, machine, cores)
    rows = max(min(tile, sizes.rows), 1)
    sheets = max(min(tile // rows, sizes.sheets), 1)
    tiles = max(sizes.stacks * ceil_div(sizes.sheets, sheets) * ceil_div(sizes.rows, rows), 1)
    segment, segments = sizes.block, 1
    if sizes.reduces:
        longest = min(sizes.length // ceil_div(wanted, tiles), MOST_ELEMENTS // (sheets * rows))
        if tiles >= wanted and sizes.length <= longest:
            longest = 2 * sizes.length
        while 2 * segment <= longest:
            segment *= 2
        segments = max(ceil_div(sizes.length, segment), 1)
    shares = min(wanted, tiles * segments)
    sweeps = should_sweep(sizes, machine)
    return RowPlan(min(cores, shares), shares, sheets, rows, sweeps, segment, segments)
