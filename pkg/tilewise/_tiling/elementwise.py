"""Shares the elements of an elementwise call among cores, and sizes the tiles that each walks."""

import cython

if not cython.compiled:
    from typing import Any

    from tilewise._tiling.arithmetic import ceil_div, round_up

# Core i takes elements i·block up to (i+1)·block, `tile` at a time.
Plan: Any = cython.struct(cores=cython.Py_ssize_t, block=cython.Py_ssize_t, tile=cython.Py_ssize_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_elementwise(
    count: cython.Py_ssize_t,
    picoseconds: cython.Py_ssize_t,
    footprint: cython.Py_ssize_t,
    cores: cython.Py_ssize_t,
    cache: cython.Py_ssize_t,
) -> Plan:
    """Plan `count` elements, each taking at least `picoseconds` and `footprint` bytes of cache."""
    line: cython.Py_ssize_t = 64  # elements that fill whole cache lines, whatever their size
    # Waking a sleeping core takes up to some 50 microseconds, which its share must repay.
    least_share: cython.Py_ssize_t = ceil_div(80_000_000, picoseconds)

    count = max(count, 1)
    cores = max(min(cores, count // least_share), 1)
    block: cython.Py_ssize_t = round_up(ceil_div(count, cores), line)
    tile: cython.Py_ssize_t = line
    while tile < block and 2 * tile * footprint <= cache // 2:
        tile *= 2
    return Plan(cores=ceil_div(count, block), block=block, tile=min(tile, block))
