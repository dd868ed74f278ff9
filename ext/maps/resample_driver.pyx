"""Runs the plans of pooling and resizing: lists the windows, and then walks tiles of lines."""

from maps.problem cimport (
    SPATIAL_AXES, ResampledAxis, ResampleProblem, real_bytes, resample_sizes,
)
from maps.tile cimport (
    POLL_ELEMENTS, AxisWindows, MapKernels, Part, ResampleTile, Taps, map_kernels, span_at,
)
from maps.windows cimport most_taps, window_of
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, allocate_aligned, borrow_scratch, free_aligned, interrupted,
    return_scratch, run_shares,
)
from tiling.arithmetic cimport ceil_div, round_up, share_start
from tiling.machine cimport CACHE_LINE
from tiling.maps cimport ResamplePlan, ResampleSizes

cdef enum:
    WIDTH = SPATIAL_AXES - 1

cdef struct ResampleJob:
    const MapKernels* kernels
    const ResamplePlan* plan
    ResampleSizes sizes
    ResampleTile largest
    Part* cells  # for each tile along a line
    Py_ssize_t column_tiles, tiles  # along a line, and in all
    size_t scratch_bytes  # for each core


cdef bint allocate_tables(ResampleJob* job) noexcept nogil:
    """In one block, which starts with `job.cells`."""
    cdef const ResampleProblem* problem = job.largest.problem
    cdef AxisWindows* tables = job.largest.axes
    cdef double size = job.column_tiles * sizeof(Part)
    cdef Py_ssize_t real = real_bytes(problem.out_format)
    cdef int i
    for i in range(SPATIAL_AXES):
        tables[i].taps = most_taps(problem, &problem.axes[i])
        size += <double>problem.axes[i].results * (sizeof(Taps) + tables[i].taps * real) + 8
    job.cells = <Part*>allocate_aligned(<size_t>size) if size < 2.0 ** 53 else NULL
    if job.cells == NULL:
        return False
    cdef char* free_room = <char*>(job.cells + job.column_tiles)
    for i in range(SPATIAL_AXES):
        tables[i].windows = <Taps*>free_room
        tables[i].weights = <char*>(tables[i].windows + problem.axes[i].results)
        free_room = tables[i].weights + round_up(problem.axes[i].results * tables[i].taps * real, 8)
    return True


cdef Part cells_read(const ResampledAxis* axis, const Taps* windows, Part columns) noexcept nogil:
    cdef Py_ssize_t first = axis.cells, end = 0, i
    for i in range(columns.first, columns.first + columns.count):
        if windows[i].count:
            first = min(first, windows[i].first)
            end = max(end, windows[i].first + (windows[i].count - 1) * axis.dilation + 1)
    return Part(first, end - first) if end else Part(0, 0)


cdef void fill_tables(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    """It runs as a share, so that its arithmetic is in the default floating-point mode."""
    cdef ResampleJob* job = <ResampleJob*>context
    cdef const ResampleProblem* problem = job.largest.problem
    cdef AxisWindows* tables = job.largest.axes
    cdef Py_ssize_t i, axis
    for axis in range(SPATIAL_AXES):
        for i in range(problem.axes[axis].results):
            tables[axis].windows[i] = window_of(problem, &problem.axes[axis], &tables[axis], i)
    for i in range(job.column_tiles):
        job.cells[i] = cells_read(
            &problem.axes[WIDTH], tables[WIDTH].windows,
            span_at(i, job.plan.columns, job.sizes.columns),
        )
        job.largest.cells.count = max(job.largest.cells.count, job.cells[i].count)


cdef void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const ResampleJob* job = <ResampleJob*>context
    cdef const ResamplePlan* plan = job.plan
    cdef ResampleTile tile = job.largest
    cdef Py_ssize_t index
    cdef double unpolled = 0
    tile.scratch += core * job.scratch_bytes
    for index in range(
        share_start(job.tiles, plan.shares, share), share_start(job.tiles, plan.shares, share + 1)
    ):
        tile.lines = span_at(index // job.column_tiles, plan.lines, job.sizes.lines)
        tile.columns = span_at(index % job.column_tiles, plan.columns, job.sizes.columns)
        tile.cells = job.cells[index % job.column_tiles]
        job.kernels.resample(&tile)
        unpolled += <double>tile.lines.count * tile.channels * (
            <double>tile.cells.count * job.sizes.row_taps
            + tile.columns.count * job.sizes.column_taps
        )
        if unpolled >= POLL_ELEMENTS:
            unpolled = 0
            if interrupted(tile.problem.watch):
                return


cdef extern Status tw_private_resample(
    const ResampleProblem* problem, const ResamplePlan* plan
) noexcept nogil:
    cdef ResampleJob job
    cdef Status status = OUT_OF_MEMORY
    job.sizes = resample_sizes(problem)
    job.column_tiles = ceil_div(job.sizes.columns, plan.columns)
    job.tiles = ceil_div(job.sizes.lines, plan.lines) * job.column_tiles
    if job.tiles == 0:
        return OK
    job.kernels, job.plan = map_kernels(problem.out_format), plan
    job.largest.problem, job.largest.channels = problem, job.sizes.channels
    job.largest.lines, job.largest.columns = Part(0, plan.lines), Part(0, plan.columns)
    job.largest.cells = Part(0, 0)
    if not allocate_tables(&job):
        return OUT_OF_MEMORY
    run_shares(1, 1, fill_tables, &job, NULL)
    job.scratch_bytes = round_up(job.kernels.resample_scratch(&job.largest), CACHE_LINE)
    job.largest.scratch = borrow_scratch(plan.cores * job.scratch_bytes)
    if job.largest.scratch != NULL:
        status = run_shares(plan.shares, plan.cores, walk_share, &job, problem.watch)
        return_scratch(job.largest.scratch)
    free_aligned(job.cells)
    return status
