"""Runs BorderAlign's plans: each core takes an even share of the units, a tile at a time."""

from libc.stdlib cimport free

from border.problem cimport MAX_POOL_SIZE
from border.tile cimport BorderKernels, Tile, TileKernel
from runtime cimport (
    BORDER, INVALID_ARGUMENT, OK, OUT_OF_MEMORY, Status, allocate_aligned, caches, interrupted,
    kernels_of, run_shares, usable_threads,
)
from runtime.flags cimport raise_flag

include "border/sizes.pxi"

cdef struct Job:
    const BorderProblem* problem
    const BorderKernels* kernels
    Plan plan
    Tile blank  # what all tiles have in common
    char* memory  # each core's scratch, then the packed slabs
    size_t scratch_bytes
    bint slab_per_core
    Py_ssize_t first_slab, slabs  # the wave in hand

# One kernel, run over every slab of the wave.
cdef struct Pass:
    const Job* job
    TileKernel kernel
    Py_ssize_t slab_units, tile_units
    int stopped


cdef Status prepare(
    Job* job, const BorderProblem* problem, Plan plan, bint slab_per_core
) noexcept nogil:
    cdef Py_ssize_t packed = plan.cores if slab_per_core else plan.wave
    job.problem = problem
    job.kernels = <const BorderKernels*>kernels_of(BORDER, item_size(problem.features.format) == 8)
    job.plan = plan
    job.blank = Tile(
        problem, plan.channel_block, plan.box_tile, plan.lines, plan.strip_cells, plan.row_pixels,
        0, 0, 0, 0, 0, NULL, NULL,
    )
    job.slab_per_core = slab_per_core
    job.first_slab = 0
    job.slabs = plan.wave
    job.scratch_bytes = job.kernels.scratch_bytes(&job.blank)
    job.memory = <char*>allocate_aligned(plan.cores * job.scratch_bytes + packed * plan.slab_bytes)
    return OUT_OF_MEMORY if job.memory == NULL else OK


cdef void walk_share(void* context, Py_ssize_t core) noexcept nogil:
    cdef Pass* current = <Pass*>context
    cdef const Job* job = current.job
    cdef const Plan* plan = &job.plan
    cdef Py_ssize_t blocks = ceil_div(job.problem.channels, plan.channel_block)
    cdef Py_ssize_t units = job.slabs * current.slab_units, slab
    cdef Py_ssize_t unit = share_start(units, plan.cores, core)
    cdef Py_ssize_t end = share_start(units, plan.cores, core + 1)
    cdef char* packed = job.memory + plan.cores * job.scratch_bytes
    cdef Tile tile = job.blank
    tile.scratch = job.memory + core * job.scratch_bytes
    while unit < end and not interrupted(job.problem.watch):
        slab = unit // current.slab_units
        if plan.slab_bytes:
            tile.slab = packed + (core if job.slab_per_core else slab) * plan.slab_bytes
        tile.image = (job.first_slab + slab) // blocks
        tile.channel = (job.first_slab + slab) % blocks * plan.channel_block
        tile.channels = min(plan.channel_block, job.problem.channels - tile.channel)
        tile.first = unit % current.slab_units
        tile.count = min(current.tile_units, current.slab_units - tile.first, end - unit)
        if not current.kernel(&tile):
            raise_flag(&current.stopped)
            return
        unit += tile.count


cdef Status run_pass(
    const Job* job, TileKernel kernel, Py_ssize_t slab_units, Py_ssize_t tile_units
) noexcept nogil:
    cdef Pass current = Pass(job, kernel, slab_units, tile_units, False)
    cdef Status status = run_shares(job.plan.cores, walk_share, &current, job.problem.watch)
    return INVALID_ARGUMENT if status == OK and current.stopped else status


cdef Status forward(const BorderProblem* problem, bint keep_samples) noexcept nogil:
    cdef Job job
    cdef Status status
    cdef TileKernel kernel
    if not 1 <= problem.pool_size <= MAX_POOL_SIZE:
        return INVALID_ARGUMENT
    if problem.images == 0 or problem.channels == 0 or problem.box_count == 0:
        return OK
    status = prepare(
        &job, problem, plan_forward(sizes_of(problem), usable_threads(), caches().l1), False
    )
    kernel = job.kernels.sample if keep_samples else job.kernels.pool
    while status == OK and job.slabs > 0:
        if job.plan.slab_bytes:
            status = run_pass(&job, job.kernels.pack, problem.height, problem.height)
        if status == OK:
            status = run_pass(&job, kernel, problem.box_count, job.plan.box_tile)
        job.first_slab += job.slabs
        job.slabs = min(job.plan.wave, job.plan.slabs - job.first_slab)
    free(job.memory)
    return status


cdef extern Status tw_private_border_align(const BorderProblem* problem) noexcept nogil:
    return forward(problem, False)


cdef extern Status tw_private_border_samples(const BorderProblem* problem) noexcept nogil:
    return forward(problem, True)


cdef Status check_argmax(Job job) noexcept nogil:
    """Takes all channels together, so that it reads long runs in either layout."""
    job.plan.channel_block, job.slabs = job.problem.channels, job.problem.images
    job.plan.slab_bytes = 0
    return run_pass(&job, job.kernels.check_argmax, job.problem.box_count, job.problem.box_count)


cdef extern Status tw_private_border_align_backward(const BorderProblem* problem) noexcept nogil:
    cdef Job job
    cdef Status status
    if not 1 <= problem.pool_size <= MAX_POOL_SIZE:
        return INVALID_ARGUMENT
    if problem.images == 0 or problem.channels == 0:
        return OK
    status = prepare(&job, problem, plan_backward(sizes_of(problem), usable_threads()), True)
    if status == OK:
        status = check_argmax(job)
    if status == OK and problem.height and problem.width:
        status = run_pass(&job, job.kernels.backward, 1, 1)
    free(job.memory)
    return status
