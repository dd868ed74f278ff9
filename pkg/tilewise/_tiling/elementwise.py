"""Cuts the elements of an elementwise call into blocks for the cores, and those into tiles."""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

WHOLE_LINES = CACHE_LINE  # elements that fill whole cache lines, whatever their size
LONG_ROW = 512  # a row this long is worth a tile of its own, if that saves copying it
STRIP_WIDTH = 128  # so that a tile of a transpose is roughly square
LOOK_UP_PICOSECONDS = 200  # for each 16-bit value, whatever the function


class ElementwiseSizes(NamedTuple):
    elements: int
    picoseconds: int  # that each takes, at least
    footprint: int  # bytes of cache that each takes, with its copies in scratch


class ElementwisePlan(NamedTuple):
    cores: int
    block: int  # share i is elements i·block up to (i+1)·block
    tile: int  # elements computed at a time
    long_row: int  # a tile ends with a row of this many or more
    strip: int  # elements along the last axis, when operands disagree about their order


def plan_elementwise(sizes: ElementwiseSizes, machine: Machine) -> ElementwisePlan:
    elements = max(sizes.elements, 1)
    nanoseconds = float(elements) * sizes.picoseconds / 1000
    cores = useful_cores(machine, nanoseconds)
    block = round_up(ceil_div(elements, useful_shares(machine, cores, nanoseconds)), WHOLE_LINES)
    tile = WHOLE_LINES
    while tile < block and 2 * tile * sizes.footprint <= machine.l2 // 2:
        tile *= 2
    cores = min(cores, ceil_div(elements, block))
    return ElementwisePlan(cores, block, min(tile, block), LONG_ROW, STRIP_WIDTH)
