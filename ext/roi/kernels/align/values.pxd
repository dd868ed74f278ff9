# Copies and prefetches the values of bins in the caller's memory.

from math.feature_map cimport FeatureMap
from math.matrix cimport Matrix
from roi.kernels.align.workspace cimport BinWork
from roi.kernels.slabs cimport BlockCopy
from roi.tile cimport Tile
from runtime.formats cimport item_size


cdef inline char* box_address(const Tile* tile, Py_ssize_t box) noexcept nogil:
    cdef const FeatureMap* values = &tile.rois.problem.values
    return values.data + box * values.image + tile.channel * values.channel


cdef inline void copy_bins(
    BlockCopy copy, const BinWork* work, Py_ssize_t box, Py_ssize_t first_row, Py_ssize_t rows
) noexcept nogil:
    cdef const Tile* tile = work.tile
    cdef const FeatureMap* values = &tile.rois.problem.values
    cdef Matrix block = Matrix(NULL, values.column, values.channel, values.format)
    cdef Py_ssize_t columns = work.sampling.columns, row = 0
    cdef Py_ssize_t together = rows if values.row == columns * values.column else 1
    while row < rows:
        block.data = box_address(tile, box) + (first_row + row) * values.row
        copy(
            block, work.values + row * columns * work.pitch, work.pitch, together * columns,
            tile.channels,
        )
        row += together


cdef inline void aim_ahead(BinWork* work, Py_ssize_t box, Py_ssize_t bin_row) noexcept nogil:
    """Says what to prefetch. Planar values are treated as one run, as if channels were last."""
    cdef const FeatureMap* values = &work.tile.rois.problem.values
    cdef Py_ssize_t item = item_size(values.format)
    work.ahead.channel = item
    work.ahead.bin = values.column if values.channel == item else work.tile.channels * item
    work.ahead.row = box_address(work.tile, box) + bin_row * work.sampling.columns * work.ahead.bin
