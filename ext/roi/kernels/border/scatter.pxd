# Adds the gradients of borders to the cells under their winning samples.
#
# Each channel has its own winner. A vector of channels visits every cell that any could have, and
# adds zeros in the other lanes. No sum is ever -0, so that gives the bits of the scalar loop.

from math.convert cimport load_some, real_format, store_some
from roi.kernels.border.streams cimport Stream, fetch_streams
from roi.kernels.border.taps cimport ZERO_LINES, Tap
from roi.kernels.border.workspace cimport Workspace, find_consecutive_taps
from roi.kernels.slabs cimport slab_cell
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, bits, equal, from_bits, iequal, isplat, ivec, load, mask, real, splat, vec, where,
)

# One border's place in a band's slab.
cdef struct Track:
    real* origin  # of cell 0 along it
    Py_ssize_t along, across  # strides, in reals
    Py_ssize_t first, end  # the cells along it that the band holds
    real fixed_far


cdef inline void add_scalars(
    Track track, const Workspace* work, const Tile* band, Py_ssize_t lane, const real* grads,
    const real* argmax,
) noexcept nogil:
    cdef real fixed_near = 1 - track.fixed_far, near, far
    cdef size_t winner, last = band.border.pool_size, held = track.end - track.first
    cdef const Tap* taps = work.taps
    cdef Py_ssize_t c, index
    cdef real* cell
    for c in range(band.channels):
        winner = <Py_ssize_t>argmax[c]
        # It was checked, but another thread may have written to it since.
        if winner > last or not taps[winner].line[lane]:
            continue
        index = <Py_ssize_t>taps[winner].cell[lane]
        if <size_t>(index + 1 - track.first) <= held:  # it or the next cell is in the band
            cell = track.origin + index * track.along + c
            near, far = grads[c] * taps[winner].near[lane], grads[c] * taps[winner].far[lane]
            cell[0] += near * fixed_near
            cell[track.across] += near * track.fixed_far
            cell[track.along] += far * fixed_near
            cell[track.along + track.across] += far * track.fixed_far


cdef inline void add_across(Track track, real* cell, vec value, Py_ssize_t lanes) noexcept nogil:
    cdef vec far_weight = splat(track.fixed_far)
    cdef char* near = <char*>cell
    cdef char* far = <char*>(cell + track.across)
    cdef vec near_sum = load_some(real_format(), near, lanes) + value * (splat(1) - far_weight)
    cdef vec far_sum = load_some(real_format(), far, lanes) + value * far_weight
    store_some(real_format(), near, near_sum, lanes)
    store_some(real_format(), far, far_sum, lanes)


cdef inline void add_sparse_vector(
    Track track, const Tap* taps, Py_ssize_t lane, Py_ssize_t pool_size, vec grad, vec winner,
    Py_ssize_t lanes,
) noexcept nogil:
    cdef vec zero = splat(0), index = zero
    cdef Py_ssize_t i, cell
    cdef real* near
    cdef mask won
    for i in range(pool_size + 1):
        cell = <Py_ssize_t>taps[i].cell[lane]
        won = equal(winner, index)
        if taps[i].line[lane] and track.first - 1 <= cell < track.end:
            near = track.origin + cell * track.along
            add_across(track, near, where(won, grad * splat(taps[i].near[lane]), zero), lanes)
            add_across(
                track, near + track.along, where(won, grad * splat(taps[i].far[lane]), zero), lanes
            )
        index = index + splat(1)


cdef inline void add_close_vector(
    Track track, const Workspace* work, Py_ssize_t lane, Py_ssize_t pool_size, vec grad, vec winner,
    Py_ssize_t lanes,
) noexcept nogil:
    """Looks up each channel's tap, and then walks the cells, which samples share."""
    cdef Py_ssize_t first = <Py_ssize_t>work.spans.first[lane], i
    cdef Py_ssize_t end = min(first + <Py_ssize_t>work.spans.cells[lane], track.end)
    cdef Py_ssize_t start = max(first, track.first)
    cdef vec zero = splat(0), index = zero, line = zero, weight = zero
    cdef const Tap* taps = work.taps
    cdef mask won, was_won
    for i in range(pool_size + 1):
        won, index = equal(winner, index), index + splat(1)
        line = where(won, from_bits(isplat(taps[i].line[lane])), line)
        weight = where(won, splat(taps[i].far[lane]), weight)
    cdef vec near = grad * (splat(1) - weight), far = grad * weight, value
    cdef ivec at = isplat(start - first + ZERO_LINES - 1)
    won = iequal(bits(line), at)
    for i in range(start, end):
        at = at + isplat(1)
        was_won, won = won, iequal(bits(line), at)
        value = where(won, near, where(was_won, far, zero))
        add_across(track, track.origin + i * track.along, value, lanes)


cdef inline void add_vector(
    Track track, const Workspace* work, Py_ssize_t lane, Py_ssize_t pool_size, const real* grads,
    const real* argmax, Py_ssize_t c, Py_ssize_t lanes,
) noexcept nogil:
    cdef vec grad = load(grads + c), winner = load(argmax + c)
    track.origin += c
    if work.spans.sparse >> lane & 1:
        add_sparse_vector(track, work.taps, lane, pool_size, grad, winner, lanes)
    else:
        add_close_vector(track, work, lane, pool_size, grad, winner, lanes)


cdef inline void add_batch(
    Workspace* work, const Tile* band, Py_ssize_t borders, Stream* streams
) noexcept nogil:
    """What falls just outside the band or the map goes into the slab's margins, and is dropped."""
    out_of_line()
    cdef Py_ssize_t column = band.slabs.channels, row = band.slabs.row_pixels * column
    cdef Py_ssize_t top = band.first, bottom = top + band.count, channels = band.channels
    cdef Py_ssize_t pool_size = band.border.pool_size, i, lane, fixed, visits, c
    cdef const real* grads
    cdef const real* argmax
    cdef Track track
    for i in range(borders):
        lane = <size_t>i % LANES
        if lane == 0:
            find_consecutive_taps(work, band, i, borders)
        fetch_streams(streams, i)
        fixed = <Py_ssize_t>work.spans.fixed_cell[lane]
        if work.spans.cells[lane] == 0 or not (i & 1 or top - 1 <= fixed < bottom):
            continue
        if i & 1:
            track = Track(slab_cell(band, i & 3, 0, fixed), row, column, top, bottom, 0)
        else:
            track = Track(slab_cell(band, i & 3, fixed, 0), column, row, 0, band.features.width, 0)
        track.fixed_far = work.spans.fixed_far[lane]
        grads, argmax, c = work.values + i * work.pitch, work.argmax + i * work.pitch, 0
        # A vector visits every cell, and each visit costs two fifths of a scalar channel.
        visits = min(<Py_ssize_t>work.spans.cells[lane] + pool_size // 4, 2 * (pool_size + 1))
        if 2 * visits > 5 * min(channels, <Py_ssize_t>LANES):
            add_scalars(track, work, band, lane, grads, argmax)
            continue
        while c + LANES <= channels:
            add_vector(track, work, lane, pool_size, grads, argmax, c, LANES)
            c += LANES
        if c < channels:
            add_vector(track, work, lane, pool_size, grads, argmax, c, channels - c)
