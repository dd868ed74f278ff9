"""Runs the plans of the row functions: each share walks tiles of rows."""

from math.matrix cimport starting_at
from rows.problem cimport (
    CUMSUM, RowAxis, RowProblem, Vector, inner_length, is_summed, reduces, stack_count,
    working_bytes,
)
from rows.tile cimport RowKernels, RowTile, row_kernels
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch, run_shares,
)
from runtime.formats cimport FLOAT32, FLOAT64, Format, item_size
from tiling.arithmetic cimport ceil_div, round_up, share_start
from tiling.machine cimport CACHE_LINE
from tiling.rows cimport RowPlan

cdef enum:
    POLL_ELEMENTS = 1 << 16

cdef struct RowJob:
    const RowKernels* kernels
    RowPlan plan
    RowTile largest
    Py_ssize_t row_tiles, sheet_tiles, tiles  # along a sheet, along a stack, and in all
    size_t scratch_bytes  # for each core
    char* sums  # [tile][segment][sum_bytes], if there are several segments
    size_t sum_bytes
    bint is_joining


cdef Py_ssize_t advance(
    RowTile* tile, const RowAxis* axis, Py_ssize_t index, Py_ssize_t most
) noexcept nogil:
    """Moves the tile along an axis, and returns its extent there."""
    tile.x.data += index * axis.x
    tile.out.data += index * axis.out
    tile.statistics += index * axis.statistics
    return min(most, axis.extent - index)


cdef RowTile sheets_at(const RowJob* job, Py_ssize_t index) noexcept nogil:
    """The first tile of a group of sheets."""
    cdef RowTile tile = job.largest
    cdef const RowProblem* problem = tile.problem
    cdef int i
    tile.sheets = advance(
        &tile, &problem.sheets, index % job.sheet_tiles * tile.sheets, tile.sheets
    )
    index //= job.sheet_tiles
    for i in range(problem.ndim - 1, -1, -1):
        advance(&tile, &problem.axes[i], index % problem.axes[i].extent, 1)
        index //= problem.axes[i].extent
    return tile


cdef void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    cdef const RowPlan* plan = &job.plan
    cdef Py_ssize_t segments = 1 if job.is_joining else plan.segments
    cdef Py_ssize_t units = job.tiles * segments, unit, start, unpolled = 0
    cdef Py_ssize_t index, first_index = -job.row_tiles
    cdef RowTile tile, first = job.largest
    for unit in range(
        share_start(units, plan.shares, share), share_start(units, plan.shares, share + 1)
    ):
        index = unit // segments if segments > 1 else unit
        if index >= first_index + job.row_tiles:  # dividing for every tile would show
            first = sheets_at(job, index // job.row_tiles)
            first_index = index - index % job.row_tiles
        tile = first
        tile.rows = advance(&tile, &tile.problem.rows, (index - first_index) * plan.rows, plan.rows)
        tile.scratch += core * job.scratch_bytes
        if job.is_joining:
            job.kernels.join(
                &tile, job.sums + unit * plan.segments * job.sum_bytes, plan.segments, job.sum_bytes
            )
        elif segments > 1:
            start = unit % segments * plan.segment
            tile.x = starting_at(tile.x, 0, start)
            tile.length = min(plan.segment, tile.length - start)
            job.kernels.sum_segment(&tile, job.sums + unit * job.sum_bytes)
        elif is_summed(tile.problem.function):
            job.kernels.reduce(&tile)
        elif reduces(tile.problem.function):
            job.kernels.statistics(&tile)
        elif tile.problem.function == CUMSUM:
            job.kernels.cumsum(&tile)
        else:
            job.kernels.normalise(&tile)
        unpolled += tile.sheets * tile.rows * (tile.length * inner_length(tile.problem) + 1)
        if unpolled >= POLL_ELEMENTS:
            unpolled = 0
            if interrupted(tile.problem.watch):
                return


cdef size_t staged_bytes(const Vector* vector, Format real, Py_ssize_t length) noexcept nogil:
    if vector.data == NULL or (vector.format == real and vector.step == item_size(real)):
        return 0
    return round_up(length * item_size(real), CACHE_LINE)


cdef void stage_parameters(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    cdef const RowProblem* problem = job.largest.problem
    if job.largest.weight != problem.weight.data:
        job.kernels.read_vector(<void*>job.largest.weight, &problem.weight, problem.length)
    if job.largest.bias != problem.bias.data:
        job.kernels.read_vector(<void*>job.largest.bias, &problem.bias, problem.length)


cdef extern Status tw_private_rows(const RowProblem* problem, const RowPlan* plan) noexcept nogil:
    cdef Py_ssize_t size = working_bytes(problem)
    cdef Format real = FLOAT64 if size == 8 else FLOAT32
    cdef size_t weight_bytes = staged_bytes(&problem.weight, real, problem.length)
    cdef size_t bias_bytes = staged_bytes(&problem.bias, real, problem.length)
    cdef RowJob job
    cdef Status status
    job.row_tiles = ceil_div(problem.rows.extent, plan.rows)
    job.sheet_tiles = ceil_div(problem.sheets.extent, plan.sheets)
    job.tiles = stack_count(problem) * job.sheet_tiles * job.row_tiles
    if job.tiles == 0:
        return OK
    job.kernels, job.plan, job.is_joining = row_kernels(real), plan[0], False
    job.largest = RowTile(
        problem, problem.x, problem.out, plan.sheets, plan.rows, problem.length, 0,
        problem.weight.data, problem.bias.data, plan.sweeps, NULL,
    )
    job.scratch_bytes = round_up(job.kernels.row_scratch(&job.largest), CACHE_LINE)
    job.sum_bytes = round_up(plan.sheets * plan.rows * size, CACHE_LINE) * (plan.segments > 1)
    job.largest.scratch = borrow_scratch(
        plan.cores * job.scratch_bytes + weight_bytes + bias_bytes
        + job.tiles * plan.segments * job.sum_bytes
    )
    if job.largest.scratch == NULL:
        return OUT_OF_MEMORY
    cdef char* shared = job.largest.scratch + plan.cores * job.scratch_bytes
    job.sums = shared + weight_bytes + bias_bytes
    if weight_bytes:
        job.largest.weight = shared
    if bias_bytes:
        job.largest.bias = shared + weight_bytes
    if weight_bytes or bias_bytes:
        run_shares(1, 1, stage_parameters, &job, NULL)
    status = run_shares(plan.shares, plan.cores, walk_share, &job, problem.watch)
    if status == OK and plan.segments > 1:
        job.is_joining, job.plan.shares = True, 1
        status = run_shares(1, 1, walk_share, &job, problem.watch)
    return_scratch(job.largest.scratch)
    return status
