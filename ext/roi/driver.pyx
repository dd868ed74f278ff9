"""Runs BorderAlign's plans: the units are shared evenly, and each share walked a tile at a time."""

from roi.problem cimport BACKWARD, SAMPLES, BorderProblem
from roi.tile cimport BorderKernels, BoxTile, TileKernel, border_kernels
from runtime cimport (
    INVALID_ARGUMENT, OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch,
    run_shares,
)
from runtime.flags cimport raise_flag
from tiling.arithmetic cimport ceil_div, share_start
from tiling.border cimport BorderPlan

cdef struct BorderJob:
    const BorderProblem* problem
    const BorderKernels* kernels
    BorderPlan plan
    BoxTile blank  # what all tiles have in common
    char* memory  # each core's scratch, then the packed slabs
    size_t scratch_bytes
    Py_ssize_t first_slab, slabs  # the wave in hand

# One kernel, run over every slab of the wave.
cdef struct Pass:
    const BorderJob* job
    TileKernel kernel
    Py_ssize_t slab_units, tile_units
    int stopped


cdef void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef Pass* current = <Pass*>context
    cdef const BorderJob* job = current.job
    cdef const BorderPlan* plan = &job.plan
    cdef Py_ssize_t blocks = ceil_div(job.problem.channels, plan.slabs.channels)
    cdef Py_ssize_t units = job.slabs * current.slab_units, slab
    cdef Py_ssize_t unit = share_start(units, plan.shares, share)
    cdef Py_ssize_t end = share_start(units, plan.shares, share + 1)
    cdef char* packed = job.memory + plan.cores * job.scratch_bytes
    cdef BoxTile tile = job.blank
    tile.scratch = job.memory + core * job.scratch_bytes
    while unit < end and not interrupted(job.problem.watch):
        slab = unit // current.slab_units
        if plan.slabs.packed_bytes:
            tile.slab = packed + plan.slabs.packed_bytes * (
                core if job.problem.which == BACKWARD else slab
            )
        tile.image = (job.first_slab + slab) // blocks
        tile.channel = (job.first_slab + slab) % blocks * plan.slabs.channels
        tile.channels = min(plan.slabs.channels, job.problem.channels - tile.channel)
        tile.first = unit % current.slab_units
        tile.count = min(current.tile_units, current.slab_units - tile.first, end - unit)
        if not current.kernel(&tile):
            raise_flag(&current.stopped)
            return
        unit += tile.count


cdef Status run_pass(
    const BorderJob* job, TileKernel kernel, Py_ssize_t slab_units, Py_ssize_t tile_units
) noexcept nogil:
    cdef Pass current = Pass(job, kernel, slab_units, tile_units, False)
    cdef Status status = run_shares(
        job.plan.shares, job.plan.cores, walk_share, &current, job.problem.watch
    )
    return INVALID_ARGUMENT if status == OK and current.stopped else status


cdef Status forward(BorderJob* job) noexcept nogil:
    cdef const BorderProblem* problem = job.problem
    cdef TileKernel kernel = job.kernels.sample if problem.which == SAMPLES else job.kernels.pool
    cdef Status status = OK
    while status == OK and job.slabs > 0:
        if job.plan.slabs.packed_bytes:
            status = run_pass(job, job.kernels.pack, problem.height, problem.height)
        if status == OK:
            status = run_pass(job, kernel, problem.box_count, job.plan.box_tile)
        job.first_slab += job.slabs
        job.slabs = min(job.plan.wave, job.plan.slabs.total - job.first_slab)
    return status


cdef Status check_argmax(BorderJob job) noexcept nogil:
    """Takes all channels together, so that it reads long runs in either layout."""
    job.plan.slabs.channels, job.slabs = job.problem.channels, job.problem.images
    job.plan.slabs.packed_bytes = 0
    return run_pass(&job, job.kernels.check_argmax, job.problem.box_count, job.problem.box_count)


cdef Status backward(const BorderJob* job) noexcept nogil:
    cdef Status status = check_argmax(job[0])
    if status == OK and job.problem.height and job.problem.width:
        status = run_pass(job, job.kernels.backward, 1, 1)
    return status


cdef extern Status tw_private_border(
    const BorderProblem* problem, const BorderPlan* plan
) noexcept nogil:
    cdef bint is_backward = problem.which == BACKWARD
    cdef Py_ssize_t packed = (plan.cores if is_backward else plan.wave) * plan.slabs.packed_bytes
    cdef BorderJob job
    cdef Status status
    if plan.slabs.total == 0 or (problem.box_count == 0 and not is_backward):
        return OK
    job.problem, job.kernels, job.plan = problem, border_kernels(problem), plan[0]
    job.blank = BoxTile(
        problem, plan.slabs.channels, plan.box_tile, plan.lines, plan.strip_cells,
        plan.slabs.row_pixels, 0, 0, 0, 0, 0, NULL, NULL,
    )
    job.first_slab, job.slabs = 0, plan.wave
    job.scratch_bytes = job.kernels.scratch_bytes(&job.blank)
    job.memory = borrow_scratch(plan.cores * job.scratch_bytes + packed)
    if job.memory == NULL:
        return OUT_OF_MEMORY
    status = backward(&job) if is_backward else forward(&job)
    return_scratch(job.memory)
    return status
