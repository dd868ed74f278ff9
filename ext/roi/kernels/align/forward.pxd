# RoIAlign's forward pass: pools one block of channels for a run of the ordered boxes.

from libc.math cimport NAN
from libc.stdint cimport uint64_t
from libc.string cimport memset

from math.convert cimport bytes_of, is_whole_vectors
from math.feature_map cimport FeatureMap
from roi.kernels.align.frames cimport Frame, image_of
from roi.kernels.align.rotated cimport list_rotated_samples, pack_rotated, pool_rotated_row
from roi.kernels.align.upright cimport find_upright_taps, pack_upright, pool_upright_row
from roi.kernels.align.values cimport aim_ahead, box_address, copy_bins
from roi.kernels.align.workspace cimport BinWork, aim_at_slab, lay_out_bins, must_stop, run_count
from roi.kernels.slabs cimport write_block
from roi.kernels.sorting cimport number_of
from roi.problem cimport Sampling
from roi.tile cimport Tile
from runtime.inlining cimport out_of_line
from simd cimport LANES, real


cdef inline void pool_into_result(
    BinWork* work, Py_ssize_t box, Py_ssize_t next_box
) noexcept nogil:
    cdef const FeatureMap* values = &work.tile.rois.problem.values
    cdef char* start = box_address(work.tile, box)
    cdef Py_ssize_t rows = work.sampling.rows, row = 0
    while row < rows and not must_stop(work, work.sampling.columns * work.pitch // LANES):
        aim_ahead(work, box if row + 1 < rows else next_box, row + 1 if row + 1 < rows else 0)
        pool_upright_row(work, start + row * values.row, values.column, row)
        row += 1


cdef inline void pool_box(BinWork* work, Py_ssize_t box, Py_ssize_t next_box) noexcept nogil:
    cdef const FeatureMap* result = &work.tile.rois.problem.values
    cdef const Sampling* sampling = work.sampling
    cdef Py_ssize_t row_reals = sampling.columns * work.pitch, first = 0, rows, row, i
    cdef bint packs = work.tile.slab != NULL
    cdef real* values
    work.frame = <const Frame*>work.tile.rois.frames + box
    if work.frame.finite and sampling.rotated:
        list_rotated_samples(work)
        if packs:
            pack_rotated(work)
    elif work.frame.finite:
        find_upright_taps(work)
        if packs:
            pack_upright(work)
        if is_whole_vectors(result.channel, work.tile.channels, result.format):
            pool_into_result(work, box, next_box)
            return
    while first < sampling.rows and not must_stop(work, row_reals // LANES):
        rows = min(sampling.rows - first, work.tile.rois.plan.batch_rows)
        for row in range(rows):
            aim_ahead(work, box, first + row)
            values = work.values + row * row_reals
            if not work.frame.finite:
                for i in range(row_reals):
                    values[i] = NAN
            elif sampling.rotated:
                pool_rotated_row(work, values, first + row)
            else:
                pool_upright_row(work, <char*>values, bytes_of(work.pitch), first + row)
        if not work.stopped:
            copy_bins(write_block, work, box, first, rows)
        first += rows


cdef inline bint pool_rois(const Tile* given) noexcept nogil:
    out_of_line()
    cdef Tile tile = given[0]
    cdef const uint64_t* order = tile.rois.order + tile.first
    cdef uint64_t entry
    cdef BinWork work
    cdef Py_ssize_t i
    lay_out_bins(&work, &tile)
    for i in range(tile.count):
        entry = order[i]
        if i == 0 or image_of(entry) != tile.image:
            tile.image = image_of(entry)
            aim_at_slab(&work)
            memset(work.packed, False, run_count(&work))
        pool_box(&work, number_of(entry), number_of(order[min(i + 1, tile.count - 1)]))
        if work.stopped:
            return False
    return True
