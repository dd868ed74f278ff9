"""Runs BorderAlign's plans."""

from math.feature_map cimport FeatureMap
from roi.problem cimport BACKWARD, SAMPLES, BorderProblem, BorderValues, BoxSurvey
from roi.tile cimport BorderKernels, Tile, blank_tile, kernels_for
from roi.walk cimport (
    Walk, expect_full_slabs, memory_bytes, run_pass, share_faults, share_gradient_faults,
)
from runtime cimport (
    INVALID_ARGUMENT, OK, OUT_OF_MEMORY, Status, borrow_scratch, return_scratch, run_shares,
)
from runtime.formats cimport item_size
from tiling.border cimport PACKED, SLIDING, BorderPlan
from tiling.slabs cimport Slabs


cdef struct Measuring:
    Tile tile
    BoxSurvey* survey


cdef void measure_boxes(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const Measuring* job = <const Measuring*>context
    job.survey[0] = kernels_for(job.tile.features).border.survey(&job.tile)


cdef extern Status tw_private_measure_border(
    const BorderProblem* problem, BoxSurvey* survey
) noexcept nogil:
    cdef const FeatureMap* features = &problem.features
    cdef Measuring job = Measuring(
        blank_tile(features, problem.watch, Slabs(0, 0, 0, 0, 0, 0, 0)), survey
    )
    job.tile.border, survey[0] = problem, BoxSurvey(0, 0)
    if problem.which == SAMPLES or 0 in (features.images, features.channels, problem.box_count):
        return OK
    return run_shares(1, 1, measure_boxes, &job, problem.watch)


cdef Status share_value_faults(const Walk* walk, const BorderValues* values) noexcept nogil:
    """In place, cores take different sides or channels of the same boxes, and so share pages."""
    cdef const BorderProblem* problem = walk.blank.border
    cdef Py_ssize_t box = 4 * problem.features.channels * item_size(values.format)
    if values.data == NULL or values.box != box or values.image != problem.box_count * box:
        return OK
    return share_faults(walk, values.data, problem.features.images * values.image)


cdef Status forward(Walk* walk, const BorderKernels* kernels) noexcept nogil:
    cdef const BorderProblem* problem = walk.blank.border
    cdef const BorderPlan* plan = walk.blank.border_plan
    cdef Py_ssize_t units = problem.box_count * (4 if plan.sharing.by_side else 1)
    # A window lives only as long as its tile, so a share that slides is not cut into tiles.
    cdef Py_ssize_t tile_units = units if plan.path == SLIDING else plan.sharing.box_tile
    cdef Status status = OK
    if not plan.slabs.packed_bytes:
        status = share_value_faults(walk, &problem.values)
        status = status or share_value_faults(walk, &problem.argmax)
    while status == OK and walk.slabs > 0:
        if plan.path == PACKED:
            status = run_pass(walk, kernels.pack, problem.features.height, problem.features.height)
        status = status or run_pass(walk, kernels.forward, units, tile_units)
        walk.first_slab += walk.slabs
        walk.slabs = min(plan.sharing.wave, plan.slabs.total - walk.first_slab)
    return status


cdef Status check_argmax(Walk walk, const BorderKernels* kernels) noexcept nogil:
    """Takes all channels together, so that it reads long runs in either layout."""
    cdef const BorderProblem* problem = walk.blank.border
    walk.blank.slabs.channels, walk.slabs = problem.features.channels, problem.features.images
    walk.blank.slabs.packed_bytes = 0
    return run_pass(&walk, kernels.check_argmax, problem.box_count, problem.box_count)


cdef Status backward(
    const Walk* walk, const BorderKernels* kernels, bint* bad_argmax
) noexcept nogil:
    cdef Status status = check_argmax(walk[0], kernels)
    bad_argmax[0] = status == INVALID_ARGUMENT
    status = status or share_gradient_faults(walk)
    return status or run_pass(walk, kernels.backward, walk.blank.slabs.bands, 1)


cdef extern Status tw_private_border(
    const BorderProblem* problem, const BorderPlan* plan, bint* bad_argmax
) noexcept nogil:
    cdef const BorderKernels* kernels = &kernels_for(&problem.features).border
    cdef bint is_backward = problem.which == BACKWARD
    cdef Walk walk = Walk(
        blank_tile(&problem.features, problem.watch, plan.slabs), plan.sharing.cores,
        plan.sharing.shares, 0, plan.sharing.wave, NULL, 0, is_backward or plan.path == SLIDING,
    )
    cdef Status status
    if plan.slabs.total == 0 or (problem.box_count == 0 and not is_backward):
        return OK
    walk.blank.border, walk.blank.border_plan = problem, plan
    walk.scratch_bytes = kernels.scratch_bytes(&walk.blank)
    walk.memory = borrow_scratch(memory_bytes(&walk))
    if walk.memory == NULL:
        return OUT_OF_MEMORY
    expect_full_slabs(&walk)
    status = backward(&walk, kernels, bad_argmax) if is_backward else forward(&walk, kernels)
    return_scratch(walk.memory)
    return status
