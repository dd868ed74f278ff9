# Fetches what the next copies to and from a packed slab will touch, a little at each border of a
# batch. The copies then find it in cache, and memory is not idle while the borders are worked.

from math.feature_map cimport FeatureMap, is_planar
from roi.kernels.border.values cimport border_address
from roi.kernels.slabs cimport map_origin, slab_cell
from roi.problem cimport BorderValues
from roi.tile cimport Tile
from simd cimport prefetch_far
from tiling.border cimport BATCH, GROUP_BYTES

cdef enum:
    STREAMS = 3

# Memory to prefetch in `turns` steps. Each fetches two runs of GROUP_BYTES, `second_run` apart.
cdef struct Stream:
    const char* data
    Py_ssize_t step, second_run, turns


cdef inline void take_turn(Stream* stream) noexcept nogil:
    cdef int line
    if stream.turns:
        for line in range(GROUP_BYTES // 64):
            prefetch_far(stream.data + 64 * line)
            prefetch_far(stream.data + 64 * line + stream.second_run)
        stream.data += stream.step
        stream.turns -= 1


cdef inline void fetch_streams(Stream* streams, Py_ssize_t border) noexcept nogil:
    """Each stream advances at every other border."""
    if border & 1:
        take_turn(streams + 1)
        take_turn(streams + 2)
    else:
        take_turn(streams)


cdef inline Stream stream_of(
    const Tile* tile, const char* data, Py_ssize_t step, Py_ssize_t channel
) noexcept nogil:
    """The slab's channels of 4 * BATCH cells or borders, which are `step` apart."""
    if is_planar(tile.features, channel):
        return Stream(data, channel, GROUP_BYTES, tile.channels)
    return Stream(data, 2 * step, step, 2 * BATCH)


cdef inline Stream values_stream(
    const Tile* tile, const BorderValues* values, Py_ssize_t box
) noexcept nogil:
    return stream_of(tile, border_address(tile, values, 4 * box), values.side, values.channel)


cdef inline Stream map_stream(const Tile* tile, Py_ssize_t row, Py_ssize_t batch) noexcept nogil:
    """Each batch fetches a part of one side, so a row of boxes fetches a whole row of cells."""
    cdef const FeatureMap* features = tile.features
    cdef const char* start = map_origin(tile, batch & 3) + row * features.row
    start += (batch & ~3) * BATCH * features.column
    return stream_of(tile, start, features.column, features.channel)


cdef inline Stream slab_stream(const Tile* tile, Py_ssize_t row, Py_ssize_t batch) noexcept nogil:
    cdef const char* start = <const char*>slab_cell(tile, batch & 3, row, (batch & ~3) * BATCH)
    return Stream(start, 2 * GROUP_BYTES, GROUP_BYTES, tile.channels)
