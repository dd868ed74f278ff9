"""Plans BorderAlign.

A slab is one block of channels of one image, for all four sides. Forward, the unit of work is one
box of one slab. Backward it is a whole slab, so that one core adds its boxes in index order.

A packed slab is a copy with its channels adjacent: [side][height + 1][row_pixels][channel_block].
"""

import cython

if not cython.compiled:
    from typing import Any

    from tilewise._tiling.arithmetic import ceil_div, round_up

Sizes: Any = cython.struct(
    images=cython.Py_ssize_t,
    channels=cython.Py_ssize_t,  # for each side
    height=cython.Py_ssize_t,
    width=cython.Py_ssize_t,
    boxes=cython.Py_ssize_t,
    pool_size=cython.Py_ssize_t,
    item_bytes=cython.Py_ssize_t,  # of a feature
    planar_input=cython.bint,  # its channels are not adjacent
    planar_output=cython.bint,
)

Plan: Any = cython.struct(
    cores=cython.Py_ssize_t,
    channel_block=cython.Py_ssize_t,
    slabs=cython.Py_ssize_t,  # in the whole call
    wave=cython.Py_ssize_t,  # slabs in hand at once
    box_tile=cython.Py_ssize_t,  # boxes that a core loads at once
    lines=cython.Py_ssize_t,  # the most cells along a border that are read
    strip_cells=cython.Py_ssize_t,  # kept from a map read in place
    row_pixels=cython.Py_ssize_t,
    slab_bytes=cython.Py_ssize_t,  # 0 if the map is read in place
)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def real_bytes(sizes: Sizes) -> cython.Py_ssize_t:
    return max(sizes.item_bytes, 4)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def useful_cores(sizes: Sizes, steps: cython.double, cores: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """A core is worth waking for 100,000 steps, about 30 us. `steps` is for one plane."""
    total: cython.double = steps * 4 * sizes.images * max(sizes.channels, 16)
    return max(cython.cast(cython.Py_ssize_t, min(total / 100_000, cores)), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def slab_budget(sizes: Sizes) -> cython.double:
    """A fifth of the input: under a third with the other scratch, and what malloc holds back."""
    return max(0.8 * sizes.item_bytes * sizes.images * sizes.channels * pixels(sizes), 4 << 20)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def pixels(sizes: Sizes) -> cython.double:
    return cython.cast(cython.double, sizes.height) * sizes.width


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cut_into_slabs(sizes: Sizes, block: cython.Py_ssize_t, packed: cython.bint) -> Plan:
    block = max(min(block, sizes.channels), 1)
    slabs: cython.Py_ssize_t = sizes.images * ceil_div(sizes.channels, block)
    # An odd length spreads a column over the cache's sets.
    row_pixels: cython.Py_ssize_t = (sizes.width + 1) | 1
    slab_bytes: cython.Py_ssize_t = 0
    if packed and pixels(sizes) > 0:
        slab_bytes = round_up(4 * (sizes.height + 1) * row_pixels * block * real_bytes(sizes), 64)
    return Plan(
        cores=1,
        channel_block=block,
        slabs=slabs,
        wave=max(slabs, 1),
        box_tile=max(min(sizes.boxes, 32768), 1),
        lines=min(2 * (sizes.pool_size + 1), max(sizes.height, sizes.width, 1) + 1),
        strip_cells=0,
        row_pixels=row_pixels,
        slab_bytes=slab_bytes,
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def affordable_slabs(sizes: Sizes, plan: Plan) -> cython.Py_ssize_t:
    affordable: cython.double = min(slab_budget(sizes) / max(plan.slab_bytes, 1), plan.slabs)
    return max(cython.cast(cython.Py_ssize_t, affordable), 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_forward(sizes: Sizes, cores: cython.Py_ssize_t, l1: cython.Py_ssize_t) -> Plan:
    narrow: cython.Py_ssize_t = 128 // real_bytes(sizes)  # what a kernel holds in registers
    plan: Plan = cut_into_slabs(sizes, narrow, False)
    cells_read: cython.double = 2.0 * plan.lines * sizes.boxes
    # Packing pays once the boxes would read a good part of the map one element at a time.
    if (sizes.planar_input and 2 * cells_read >= pixels(sizes)) or (
        sizes.planar_output and cells_read >= 2 * pixels(sizes)
    ):
        plan = cut_into_slabs(sizes, narrow, True)
    elif not sizes.planar_input:
        # Long runs stream best, so long as a border's cells and lines stay in the first cache.
        # The kernel takes the widest slab, of 1024 bytes, in two parts.
        fitting: cython.Py_ssize_t = max(l1 // (256 * plan.lines), 1)
        plan = cut_into_slabs(sizes, narrow * (8 if fitting >= 4 else fitting), False)

    steps: cython.double = cells_read + cython.cast(cython.double, sizes.boxes) * sizes.pool_size
    cores = useful_cores(sizes, steps / 8, cores)
    if plan.slab_bytes:
        plan.wave = min(cores, affordable_slabs(sizes, plan))
    plan.cores = max(min(cores, min(plan.wave, cores) * sizes.boxes), 1)
    plan.box_tile = min(plan.box_tile, max(ceil_div(plan.wave * sizes.boxes, plan.cores), 1))
    if not plan.slab_bytes:
        # With many boxes, keep whole rows: each is read again for the borders along the next.
        row: cython.Py_ssize_t = max(sizes.height, sizes.width) + 1
        plan.strip_cells = max(min(row, plan.box_tile // 8, 512), plan.lines)
    return plan


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def plan_backward(sizes: Sizes, cores: cython.Py_ssize_t) -> Plan:
    """Each core sums into a packed slab of its own, so more cores mean narrower slabs."""
    cores = useful_cores(sizes, pixels(sizes) + (8.0 + sizes.pool_size / 2.0) * sizes.boxes, cores)
    plan: Plan = cut_into_slabs(sizes, 64 // real_bytes(sizes), True)
    while plan.channel_block > 1 and (
        affordable_slabs(sizes, plan) < cores or plan.slab_bytes > slab_budget(sizes)
    ):
        plan = cut_into_slabs(sizes, ceil_div(plan.channel_block, 2), True)
    plan.cores = min(cores, affordable_slabs(sizes, plan))
    return plan
