"""Runs BorderAlign's plans."""

from roi.problem cimport BACKWARD, SAMPLES, BorderProblem
from roi.tile cimport BorderKernels, TileKernel, blank_tile, kernels_for
from roi.walk cimport Walk, expect_full_slabs, memory_bytes, run_pass
from runtime cimport OK, OUT_OF_MEMORY, Status, borrow_scratch, return_scratch
from tiling.border cimport BorderPlan


cdef Status forward(Walk* walk, const BorderKernels* kernels) noexcept nogil:
    cdef const BorderProblem* problem = walk.blank.border
    cdef const BorderPlan* plan = walk.blank.border_plan
    cdef TileKernel kernel = kernels.sample if problem.which == SAMPLES else kernels.pool
    cdef Py_ssize_t units = problem.box_count * (1 if plan.slabs.packed_bytes else 4)
    cdef Status status = OK
    while status == OK and walk.slabs > 0:
        if plan.slabs.packed_bytes:
            status = run_pass(walk, kernels.pack, problem.features.height, problem.features.height)
        if status == OK:
            status = run_pass(walk, kernel, units, plan.box_tile)
        walk.first_slab += walk.slabs
        walk.slabs = min(plan.wave, plan.slabs.total - walk.first_slab)
    return status


cdef Status check_argmax(Walk walk, const BorderKernels* kernels) noexcept nogil:
    """Takes all channels together, so that it reads long runs in either layout."""
    cdef const BorderProblem* problem = walk.blank.border
    walk.blank.slabs.channels, walk.slabs = problem.features.channels, problem.features.images
    walk.blank.slabs.packed_bytes = 0
    return run_pass(&walk, kernels.check_argmax, problem.box_count, problem.box_count)


cdef Status backward(const Walk* walk, const BorderKernels* kernels) noexcept nogil:
    cdef Status status = check_argmax(walk[0], kernels)
    return run_pass(walk, kernels.backward, walk.blank.slabs.bands, 1) if status == OK else status


cdef extern Status tw_private_border(
    const BorderProblem* problem, const BorderPlan* plan
) noexcept nogil:
    cdef const BorderKernels* kernels = &kernels_for(&problem.features).border
    cdef bint is_backward = problem.which == BACKWARD
    cdef Walk walk = Walk(
        blank_tile(&problem.features, problem.watch, plan.slabs), plan.cores, plan.shares, 0,
        plan.wave, NULL, 0, is_backward,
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
    status = backward(&walk, kernels) if is_backward else forward(&walk, kernels)
    return_scratch(walk.memory)
    return status
