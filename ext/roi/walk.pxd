# Runs one kernel over slabs: their units are shared evenly, and each share walked a tile at a time.

from math.feature_map cimport FeatureMap
from os.resources cimport ask_for_huge_pages, fault_in
from roi.tile cimport Tile, TileKernel
from runtime cimport INVALID_ARGUMENT, OK, Status, interrupted, run_shares
from runtime.flags cimport raise_flag
from runtime.formats cimport item_size
from tiling.arithmetic cimport ceil_div, share_start

cdef enum:
    LARGE_BYTES = 4 << 20  # the size from which huge pages pay, as in NumPy
    FAULTED_AT_ONCE = 4 << 20  # bytes

cdef struct Walk:
    Tile blank  # what all tiles have in common
    Py_ssize_t cores, shares
    Py_ssize_t first_slab, slabs  # those in hand
    char* memory  # each core's scratch, then the packed slabs
    size_t scratch_bytes
    bint cores_own_slabs  # otherwise each slab in hand has a packed copy

cdef struct Pass:
    const Walk* walk
    TileKernel kernel
    Py_ssize_t slab_units, tile_units, shares
    int stopped

cdef struct Pages:
    char* data
    Py_ssize_t size


cdef inline size_t memory_bytes(const Walk* walk) noexcept nogil:
    cdef Py_ssize_t copies = walk.cores if walk.cores_own_slabs else walk.slabs
    return walk.cores * walk.scratch_bytes + copies * walk.blank.slabs.packed_bytes


cdef inline void expect_full_slabs(const Walk* walk) noexcept nogil:
    """Large slabs, all of which will be written, fault and miss the TLB less in huge pages."""
    cdef size_t scratch = walk.cores * walk.scratch_bytes, packed = memory_bytes(walk) - scratch
    if packed >= LARGE_BYTES:
        ask_for_huge_pages(walk.memory + scratch, packed)


cdef inline void fault_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    """Shares start on the boundaries of huge pages."""
    cdef const Pages* pages = <const Pages*>context
    cdef Py_ssize_t start = share * FAULTED_AT_ONCE - <size_t>pages.data % FAULTED_AT_ONCE
    cdef Py_ssize_t end = min(start + FAULTED_AT_ONCE, pages.size)
    start = max(start, 0)
    fault_in(pages.data + start, end - start)


cdef inline Status share_faults(const Walk* walk, char* data, Py_ssize_t size) noexcept nogil:
    """Has each core fault in its own part of a contiguous result.

    Cores that share the work by channels reach a new huge page together, and Linux then zeroes a
    page for each of them and keeps one.
    """
    cdef Pages pages = Pages(data, size)
    cdef Py_ssize_t shares = ceil_div(<size_t>data % FAULTED_AT_ONCE + size, FAULTED_AT_ONCE)
    if walk.cores == 1 or size < LARGE_BYTES:
        return OK
    return run_shares(shares, walk.cores, fault_share, &pages, walk.blank.watch)


cdef inline Status share_gradient_faults(const Walk* walk) noexcept nogil:
    """Only for a channels-last gradient: in a planar one, each core writes pages of its own."""
    cdef const FeatureMap* map = walk.blank.features
    if map.channel != item_size(map.format):
        return OK
    return share_faults(walk, map.data, map.images * map.image)


cdef inline void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef Pass* current = <Pass*>context
    cdef const Walk* walk = current.walk
    cdef Tile tile = walk.blank
    cdef Py_ssize_t blocks = ceil_div(tile.features.channels, tile.slabs.channels)
    cdef Py_ssize_t units = walk.slabs * current.slab_units, slab
    cdef Py_ssize_t unit = share_start(units, current.shares, share)
    cdef Py_ssize_t end = share_start(units, current.shares, share + 1)
    cdef char* packed = walk.memory + walk.cores * walk.scratch_bytes
    tile.scratch = walk.memory + core * walk.scratch_bytes
    while unit < end and not interrupted(tile.watch):
        slab = unit // current.slab_units
        if tile.slabs.packed_bytes:
            tile.slab = packed + tile.slabs.packed_bytes * (core if walk.cores_own_slabs else slab)
        tile.image = (walk.first_slab + slab) // blocks
        tile.channel = (walk.first_slab + slab) % blocks * tile.slabs.channels
        tile.channels = min(tile.slabs.channels, tile.features.channels - tile.channel)
        tile.first = unit % current.slab_units
        tile.count = min(current.tile_units, current.slab_units - tile.first, end - unit)
        if not current.kernel(&tile):
            raise_flag(&current.stopped)
            return
        unit += tile.count


cdef inline Status run_pass(
    const Walk* walk, TileKernel kernel, Py_ssize_t slab_units, Py_ssize_t tile_units
) noexcept nogil:
    cdef Py_ssize_t shares = min(walk.shares, walk.slabs * slab_units)
    cdef Pass current = Pass(walk, kernel, slab_units, tile_units, shares, False)
    if shares == 0:
        return OK
    cdef Status status = run_shares(shares, walk.cores, walk_share, &current, walk.blank.watch)
    return INVALID_ARGUMENT if status == OK and current.stopped else status
