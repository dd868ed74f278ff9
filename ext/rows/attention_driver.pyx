"""Runs attention's plans: a pass over the rows of the mask, then one over tiles of queries."""

from rows.problem cimport (
    MASK, OPERANDS, OUT, AttentionProblem, BatchAxis, K, V, Vector, attention_sizes, head_group,
    masked_queries,
)
from rows.tile cimport PackedKeys, QueryTile, RowKernels, RowSpan, row_kernels
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch, run_shares,
)
from runtime.view cimport MAX_AXES
from tiling.arithmetic cimport ceil_div, round_up, share_start
from tiling.attention cimport AttentionPlan, AttentionSizes
from tiling.machine cimport CACHE_LINE

cdef struct AttentionJob:
    const RowKernels* kernels
    AttentionPlan plan
    AttentionSizes sizes
    QueryTile blank  # what all tiles have in common
    size_t scratch_bytes
    RowSpan* spans  # in C order, over the axes along which the mask varies
    Py_ssize_t span_steps[MAX_AXES]


cdef const char* mask_of_head(const AttentionProblem* problem, Py_ssize_t number) noexcept nogil:
    """`number` counts the heads whose masks differ."""
    cdef const char* data = problem.operands[MASK].data
    cdef const BatchAxis* axis
    cdef int i
    for i in range(problem.ndim, -1, -1):
        axis = &problem.heads if i == problem.ndim else &problem.axes[i]
        if axis.steps[MASK]:
            data += number % axis.extent * axis.steps[MASK]
            number //= axis.extent
    return data


cdef void find_spans(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const AttentionJob* job = <AttentionJob*>context
    cdef const AttentionProblem* problem = job.blank.problem
    cdef Py_ssize_t rows = job.sizes.mask_rows, queries = masked_queries(problem), row, query
    cdef Py_ssize_t first = share_start(rows, job.plan.mask_cores, share)
    cdef char* scratch = job.blank.scratch + core * job.scratch_bytes
    cdef Vector mask = Vector(
        NULL, problem.operands[MASK].column_step, problem.operands[MASK].format
    )
    for row in range(first, share_start(rows, job.plan.mask_cores, share + 1)):
        query = row % queries
        if query % 64 == 0 or row == first:
            if interrupted(problem.watch):
                return
            mask.data = mask_of_head(problem, row // queries)
            mask.data += query * problem.operands[MASK].row_step
        job.spans[row] = job.kernels.find_span(
            &mask, min(query + 1, problem.keys) if problem.causal else problem.keys, scratch
        )
        mask.data += problem.operands[MASK].row_step


cdef void move_to_head(const AttentionJob* job, QueryTile* tile, Py_ssize_t number) noexcept nogil:
    cdef const AttentionProblem* problem = tile.problem
    cdef Py_ssize_t groups = problem.heads.extent // tile.group
    cdef Py_ssize_t head = number % groups * tile.group, span = head * tile.head_spans, index
    cdef int axis, i
    for i in range(OPERANDS):
        index = head // problem.key_group if i == K else head
        index = head // problem.value_group if i == V else index
        tile.operands[i].data = problem.operands[i].data + index * problem.heads.steps[i]
    number //= groups
    for axis in range(problem.ndim - 1, -1, -1):
        number, index = number // problem.axes[axis].extent, number % problem.axes[axis].extent
        span += index * job.span_steps[axis]
        for i in range(OPERANDS):
            tile.operands[i].data += index * problem.axes[axis].steps[i]
    if job.sizes.mask_rows:
        tile.spans = job.spans + span


cdef void walk_queries(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const AttentionJob* job = <AttentionJob*>context
    cdef Py_ssize_t tiles = ceil_div(job.sizes.queries, job.plan.tile), unit
    cdef Py_ssize_t units = job.sizes.heads * tiles
    cdef QueryTile tile = job.blank
    tile.scratch += core * job.scratch_bytes
    share = job.plan.shares - 1 - share  # under a causal mask the last are the longest
    for unit in range(
        share_start(units, job.plan.shares, share), share_start(units, job.plan.shares, share + 1)
    ):
        if interrupted(tile.problem.watch):
            return
        move_to_head(job, &tile, unit // tiles)
        tile.first = unit % tiles * job.plan.tile
        tile.count = min(job.plan.tile, job.sizes.queries - tile.first)
        job.kernels.attend(&tile)


cdef void number_spans(AttentionJob* job) noexcept nogil:
    cdef const AttentionProblem* problem = job.blank.problem
    cdef Py_ssize_t step = masked_queries(problem)
    cdef int axis
    job.blank.query_spans = step > 1
    job.blank.head_spans = step if problem.heads.steps[MASK] else 0
    step = max(step, job.blank.head_spans * problem.heads.extent)
    for axis in range(problem.ndim - 1, -1, -1):
        job.span_steps[axis] = step if problem.axes[axis].steps[MASK] else 0
        step = max(step, job.span_steps[axis] * problem.axes[axis].extent)


cdef extern Status tw_private_attention(
    const AttentionProblem* problem, const AttentionPlan* plan
) noexcept nogil:
    cdef AttentionJob job
    cdef QueryTile* blank = &job.blank
    cdef Status status = OK
    cdef Py_ssize_t i
    job.kernels, job.plan = row_kernels(problem.operands[OUT].format), plan[0]
    job.sizes = attention_sizes(problem)
    if job.sizes.heads == 0 or job.sizes.queries == 0:
        return OK
    blank.problem, blank.spans, blank.group = problem, NULL, head_group(problem)
    blank.capacity, blank.packs, blank.looks_ahead = plan.tile, plan.packs, plan.looks_ahead
    for i in range(OPERANDS):
        blank.operands[i] = problem.operands[i]
    number_spans(&job)
    job.scratch_bytes = round_up(job.kernels.attention_scratch(blank), CACHE_LINE)
    blank.scratch = borrow_scratch(
        plan.cores * job.scratch_bytes + job.sizes.mask_rows * sizeof(RowSpan)
    )
    if blank.scratch == NULL:
        return OUT_OF_MEMORY
    job.spans = <RowSpan*>(blank.scratch + plan.cores * job.scratch_bytes)
    if job.sizes.mask_rows:
        status = run_shares(plan.mask_cores, plan.mask_cores, find_spans, &job, problem.watch)
    for i in range(plan.cores):
        (<PackedKeys*>(blank.scratch + i * job.scratch_bytes))[0] = PackedKeys(NULL, NULL, 0, 0)
    if status == OK:
        status = run_shares(plan.shares, plan.cores, walk_queries, &job, problem.watch)
    return_scratch(blank.scratch)
    return status
