"""Cuts attention into tiles of queries, and shares those among the cores."""

from typing import NamedTuple

from tilewise._tiling.arithmetic import ceil_div, round_up
from tilewise._tiling.machine import Machine, useful_cores, useful_shares

QUERY_GROUP = 6  # queries whose sums share the registers
MOST_QUERIES = 96  # in a tile
FEWEST_QUERIES = 24  # with fewer, keys and values would arrive more slowly than they are used
PRODUCTS_PER_NANOSECOND = 50
READING_COST = 8  # of a key, in queries that could have used it meanwhile
MASK_BYTES_PER_NANOSECOND = 16


class AttentionSizes(NamedTuple):
    heads: int  # of keys, over the whole batch
    queries: int  # that attend to each
    keys: int
    key_size: int
    value_size: int
    real_bytes: int
    mask_rows: int  # that differ


class AttentionPlan(NamedTuple):
    cores: int
    shares: int
    tile: int  # queries whose scores are held at a time
    packs: bool  # whether a core keeps a packed copy of the head's keys and values
    looks_ahead: bool  # whether it prefetches the next head meanwhile
    mask_cores: int  # that find where each row of the mask starts and ends


def plan_attention(sizes: AttentionSizes, machine: Machine) -> AttentionPlan:
    heads, queries = max(sizes.heads, 1), max(sizes.queries, 1)
    row_bytes = max(sizes.keys, 1) * sizes.real_bytes
    products = float(heads) * sizes.keys * (sizes.key_size + sizes.value_size)
    nanoseconds = products * (queries + READING_COST) / PRODUCTS_PER_NANOSECOND
    cores = useful_cores(machine, nanoseconds)
    wanted = useful_shares(machine, cores, nanoseconds)

    tile = machine.l1 // 2 // row_bytes
    if tile < FEWEST_QUERIES:  # the scores cannot stay in L1
        tile = max(machine.l2 // 4 // row_bytes, FEWEST_QUERIES)
    tile = min(tile, MOST_QUERIES, max(ceil_div(queries, ceil_div(wanted, heads)), FEWEST_QUERIES))
    tiles = ceil_div(queries, tile // QUERY_GROUP * QUERY_GROUP)
    tile = min(round_up(ceil_div(queries, tiles), QUERY_GROUP), queries)
    shares = min(wanted, heads * ceil_div(queries, tile))
    cores = min(cores, shares)
    mask_time = float(sizes.mask_rows) * row_bytes / MASK_BYTES_PER_NANOSECOND
    mask_cores = min(useful_cores(machine, mask_time), cores)
    packs = queries > 2 * QUERY_GROUP
    head_bytes = 2 * row_bytes * (sizes.key_size + sizes.value_size)
    return AttentionPlan(
        cores, shares, tile, packs, packs and head_bytes <= machine.l2 // 3, mask_cores
    )
