# A core's scratch for RoIAlign.

from libc.stdint cimport int32_t

from math.convert cimport bytes_of
from roi.kernels.align.frames cimport Frame
from roi.kernels.slabs cimport claim, copy_cells, map_origin, read_block, read_patch, slab_cell
from roi.problem cimport Sampling
from roi.tile cimport Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, ireal, load, load_first, prefetch_far, real, store, store_first, vec
from tiling.arithmetic cimport ceil_div, round_up
from tiling.roi cimport RoiPlan

cdef enum:
    WIDEST = 4  # vectors of channels that a kernel holds at once
    STEPS_BETWEEN_POLLS = 1 << 14

cdef struct CellRange:
    int32_t first, end

# A box's samples along one of its axes, in ascending order. Most that miss the map are left out.
cdef struct BinAxis:
    Py_ssize_t count
    real* positions
    CellRange* bins  # the samples of each
    # An upright box's samples blend `cells[slot]` and the next of `cells`, which has no repeats.
    ireal* slots
    real* near
    real* far
    Py_ssize_t cell_count
    Py_ssize_t* cells

# LANES samples of a rotated box.
cdef struct Corners:
    ireal row[LANES]
    ireal column[LANES]
    real weights[4][LANES]

# The caller's values, to prefetch while a row of bins works in the first cache.
cdef struct NextRows:
    const char* row
    Py_ssize_t bin, channel  # strides

cdef struct BinWork:
    const Tile* tile
    const Sampling* sampling
    const Frame* frame
    char* origin  # of the slab, packed or in place
    Py_ssize_t row_stride, column_stride
    BinAxis axes[2]
    Py_ssize_t* offsets  # of the cells along x
    real* row_weights
    real* lines  # for each of those cells, WIDEST vectors
    Corners* corners
    real* values  # of a batch of bins
    Py_ssize_t pitch  # reals from one bin's values to the next
    NextRows ahead
    char* packed  # whether each run of each row is in the slab yet
    Py_ssize_t runs  # in a row
    Py_ssize_t steps  # since the last poll
    bint stopped


cdef inline size_t lay_out_bins(BinWork* work, const Tile* tile) noexcept nogil:
    """Returns the bytes used."""
    out_of_line()
    cdef const RoiPlan* plan = tile.rois.plan
    cdef const Sampling* sampling = &tile.rois.problem.sampling
    cdef Py_ssize_t bins = max(sampling.rows, sampling.columns), i
    cdef size_t used = 0, reals = bytes_of(plan.samples + LANES)
    work.tile, work.sampling, work.steps, work.stopped = tile, sampling, 0, False
    work.pitch = round_up(tile.slabs.channels, LANES)
    work.runs = (tile.features.width >> plan.run_bits) + 1
    for i in range(2):
        work.axes[i].positions = <real*>claim(tile, &used, reals)
        work.axes[i].bins = <CellRange*>claim(tile, &used, bins * sizeof(CellRange))
        work.axes[i].slots = <ireal*>claim(tile, &used, reals)
        work.axes[i].near = <real*>claim(tile, &used, reals)
        work.axes[i].far = <real*>claim(tile, &used, reals)
        work.axes[i].cells = <Py_ssize_t*>claim(tile, &used, plan.cells * sizeof(Py_ssize_t))
    work.offsets = <Py_ssize_t*>claim(tile, &used, plan.cells * sizeof(Py_ssize_t))
    work.row_weights = <real*>claim(tile, &used, bytes_of(plan.cells))
    work.lines = <real*>claim(tile, &used, plan.cells * bytes_of(min(work.pitch, WIDEST * LANES)))
    work.corners = <Corners*>claim(
        tile, &used, sampling.rotated * ceil_div(plan.samples, LANES) * sizeof(Corners)
    )
    work.values = <real*>claim(
        tile, &used, bytes_of(plan.batch_rows * sampling.columns * work.pitch)
    )
    work.packed = <char*>claim(tile, &used, run_count(work))
    return used


cdef inline Py_ssize_t run_count(const BinWork* work) noexcept nogil:
    cdef bint packs = work.tile.slabs.packed_bytes and not work.tile.rois.problem.backward
    return work.runs * work.tile.features.height if packs else 0


cdef inline size_t bin_scratch_bytes(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef BinWork work
    return lay_out_bins(&work, tile)


cdef inline bint must_stop(BinWork* work, Py_ssize_t steps) noexcept nogil:
    """Counts the work done, and looks for Ctrl-C after every STEPS_BETWEEN_POLLS of it."""
    work.steps += steps
    if work.steps > STEPS_BETWEEN_POLLS:
        work.steps, work.stopped = 0, interrupted(work.tile.watch)
    return work.stopped


cdef inline void aim_at_slab(BinWork* work) noexcept nogil:
    cdef const Tile* tile = work.tile
    if tile.slab == NULL:
        work.origin = map_origin(tile, 0)
        work.row_stride, work.column_stride = tile.features.row, tile.features.column
    else:
        work.origin = <char*>slab_cell(tile, 0, 0, 0)
        work.column_stride = bytes_of(tile.slabs.channels)
        work.row_stride = tile.slabs.row_pixels * work.column_stride


cdef inline void pack_cells(
    BinWork* work, Py_ssize_t row, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Forward, a run of cells is packed when a box first needs it."""
    cdef Py_ssize_t bits = work.tile.rois.plan.run_bits, run = first >> bits, start, end
    cdef char* packed = work.packed + row * work.runs
    while run <= last >> bits:
        start = run << bits
        while run <= last >> bits and not packed[run]:
            packed[run] = True
            run += 1
        end = min(run << bits, work.tile.features.width)
        if start < end and not must_stop(work, end - start):
            work.stopped = not copy_cells(
                read_block if work.runs == 1 else read_patch, work.tile, 0, row, start, end
            )
        run += 1


cdef inline void fetch_bin(NextRows ahead, Py_ssize_t b, Py_ssize_t c, int vectors) noexcept nogil:
    cdef int line
    for line in range(vectors * sizeof(vec) // 64 + 1):
        prefetch_far(ahead.row + b * ahead.bin + c * ahead.channel + 64 * line)


cdef inline vec load_cell(const char* cell, int v, int vectors, Py_ssize_t lanes) noexcept nogil:
    """Vector `v` of a group of channels. A group of one vector reads only `lanes` channels."""
    return load_first(cell, lanes) if vectors == 1 else load(cell + v * sizeof(vec))


cdef inline void add_to_cell(
    char* cell, int v, int vectors, Py_ssize_t lanes, vec weight, vec value
) noexcept nogil:
    cdef vec total = fma(weight, value, load_cell(cell, v, vectors, lanes))
    if vectors == 1:
        store_first(cell, total, lanes)
    else:
        store(cell + v * sizeof(vec), total)
