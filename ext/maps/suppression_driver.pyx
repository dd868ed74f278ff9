"""Runs non-maximum suppression, on one core, since each box's fate depends on those before it."""

from maps.problem cimport SuppressionProblem
from maps.tile cimport MapKernels, map_kernels, span_at
from runtime cimport OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch, run_shares
from tiling.arithmetic cimport ceil_div

cdef enum:
    POLL_BOXES = 64

cdef struct SuppressionJob:
    const MapKernels* kernels
    const SuppressionProblem* problem
    char* scratch


cdef void walk_boxes(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const SuppressionJob* job = <SuppressionJob*>context
    cdef Py_ssize_t count = job.problem.count, kept = 0, i
    for i in range(ceil_div(count, POLL_BOXES)):
        kept = job.kernels.suppress(job.problem, span_at(i, POLL_BOXES, count), kept, job.scratch)
        if interrupted(job.problem.watch):
            return


cdef extern Status tw_private_suppress(const SuppressionProblem* problem) noexcept nogil:
    cdef SuppressionJob job = SuppressionJob(map_kernels(problem.boxes.format), problem, NULL)
    job.scratch = borrow_scratch(job.kernels.suppression_scratch(problem.count))
    if job.scratch == NULL:
        return OUT_OF_MEMORY
    cdef Status status = run_shares(1, 1, walk_boxes, &job, problem.watch)
    return_scratch(job.scratch)
    return status
