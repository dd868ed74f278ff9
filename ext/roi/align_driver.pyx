"""Runs RoIAlign's plans."""

from libc.stdint cimport uint64_t

from math.feature_map cimport FeatureMap
from roi.problem cimport RoiProblem
from roi.tile cimport AlignKernels, RoiList, Tile, blank_tile, kernels_for
from roi.walk cimport (
    Walk, expect_full_slabs, memory_bytes, run_pass, share_faults, share_gradient_faults,
)
from runtime cimport (
    INVALID_ARGUMENT, OK, OUT_OF_MEMORY, Status, borrow_scratch, return_scratch, run_shares,
)
from runtime.formats cimport item_size
from tiling.arithmetic cimport ceil_div
from tiling.roi cimport WHOLE_ROW_BITS, RoiPlan


cdef void read_rois(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const Tile* tile = <const Tile*>context
    kernels_for(tile.features).align.read_rois(tile)


cdef Status share_bin_faults(const Walk* walk, const RoiProblem* problem) noexcept nogil:
    cdef const FeatureMap* values = &problem.values
    cdef Py_ssize_t bins = problem.sampling.rows * problem.sampling.columns
    if values.image != bins * problem.features.channels * item_size(values.format):
        return OK
    return share_faults(walk, values.data, problem.box_count * values.image)


cdef extern Status tw_private_roi_align(
    const RoiProblem* problem, const RoiPlan* plan, Py_ssize_t* stray
) noexcept nogil:
    cdef const AlignKernels* kernels = &kernels_for(&problem.features).align
    cdef Py_ssize_t boxes = problem.box_count
    cdef RoiList rois = RoiList(problem, plan, NULL, NULL, -1)
    cdef Walk walk = Walk(
        blank_tile(&problem.features, problem.watch, plan.slabs), plan.cores, plan.shares, 0,
        plan.slabs.total, NULL, 0, True,
    )
    walk.blank.rois = &rois
    walk.scratch_bytes = kernels.scratch_bytes(&walk.blank)
    walk.memory = borrow_scratch(
        memory_bytes(&walk) + boxes * (2 * sizeof(uint64_t) + kernels.frame_bytes)
    )
    if walk.memory == NULL:
        return OUT_OF_MEMORY
    if plan.run_bits == WHOLE_ROW_BITS:
        expect_full_slabs(&walk)
    rois.order = <uint64_t*>(walk.memory + memory_bytes(&walk))
    rois.frames = rois.order + 2 * boxes

    cdef Status status = run_shares(1, 1, read_rois, &walk.blank, problem.watch)
    if status == OK and rois.stray >= 0:
        status, stray[0] = INVALID_ARGUMENT, rois.stray
    elif status == OK and problem.backward:
        status = share_gradient_faults(&walk)
        status = status or run_pass(&walk, kernels.backward, plan.slabs.bands, 1)
    elif status == OK:  # slabs are counted by channel alone, since each box names its image
        walk.slabs = ceil_div(problem.features.channels, plan.slabs.channels)
        status = share_bin_faults(&walk, problem) or run_pass(&walk, kernels.pool, boxes, boxes)
    return_scratch(walk.memory)
    return status
