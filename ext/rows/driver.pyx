"""Runs the plans of sums, softmax and norms: each share walks tiles of rows."""

from math.matrix cimport Matrix, starting_at
from rows.problem cimport RowAxis, RowProblem, Vector, real_bytes, reduces, row_sizes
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
    RowTile blank  # what all tiles have in common
    Py_ssize_t sheets, sheet_tiles
    size_t scratch_bytes
    Matrix partials  # [row][segment], if there are several segments
    bint is_joining


cdef RowTile sheet_of(const RowJob* job, Py_ssize_t sheet) noexcept nogil:
    cdef RowTile tile = job.blank
    cdef const RowAxis* axis
    cdef Py_ssize_t index
    cdef int i
    for i in range(tile.problem.ndim - 1, -1, -1):
        axis = &tile.problem.axes[i]
        sheet, index = sheet // axis.extent, sheet % axis.extent
        tile.x.data += index * axis.x
        tile.out.data += index * axis.out
        tile.number += index * axis.number
    return tile


cdef void run_tile(
    const RowJob* job, RowTile* tile, Py_ssize_t row, Py_ssize_t segment
) noexcept nogil:
    """`row` counts through all the sheets."""
    if not reduces(tile.problem.function):
        job.kernels.normalise(tile)
    elif job.is_joining:
        tile.x, tile.length = starting_at(job.partials, row, 0), job.plan.segments
        job.kernels.join(tile)
    else:
        if job.plan.segments > 1:
            tile.x = starting_at(tile.x, 0, segment * job.plan.segment)
            tile.length = min(job.plan.segment, tile.length - segment * job.plan.segment)
            tile.out, tile.is_partial = starting_at(job.partials, row, segment), True
        job.kernels.reduce(tile)


cdef void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    cdef const RowProblem* problem = job.blank.problem
    cdef Py_ssize_t segments = 1 if job.is_joining else job.plan.segments
    cdef Py_ssize_t units = job.sheets * job.sheet_tiles * segments
    cdef Py_ssize_t unit = share_start(units, job.plan.shares, share)
    cdef Py_ssize_t end = share_start(units, job.plan.shares, share + 1)
    cdef Py_ssize_t segment = unit % segments, sheet = unit // segments // job.sheet_tiles
    cdef Py_ssize_t row = unit // segments % job.sheet_tiles * job.plan.tile, unpolled = 0
    cdef RowTile whole = sheet_of(job, sheet), tile
    for _ in range(unit, end):
        tile = whole
        tile.x, tile.out = starting_at(whole.x, row, 0), starting_at(whole.out, row, 0)
        tile.number += row * problem.rows.number
        tile.rows = min(job.plan.tile, problem.rows.extent - row)
        tile.scratch += core * job.scratch_bytes
        run_tile(job, &tile, sheet * problem.rows.extent + row, segment)
        unpolled += tile.rows * (tile.length + 1)
        if unpolled >= POLL_ELEMENTS:
            unpolled = 0
            if interrupted(problem.watch):
                return
        segment += 1
        if segment == segments:
            segment, row = 0, row + job.plan.tile
        if row >= problem.rows.extent:
            row, sheet = 0, sheet + 1
            whole = sheet_of(job, sheet)


cdef size_t staged_bytes(const Vector* vector, Format real, Py_ssize_t length) noexcept nogil:
    if vector.data == NULL or (vector.format == real and vector.step == item_size(real)):
        return 0
    return round_up(length * item_size(real), CACHE_LINE)


cdef void stage_parameters(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const RowJob* job = <RowJob*>context
    cdef const RowProblem* problem = job.blank.problem
    if job.blank.weight != problem.weight.data:
        job.kernels.read_vector(<void*>job.blank.weight, &problem.weight, problem.length)
    if job.blank.bias != problem.bias.data:
        job.kernels.read_vector(<void*>job.blank.bias, &problem.bias, problem.length)


cdef extern Status tw_private_rows(const RowProblem* problem, const RowPlan* plan) noexcept nogil:
    cdef Py_ssize_t size = real_bytes(problem.out.format), sheets = row_sizes(problem).sheets
    cdef Py_ssize_t rows = sheets * problem.rows.extent
    cdef Format real = FLOAT64 if size == 8 else FLOAT32
    cdef size_t weight_bytes = staged_bytes(&problem.weight, real, problem.length)
    cdef size_t bias_bytes = staged_bytes(&problem.bias, real, problem.length)
    cdef size_t partial_bytes = rows * plan.segments * size if plan.segments > 1 else 0
    cdef RowJob job
    cdef Status status
    cdef char* shared
    if rows == 0:
        return OK
    job.kernels, job.plan, job.is_joining = row_kernels(real), plan[0], False
    job.sheets, job.sheet_tiles = sheets, ceil_div(problem.rows.extent, plan.tile)
    job.blank = RowTile(
        problem, problem.x, problem.out, plan.tile, problem.length, 0, problem.weight.data,
        problem.bias.data, False, NULL,
    )
    job.scratch_bytes = round_up(job.kernels.row_scratch(&job.blank), CACHE_LINE)
    job.blank.scratch = borrow_scratch(
        plan.cores * job.scratch_bytes + weight_bytes + bias_bytes + partial_bytes
    )
    if job.blank.scratch == NULL:
        return OUT_OF_MEMORY
    shared = job.blank.scratch + plan.cores * job.scratch_bytes
    job.partials = Matrix(shared, plan.segments * size, size, real)
    if weight_bytes:
        job.blank.weight = shared
    if bias_bytes:
        job.blank.bias = shared + weight_bytes
    if weight_bytes or bias_bytes:
        run_shares(1, 1, stage_parameters, &job, NULL)
    status = run_shares(plan.shares, plan.cores, walk_share, &job, problem.watch)
    if status == OK and plan.segments > 1:
        job.is_joining, job.plan.shares = True, 1
        status = run_shares(1, 1, walk_share, &job, problem.watch)
    return_scratch(job.blank.scratch)
    return status
