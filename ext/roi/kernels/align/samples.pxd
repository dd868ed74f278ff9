# Lists a box's samples along one of its axes.

from libc.math cimport NAN
from libc.stdint cimport int64_t

from roi.kernels.align.frames cimport Extent
from roi.kernels.align.workspace cimport BinAxis, BinWork
from runtime.inlining cimport out_of_line
from simd cimport real, splat, store

cdef enum:
    MOST_WALKED = 64  # a bin with more samples jumps to those that reach the map


cdef inline void list_samples(
    BinWork* work, int which, Py_ssize_t bins, real low, real high
) noexcept nogil:
    """Keeps those from `low` to `high`, so the time does not grow with a box beyond the map."""
    out_of_line()
    cdef BinAxis* axis = &work.axes[which]
    cdef Extent extent = work.frame.extents[which]
    cdef bint backwards = extent.bin < 0
    cdef bint jumps = extent.samples > MOST_WALKED and not work.sampling.ratio
    # Only a box so large that rounding has scrambled its positions could overrun this.
    cdef Py_ssize_t room = work.tile.rois.plan.samples, count = 0, turn, b, i
    cdef Py_ssize_t walked = 0 if jumps else <Py_ssize_t>extent.samples
    cdef real start, position, previous = low, half = 0.5
    cdef double step, skipped
    for turn in range(bins):
        b = bins - 1 - turn if backwards else turn
        start = extent.start + <real>b * extent.bin
        if jumps:
            step = <double>extent.bin / extent.samples
            skipped = min(max((<double>low - start) / step - 1, 0.0), <double>extent.samples)
            skipped = <double><int64_t>skipped if skipped < 2.0 ** 52 else skipped
            start = <real>(start + skipped * step)
            walked = <Py_ssize_t>min(extent.samples - skipped, <double>room)
        axis.bins[b].first = count
        for i in range(walked):
            position = <real>(walked - 1 - i if backwards else i) + half
            position = start + position * extent.bin / extent.samples
            if not position <= high or count == room:
                break
            if position >= low:
                previous = axis.positions[count] = max(position, previous)  # despite rounding
                count += 1
        axis.bins[b].end = count
    store(axis.positions + count, splat(NAN))
    axis.count = count
