# Lists a box's samples along one of its axes.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t

from roi.kernels.align.frames cimport X, Y, Extent, Frame, absolute
from roi.kernels.align.workspace cimport BinAxis, BinWork
from runtime.inlining cimport out_of_line
from simd cimport real, splat, store

cdef enum:
    MOST_WALKED = 64  # a bin with more samples jumps to those that reach the map
    BAND_MARGIN = 4  # cells. Samples further from a band do not touch it, however they are rounded
    VAST = 1 << 20  # beyond this many cells, rounding can exceed that margin

cdef struct Interval:
    real low, high


cdef inline Interval near_band(const BinWork* work, int which) noexcept nogil:
    """Backward, the positions along this axis whose samples can touch the band."""
    cdef const Frame* frame = work.frame
    cdef const Extent* other = &frame.extents[X + Y - which]
    cdef double top = work.tile.first - BAND_MARGIN, bottom, slope, spread
    cdef real extent = absolute(frame.centre[Y]) + absolute(frame.extents[which].start)
    cdef Interval all = Interval(-INFINITY, INFINITY)
    if not work.tile.rois.problem.backward or not extent + absolute(other.start) < VAST:
        return all
    bottom = work.tile.first + work.tile.count + BAND_MARGIN
    if not work.sampling.rotated:
        return Interval(<real>top, <real>bottom) if which == Y else all
    slope = frame.cosine if which == Y else -frame.sine
    spread = absolute(other.start * (frame.sine if which == Y else frame.cosine))
    if slope == 0:
        return all
    top = (top - spread - frame.centre[Y]) / slope
    bottom = (bottom + spread - frame.centre[Y]) / slope
    return Interval(<real>min(top, bottom), <real>max(top, bottom))


cdef inline void list_samples(
    BinWork* work, int which, Py_ssize_t bins, real low, real high
) noexcept nogil:
    """Keeps only positions from `low` to `high`, so a box's part beyond the map takes no time."""
    out_of_line()
    cdef BinAxis* axis = &work.axes[which]
    cdef Extent extent = work.frame.extents[which]
    cdef bint backwards = extent.bin < 0
    cdef bint jumps = extent.samples > MOST_WALKED and not work.sampling.ratio
    # Only a box so large that rounding has scrambled its positions could overrun this.
    cdef Py_ssize_t room = work.tile.rois.plan.samples, count = 0, turn, b, i, first = 0
    cdef Py_ssize_t walked = 0 if jumps else <Py_ssize_t>extent.samples
    cdef real start, position, previous = low, half = 0.5
    cdef double step, skipped
    cdef Interval wanted = near_band(work, which)
    wanted.low, wanted.high = max(wanted.low, low), wanted.high if wanted.high < high else high
    for turn in range(bins):
        b = bins - 1 - turn if backwards else turn
        start = extent.start + <real>b * extent.bin
        if jumps:
            step = <double>extent.bin / extent.samples
            skipped = min(max((<double>low - start) / step - 1, 0.0), <double>extent.samples)
            skipped = <double><int64_t>skipped if skipped < 2.0 ** 52 else skipped
            start = <real>(start + skipped * step)
            walked = <Py_ssize_t>min(extent.samples - skipped, <double>room)
            if wanted.low > low:
                first = <Py_ssize_t>min(max((wanted.low - start) / step - 1, 0.0), <double>walked)
        axis.bins[b].first = count
        for i in range(first, walked):
            position = <real>(walked - 1 - i if backwards else i) + half
            position = start + position * extent.bin / extent.samples
            if not position <= wanted.high or count == room:
                break
            if position >= wanted.low:
                previous = axis.positions[count] = max(position, previous)  # despite rounding
                count += 1
        axis.bins[b].end = count
    store(axis.positions + count, splat(NAN))
    axis.count = count
