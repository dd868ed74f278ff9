# RoIAlign's backward pass: adds an image's boxes, in index order, to one band of a slab.

from libc.stdint cimport uint64_t
from libc.string cimport memset

from math.convert cimport bytes_of
from roi.kernels.align.frames cimport Frame, image_of
from roi.kernels.align.rotated cimport list_rotated_samples, spread_rotated_row
from roi.kernels.align.upright cimport bin_rows_in_band, find_upright_taps, spread_upright_row
from roi.kernels.align.values cimport aim_ahead, copy_bins
from roi.kernels.align.workspace cimport BinWork, CellRange, aim_at_slab, lay_out_bins, must_stop
from roi.kernels.slabs cimport read_patch
from roi.kernels.sorting cimport number_of
from roi.kernels.window cimport Window, sum_band
from roi.problem cimport Sampling
from roi.tile cimport RoiList, Tile
from runtime.inlining cimport out_of_line
from simd cimport LANES, real


cdef inline Py_ssize_t first_of_image(const RoiList* rois, Py_ssize_t image) noexcept nogil:
    cdef Py_ssize_t low = 0, high = rois.problem.box_count, middle
    while low < high:
        middle = (low + high) // 2
        if image_of(rois.order[middle]) < image:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Py_ssize_t next_in_band(const Tile* band, Py_ssize_t i, Py_ssize_t end) noexcept nogil:
    cdef real top = band.first, bottom = band.first + band.count
    cdef const Frame* frame
    while i < end:
        frame = <const Frame*>band.rois.frames + number_of(band.rois.order[i])
        if frame.finite and not (frame.bottom < top or frame.top > bottom):
            break
        i += 1
    return i


cdef inline void spread_box(BinWork* work, Py_ssize_t box, Py_ssize_t next_box) noexcept nogil:
    cdef const Sampling* sampling = work.sampling
    cdef Py_ssize_t row_reals = sampling.columns * work.pitch, rows, row
    cdef CellRange left = CellRange(0, sampling.rows)
    work.frame = <const Frame*>work.tile.rois.frames + box
    if sampling.rotated:
        list_rotated_samples(work)
    else:
        find_upright_taps(work)
        left = bin_rows_in_band(work)
    while not must_stop(work, row_reals // LANES) and left.first < left.end:
        rows = min(<Py_ssize_t>(left.end - left.first), work.tile.rois.plan.batch_rows)
        copy_bins(read_patch, work, box, left.first, rows)
        for row in range(rows):
            aim_ahead(work, next_box, left.first + row)
            if sampling.rotated:
                spread_rotated_row(work, work.values + row * row_reals, left.first + row)
            else:
                spread_upright_row(work, work.values + row * row_reals, left.first + row)
        left.first += rows


cdef inline bint spread_boxes(Window* window) noexcept nogil:
    out_of_line()
    cdef const Tile* band = &window.tile
    cdef const uint64_t* order = band.rois.order
    cdef Py_ssize_t end = first_of_image(band.rois, band.image + 1), box
    cdef Py_ssize_t i = next_in_band(band, first_of_image(band.rois, band.image), end)
    cdef BinWork work
    lay_out_bins(&work, band)
    aim_at_slab(&work)
    if band.channels < work.pitch:  # padding is computed too, and subnormals can be slow
        memset(
            work.values, 0, bytes_of(band.rois.plan.batch_rows * work.sampling.columns * work.pitch)
        )
    while i < end and not work.stopped:
        box, i = number_of(order[i]), next_in_band(band, i + 1, end)
        spread_box(&work, box, number_of(order[min(i, end - 1)]))
    return not work.stopped


cdef inline bint spread_band(const Tile* tile) noexcept nogil:
    out_of_line()
    return sum_band(tile, 0, spread_boxes)
