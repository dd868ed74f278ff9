"""Plans a product with a quantised matrix.

The rows of a are cut into regions of MC. A core quantises a region, for all of k, and runs its
strips of MR rows past NC columns of b at a time. A share is some regions and some columns.
"""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import CACHE_LINE, Machine, useful_cores, useful_shares

DEPTH_UNIT = 64  # values of k that share a scale, as in ext/gemm/quantized.pxd
COLUMN_UNIT = 64  # whole tiles, on every target
STAGED_DEPTH = 512  # of the rows of a that are converted to float32 at a time
SHORT_REGION = 96  # rows
TALL_REGION = 240  # rows, over which fetching b from beyond L2 hardly shows
MOST_BLOCK_COLUMNS = 4096
QUANTIZING_NANOSECONDS = 0.2  # for an element of a
FETCHING_NANOSECONDS = 0.05  # for an element of b
WRITING_NANOSECONDS = 0.1  # for an element of the result


class ByteShape(NamedTuple):
    """What the kernels for one set of instructions say of themselves."""

    mr: int
    pads_strips: bool  # they take no strip of fewer than MR rows
    products_per_nanosecond: int


class QuantizedProduct(NamedTuple):
    items: int
    m: int
    n: int
    k: int
    stages_a: bool  # since its rows are not contiguous float32
    stages_out: bool
    stages_bias: bool
    shape: ByteShape


class QuantizedScratch(NamedTuple):
    """Bytes for each core, in whole cache lines. An operand that has none is used in place."""

    codes: int
    a: int
    out: int
    bias: int


class QuantizedPlan(NamedTuple):
    cores: int
    row_shares: int
    column_shares: int
    mr: int
    mc: int
    nc: int
    prefetches: bool  # the next NC columns of b
    scratch: QuantizedScratch


def strip_entries(rows: int, k: int) -> int:
    """A row has one for each block of k."""
    return rows * ceil_div(k, DEPTH_UNIT)


def strip_bytes(rows: int, k: int) -> int:
    """An entry has its codes, its scale and its zero point."""
    return round_up(strip_entries(rows, k) * (DEPTH_UNIT + 8), CACHE_LINE)


def core_bytes(scratch: QuantizedScratch) -> int:
    return CACHE_LINE + scratch.codes + scratch.a + scratch.out + scratch.bias


def quantized_time(p: QuantizedProduct, rows: float, columns: float) -> float:
    """For one core to compute so much of the result."""
    multiplying = rows * columns / p.shape.products_per_nanosecond
    reading = QUANTIZING_NANOSECONDS * rows + FETCHING_NANOSECONDS * columns
    return p.k * (multiplying + reading) + WRITING_NANOSECONDS * rows * columns


def cores_across(p: QuantizedProduct, cores: int) -> int:
    """Cores side by side each quantise the same rows, and those in a column read the same b."""
    strips, units = p.items * ceil_div(p.m, p.shape.mr), ceil_div(p.n, COLUMN_UNIT)
    best, least = 1, -1.0
    for across in range(1, min(cores, units) + 1):
        rows = float(ceil_div(strips, cores // across)) * min(p.m, p.shape.mr)
        time = quantized_time(p, rows, float(min(ceil_div(units, across) * COLUMN_UNIT, p.n)))
        if least < 0 or time < least:
            best, least = across, time
    return best


def plan_quantized(p: QuantizedProduct, machine: Machine) -> QuantizedPlan:
    """The result is not empty."""
    nanoseconds = quantized_time(p, float(p.items) * p.m, float(p.n))
    cores = useful_cores(machine, nanoseconds)
    across = cores_across(p, cores)
    down, row_bytes = cores // across, strip_bytes(1, max(p.k, 1))

    # The codes of a region take at most a quarter of L2. Each core gets as many regions.
    b_fits = float(row_bytes) * p.n <= machine.l2 // 2
    tallest = min(machine.l2 // 4 // row_bytes, SHORT_REGION if b_fits else TALL_REGION)
    tallest = max(tallest // p.shape.mr, 1) * p.shape.mr
    cuts = round_up(ceil_div(p.m, tallest), ceil_div(down, p.items))
    mc = ceil_div(p.m, cuts)
    mr = p.shape.mr
    if mc < 4 * mr and not p.shape.pads_strips:  # even strips beat whole ones and a sliver
        mr = ceil_div(mc, ceil_div(mc, mr))
    mc = round_up(mc, mr)
    regions, units = p.items * ceil_div(p.m, mc), ceil_div(p.n, COLUMN_UNIT)
    down = min(down, regions)
    cores = down * across
    pieces = useful_shares(machine, cores, nanoseconds) // cores
    row_shares = min(down * pieces, regions)
    column_shares = min(across * max(down * pieces // row_shares, 1), units) if across > 1 else 1

    # A block's results stay in L2. While its strips reuse its part of b, the next part can arrive.
    prefetches = mc > mr and not (b_fits and regions > 2 * down)
    widest = min(machine.l2 // 8 // (4 * mc), MOST_BLOCK_COLUMNS)
    widest = min(widest, (machine.l2 // 32 if prefetches else machine.l2) // row_bytes)
    nc = min(max(widest // COLUMN_UNIT, 1), ceil_div(units, column_shares)) * COLUMN_UNIT
    scratch = QuantizedScratch(
        codes=mc // mr * strip_bytes(mr, p.k),
        a=mr * (4 * STAGED_DEPTH + CACHE_LINE) if p.stages_a else 0,
        out=mc * (4 * nc + CACHE_LINE) if p.stages_out else 0,
        bias=4 * nc if p.stages_bias else 0,
    )
    return QuantizedPlan(cores, row_shares, column_shares, mr, mc, nc, prefetches, scratch)
