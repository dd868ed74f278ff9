"""Runs the plans of batch norm and group norm: each share walks tiles of channels and pixels."""

from maps.problem cimport NormProblem, run_count
from maps.tile cimport POLL_ELEMENTS, MapKernels, NormTile, Part, map_kernels, span_at
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch, run_shares,
)
from tiling.arithmetic cimport ceil_div, round_up, share_start
from tiling.machine cimport CACHE_LINE
from tiling.maps cimport NormPlan

cdef struct NormJob:
    const MapKernels* kernels
    const NormPlan* plan
    NormTile largest
    Py_ssize_t runs
    Py_ssize_t pixel_tiles, channel_tiles, run_tiles, tiles  # along each axis, and in all
    size_t scratch_bytes  # for each core


cdef void walk_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const NormJob* job = <NormJob*>context
    cdef const NormPlan* plan = job.plan
    cdef const NormProblem* problem = job.largest.problem
    cdef NormTile tile = job.largest
    cdef Py_ssize_t index, rest, unpolled = 0
    tile.scratch += core * job.scratch_bytes
    for index in range(
        share_start(job.tiles, plan.shares, share), share_start(job.tiles, plan.shares, share + 1)
    ):
        tile.pixels = span_at(index % job.pixel_tiles, plan.pixels, problem.pixels)
        rest = index // job.pixel_tiles
        tile.channels = span_at(rest % job.channel_tiles, plan.channels, problem.channels)
        rest //= job.channel_tiles
        tile.runs = span_at(rest % job.run_tiles, plan.runs, job.runs)
        tile.image = rest // job.run_tiles
        job.kernels.normalise(&tile)
        unpolled += tile.channels.count * tile.runs.count * tile.pixels.count
        if unpolled >= POLL_ELEMENTS:
            unpolled = 0
            if interrupted(problem.watch):
                return


cdef extern Status tw_private_channel_norm(
    const NormProblem* problem, const NormPlan* plan
) noexcept nogil:
    cdef NormJob job
    cdef Status status
    job.runs = run_count(problem)
    job.pixel_tiles = ceil_div(problem.pixels, plan.pixels)
    job.channel_tiles = ceil_div(problem.channels, plan.channels)
    job.run_tiles = ceil_div(job.runs, plan.runs)
    job.tiles = problem.images.extent * job.run_tiles * job.channel_tiles * job.pixel_tiles
    if job.tiles == 0:
        return OK
    job.kernels, job.plan = map_kernels(problem.out.format), plan
    job.largest = NormTile(
        problem, 0, Part(0, plan.channels), Part(0, plan.runs), Part(0, plan.pixels), plan.measured,
        NULL,
    )
    job.scratch_bytes = round_up(job.kernels.norm_scratch(&job.largest), CACHE_LINE)
    job.largest.scratch = borrow_scratch(plan.cores * job.scratch_bytes)
    if job.largest.scratch == NULL:
        return OUT_OF_MEMORY
    status = run_shares(plan.shares, plan.cores, walk_share, &job, problem.watch)
    return_scratch(job.largest.scratch)
    return status
