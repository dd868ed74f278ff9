# Copies and prefetches the values of bins in the caller's memory.

from math.matrix cimport Matrix
from roi.kernels.align.workspace cimport BinWork
from roi.kernels.slabs cimport BlockCopy
from roi.problem cimport BinValues
from roi.tile cimport Tile
from runtime.formats cimport item_size
from simd cimport prefetch_far

# A box's values in one slab, as runs of adjacent bytes, to prefetch a few at a time.
cdef struct Runs:
    const char* next
    Py_ssize_t left, at_once, stride, size


cdef inline char* box_address(const Tile* tile, Py_ssize_t box) noexcept nogil:
    cdef const BinValues* values = &tile.rois.problem.values
    return values.data + box * values.box + tile.channel * values.channel


cdef inline void copy_bins(
    BlockCopy copy, const BinWork* work, Py_ssize_t box, Py_ssize_t first_row, Py_ssize_t rows
) noexcept nogil:
    cdef const Tile* tile = work.tile
    cdef const BinValues* values = &tile.rois.problem.values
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


cdef inline Runs runs_of(const BinWork* work, Py_ssize_t box) noexcept nogil:
    cdef const Tile* tile = work.tile
    cdef const BinValues* values = &tile.rois.problem.values
    cdef Py_ssize_t rows = work.sampling.rows, bins = rows * work.sampling.columns
    cdef Py_ssize_t item = item_size(values.format)
    cdef const char* start = box_address(tile, box)
    if rows > tile.rois.plan.batch_rows:  # too many to stay in cache
        return Runs(start, 0, 0, 0, 0)
    if values.channel == item:
        return Runs(start, bins, work.sampling.columns, values.column, tile.channels * item)
    cdef Py_ssize_t part = work.sampling.columns * tile.channels * item
    return Runs(start, rows, 1, part, part)


cdef inline void fetch_runs(Runs* runs) noexcept nogil:
    cdef Py_ssize_t offset, _run
    for _run in range(min(runs.left, runs.at_once)):
        for offset in range(0, runs.size + 63, 64):
            prefetch_far(runs.next + min(offset, runs.size - 1))
        runs.next += runs.stride
    runs.left -= runs.at_once
