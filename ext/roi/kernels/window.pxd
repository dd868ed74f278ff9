# A packed slab that slides down the map, and the backward pass of a band. `_tiling/slabs.py`
# describes both.

from libc.string cimport memmove, memset

from math.convert cimport bytes_of
from roi.kernels.slabs cimport copy_rows, slab_cell, write_block
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line

cdef enum:
    CLEARED_AT_ONCE = 1 << 20  # bytes

cdef struct Window:
    Tile tile
    Py_ssize_t depth  # the rows that it keeps
    Py_ssize_t top, bottom  # those that it holds now

ctypedef bint (*RowsKernel)(const Tile* tile, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil
ctypedef bint (*BandSum)(Window* band) noexcept nogil


cdef inline Py_ssize_t row_bytes(const Tile* tile) noexcept nogil:
    return bytes_of(tile.slabs.row_pixels * tile.slabs.channels)


cdef inline void open_window(Window* window, Py_ssize_t depth, Py_ssize_t top) noexcept nogil:
    window.depth = depth
    window.tile.slab_top = window.top = window.bottom = top


cdef inline bint slide_down(
    Window* window, Py_ssize_t bottom, RowsKernel enter, RowsKernel leave
) noexcept nogil:
    """Every row enters once, and leaves when it is more than `depth` above the bottom."""
    out_of_line()
    cdef Tile* tile = &window.tile
    cdef Py_ssize_t kept, end, side
    while window.bottom < bottom:
        kept = min(max(bottom - window.depth, window.top), window.bottom)
        if leave != NULL and not leave(tile, window.top, kept):
            return False
        window.top = kept
        if window.bottom == tile.slab_top + tile.slabs.rows:
            for side in range(tile.features.groups):
                memmove(
                    slab_cell(tile, side, tile.slab_top, 0), slab_cell(tile, side, kept, 0),
                    (window.bottom - kept) * row_bytes(tile),
                )
            tile.slab_top = kept
        end = min(bottom, tile.slab_top + tile.slabs.rows)
        if not enter(tile, window.bottom, end):
            return False
        window.bottom = end
    return True


cdef inline bint clear_rows(const Tile* tile, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
    out_of_line()
    cdef Py_ssize_t size = (bottom - top) * row_bytes(tile), side, done, part
    for side in range(tile.features.groups):
        done = 0
        while done < size:
            if interrupted(tile.watch):
                return False
            part = min(size - done, <Py_ssize_t>CLEARED_AT_ONCE)
            memset(<char*>slab_cell(tile, side, top, 0) + done, 0, part)
            done += part
    return True


cdef inline bint unpack_rows(const Tile* band, Py_ssize_t top, Py_ssize_t bottom) noexcept nogil:
    out_of_line()
    return copy_rows(write_block, band, max(top, band.first), min(bottom, band.first + band.count))


cdef inline bint lower_band(Window* band, Py_ssize_t bottom) noexcept nogil:
    """Makes the rows above `bottom` ready for sums, so far as they are the band's or its margin."""
    bottom = min(bottom, band.tile.first + band.tile.count + 1)
    return slide_down(band, bottom, clear_rows, unpack_rows)


cdef inline bint sum_band(const Tile* tile, Py_ssize_t depth, BandSum add_boxes) noexcept nogil:
    """The backward pass of one band: clears its slab, has the boxes added, and unpacks it.

    `add_boxes` finds the band's rows in `first` and `count`. It may spill into the row above them,
    the row below and the column beyond, which are dropped. With a `depth`, it lowers the band as it
    goes; without, all the rows are ready.
    """
    out_of_line()
    cdef Py_ssize_t beyond = tile.features.height + 1
    cdef Window band
    band.tile = tile[0]
    band.tile.first = tile.first * tile.slabs.band_rows
    band.tile.count = min(tile.slabs.band_rows, tile.features.height - band.tile.first)
    open_window(&band, depth if depth else tile.slabs.rows, band.tile.first - 1)
    return (
        (depth or lower_band(&band, beyond)) and add_boxes(&band) and lower_band(&band, beyond)
        and unpack_rows(&band.tile, band.top, band.bottom)
    )
