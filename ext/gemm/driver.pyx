"""Runs a plan of matrix multiply: shares, their regions, and each region's blocks along k."""

from elementwise.problem cimport elementwise_kernels
from gemm.block cimport CHAIN, Ahead, Block, GemmKernels, Multiply, packed_panel, panel_width
from gemm.job cimport (
    GemmJob, Item, activate, move_along, move_to, run_interleaved, scratch_matrix, scratch_size,
)
from gemm.problem cimport NO_ACTIVATION, RELU, Arranged, GemmProblem, StackAxis, transpose_problem
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at, transposed
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch, run_shares,
)
from runtime.formats cimport FLOAT32, FLOAT64, item_size
from tiling.arithmetic cimport ceil_div, share_start
from tiling.gemm cimport NEXT_A, NEXT_B, GemmPlan
from tiling.gemm_paths cimport INTERLEAVED, PAIRS, SPLIT, SPREAD, STREAM, uses_slices
from tiling.machine cimport CACHE_LINE

cdef extern from * nogil:
    double sqrt "__builtin_sqrt"(double x)

cdef enum:
    STACK_SCRATCH = 16 * 1024
    FMAS_BETWEEN_POLLS = 1 << 22

cdef struct Span:
    Py_ssize_t start, stop

# What one thread knows while it walks its share.
cdef struct GemmWalk:
    const GemmJob* job
    Multiply multiply
    Span rows, columns
    Item item
    char* packed_a
    char* packed_b
    char* sums
    char* staged_addend
    Block block
    Py_ssize_t unpolled_fmas


cdef inline Span span_of(
    Py_ssize_t size, Py_ssize_t unit, Py_ssize_t shares, Py_ssize_t* index
) noexcept nogil:
    """Takes one coordinate of the grid off a share's index."""
    cdef Py_ssize_t units, place
    if shares == 1:
        return Span(0, size)
    units, place = ceil_div(size, unit), index[0] % shares
    index[0] //= shares
    return Span(
        share_start(units, shares, place) * unit,
        min(share_start(units, shares, place + 1) * unit, size),
    )


cdef inline Py_ssize_t triangle_start(
    const GemmJob* job, Py_ssize_t share, Py_ssize_t shares
) noexcept nogil:
    """The first row of a share, if each is to have as much of the lower triangle."""
    cdef Py_ssize_t unit = job.kernels.shape.row_unit, m = job.problem.m
    return min(<Py_ssize_t>(ceil_div(m, unit) * sqrt(<double>share / shares)) * unit, m)


cdef inline bint must_stop(GemmWalk* walk) noexcept nogil:
    cdef const Block* block = &walk.block
    walk.unpolled_fmas += (block.rows + 8) * (block.columns + 8) * (block.depth + 8)
    if walk.unpolled_fmas < FMAS_BETWEEN_POLLS:
        return False
    walk.unpolled_fmas = 0
    return interrupted(walk.job.problem.watch)


cdef inline Matrix stage(
    const GemmJob* job, char* scratch, Py_ssize_t row_step, Matrix source, Py_ssize_t rows,
    Py_ssize_t columns,
) noexcept nogil:
    """A copy of `source` in contiguous rows of the type of the sum."""
    if source.row_step == 0:
        rows, row_step = 1, 0
    cdef Panels to = Panels(scratch, row_step, PANEL_BYTES)
    job.kernels.read(&to, &source, rows, columns)
    return scratch_matrix(job, scratch, row_step)


cdef void widen_packed(GemmWalk* walk, Panels to, Py_ssize_t p, Py_ssize_t column) noexcept nogil:
    cdef const GemmJob* job = walk.job
    cdef Py_ssize_t width = panel_width(job.problem.b.format), done = 0
    cdef Matrix panel
    while done < walk.block.columns:
        panel = packed_panel(job.problem.packed, p, column + done)
        job.kernels.read(&to, &panel, walk.block.depth, min(width, walk.block.columns - done))
        to.data += width // panel_width(job.real_format) * to.panel_step
        done += width


cdef Ahead next_b(const GemmWalk* walk, Py_ssize_t p, Py_ssize_t column) noexcept nogil:
    """The block of b that follows the one at `p` and `column`."""
    cdef const GemmJob* job = walk.job
    cdef Py_ssize_t depth, columns
    cdef Matrix b
    p += job.plan.kc
    if p >= job.problem.k:
        p, column = 0, column + job.plan.nc
    depth = min(job.plan.kc, job.problem.k - p)
    columns = min(job.plan.nc, walk.columns.stop - column)
    if columns <= 0:
        return Ahead(NULL, 0, 0, 0)
    if job.problem.packed != NULL:
        b = packed_panel(job.problem.packed, p, column)
        return Ahead(b.data, 1, depth * columns * b.column_step, 0)
    b = starting_at(walk.item.b, p, column)
    return Ahead(b.data, depth, columns * b.column_step, b.row_step)


cdef Ahead next_a(const GemmWalk* walk, Py_ssize_t row, Py_ssize_t p) noexcept nogil:
    """The rows of a, yet to be packed, that follow those at `row` and `p`."""
    cdef Matrix a = starting_at(walk.item.a, row + walk.block.rows, p)
    cdef Py_ssize_t size = item_size(a.format), rows = walk.block.rows, depth = walk.block.depth
    if a.column_step == size:
        return Ahead(a.data, rows, depth * size, a.row_step)
    return Ahead(a.data, depth if a.row_step == size else 0, rows * size, a.column_step)


cdef inline void prepare_b(
    GemmWalk* walk, Py_ssize_t row, Py_ssize_t p, Py_ssize_t column
) noexcept nogil:
    cdef const GemmJob* job = walk.job
    cdef Block* block = &walk.block
    cdef Panels to = Panels(walk.packed_b, PANEL_BYTES, job.plan.panel_step)
    if job.problem.packed != NULL:
        block.b = packed_panel(job.problem.packed, p, column)
        block.panel_step = block.depth * block.b.row_step
    else:
        block.b = starting_at(walk.item.b, p, column)
        block.panel_step = panel_width(job.real_format) * block.b.column_step
    if job.plan.prefetch == NEXT_B:
        block.ahead = next_b(walk, p, column)
    if job.plan.scratch.b == 0:
        return
    if job.plan.keep_b:
        to.data += p // CHAIN * ceil_div(job.plan.nc, panel_width(job.real_format)) * to.panel_step
    if row == walk.rows.start or not job.plan.keep_b:
        if block.paired:
            job.kernels.pair_b(&to, block.b.data, block.depth, block.columns)
        elif job.problem.packed != NULL:
            widen_packed(walk, to, p, column)
        else:
            job.kernels.read(&to, &block.b, block.depth, block.columns)
    block.b = scratch_matrix(job, to.data, to.row_step)
    block.panel_step = to.panel_step


cdef inline void multiply_rows(
    GemmWalk* walk, Py_ssize_t row, Py_ssize_t p, Py_ssize_t column, char* sums
) noexcept nogil:
    """Runs some rows of a past the prepared block of b. `sums` has their earlier chains."""
    cdef const GemmJob* job = walk.job
    cdef const GemmPlan* plan = job.plan
    cdef Block* block = &walk.block
    cdef bint last = p + block.depth == job.problem.k
    cdef Matrix out = starting_at(walk.item.out, row, column), paired
    cdef Panels panels
    block.a = starting_at(walk.item.a, row, p)
    if plan.scratch.a and uses_slices(plan.path):
        panels = Panels(walk.packed_a, PANEL_BYTES, block.rows * PANEL_BYTES)
        job.kernels.read(&panels, &block.a, block.rows, block.depth)
        block.a.data = panels.data
    elif plan.scratch.a:
        if block.paired:
            paired = scratch_matrix(job, walk.packed_a, plan.a_step)
            job.kernels.pair_a(&paired, &block.a, block.rows, block.depth)
            block.a = paired
        else:
            block.a = stage(job, walk.packed_a, plan.a_step, block.a, block.rows, block.depth)
        if plan.prefetch == NEXT_A:
            block.ahead = next_a(walk, row, p)
    block.partial = scratch_matrix(job, sums if p else NULL, plan.sums_step)
    block.totals = scratch_matrix(job, sums, plan.sums_step)
    block.out = block.totals if plan.stage_out or not last else out
    block.finishes = last
    if last and job.problem.addend.data != NULL:
        block.addend = starting_at(job.problem.addend, row, column)
        if plan.scratch.addend:
            block.addend = stage(
                job, walk.staged_addend, plan.sums_step, block.addend, block.rows, block.columns
            )
    walk.multiply(block)
    if last and job.function != NULL:
        activate(job.function, &block.out, block.rows, block.columns)
    if last and plan.stage_out:
        job.kernels.write(&out, &block.out, block.rows, block.columns)
    if last and plan.mirror and column < row:
        out = transposed(starting_at(walk.item.out, column, row))
        job.kernels.write(&out, &block.out, block.rows, min(block.columns, row - column))


cdef inline bint multiply_region(GemmWalk* walk, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Returns whether to go on, as the functions below do."""
    cdef const GemmPlan* plan = walk.job.plan
    cdef Py_ssize_t k = walk.job.problem.k, rows = min(plan.mc, walk.rows.stop - row), p = 0, done
    cdef Py_ssize_t sums_step = plan.sums_step if plan.scratch.sums else 0
    cdef Py_ssize_t columns = min(plan.nc, walk.columns.stop - column)
    cdef Matrix a
    if plan.mirror:
        columns = min(columns, row + rows - column)
        if columns <= 0:
            return True
    while True:  # once even if k is 0, to write beta * addend
        walk.block.depth, walk.block.columns = min(plan.kc, k - p), columns
        if plan.path == PAIRS:
            a = starting_at(walk.item.a, row, p)
            walk.block.paired = walk.job.kernels.pairs_are_exact(
                &a, rows, walk.block.depth, walk.job.problem.packed.least_exponent
            )
        prepare_b(walk, row, p, column)
        done = 0
        while done < rows:
            walk.block.rows = min(plan.a_rows, rows - done)
            if plan.mirror:  # as far as the square that these rows have on the diagonal
                walk.block.columns = min(columns, row + done + walk.block.rows - column)
            if walk.block.columns > 0:
                multiply_rows(walk, row + done, p, column, walk.sums + done * sums_step)
                if must_stop(walk):
                    return False
            done += plan.a_rows
        p += plan.kc
        if p >= k:
            return True


cdef bint multiply_item(GemmWalk* walk) noexcept nogil:
    cdef Py_ssize_t row, column = walk.columns.start
    while column < walk.columns.stop:
        row = walk.rows.start
        while row < walk.rows.stop:
            if not multiply_region(walk, row, column):
                return False
            row += walk.job.plan.mc
        column += walk.job.plan.nc
    return True


cdef bint multiply_run(GemmWalk* walk, StackAxis axis, Py_ssize_t count) noexcept nogil:
    """Successive items along the innermost axis of the stack."""
    cdef const GemmJob* job = walk.job
    cdef Block* block = &walk.block
    while count:
        axis.size = min(count, job.plan.items_at_a_time)
        if axis.size > 1:
            block.rows, block.columns, block.depth = job.problem.m, job.problem.n, job.problem.k
            block.a, block.b, block.out = walk.item.a, walk.item.b, walk.item.out
            block.addend, block.panel_step = job.problem.addend, PANEL_BYTES
            job.kernels.stack(block, &axis)
            if must_stop(walk):
                return False
        elif not multiply_item(walk):
            return False
        move_along(&walk.item, &axis, axis.size)
        count -= axis.size
    return True


cdef void multiply_share(void* context, Py_ssize_t index, Py_ssize_t core) noexcept nogil:
    cdef const GemmJob* job = <const GemmJob*>context
    cdef const GemmProblem* p = job.problem
    cdef const GemmPlan* plan = job.plan
    cdef Span items
    cdef Py_ssize_t count
    cdef GemmWalk walk
    walk.job, walk.unpolled_fmas = job, 0
    walk.multiply = job.kernels.tiles
    if uses_slices(plan.path):
        walk.multiply = job.kernels.stream if plan.path == STREAM else job.kernels.columns
    walk.packed_a = job.scratch + core * scratch_size(&plan.scratch)
    walk.packed_b = walk.packed_a + plan.scratch.a
    walk.sums = walk.packed_b + plan.scratch.b
    walk.staged_addend = walk.sums + plan.scratch.sums
    walk.block.chains = walk.staged_addend + plan.scratch.addend
    walk.block.padded = plan.scratch.b != 0 or p.packed != NULL
    walk.block.addend.data, walk.block.paired = NULL, False
    walk.block.ahead.runs = 0
    walk.block.group, walk.block.spread = plan.group, plan.path == SPREAD
    walk.block.alpha, walk.block.beta, walk.block.relu = p.alpha, p.beta, p.activation == RELU
    walk.columns = span_of(p.n, plan.grid.column_unit, plan.grid.columns, &index)
    if plan.mirror:
        walk.rows.start = triangle_start(job, index % plan.grid.rows, plan.grid.rows)
        walk.rows.stop = triangle_start(job, index % plan.grid.rows + 1, plan.grid.rows)
        index //= plan.grid.rows
    else:
        walk.rows = span_of(p.m, job.kernels.shape.mr, plan.grid.rows, &index)
    items = span_of(job.items, 1, plan.grid.items, &index)
    if p.stack_rank == 0:
        move_to(&walk.item, job, 0)
        multiply_item(&walk)
        return
    while items.start < items.stop:
        move_to(&walk.item, job, items.start)
        count = min(items.stop - items.start, job.stack[0].size - items.start % job.stack[0].size)
        if not multiply_run(&walk, job.stack[0], count):
            return
        items.start += count


cdef extern Status tw_private_gemm(Arranged* arranged, const GemmPlan* plan) noexcept nogil:
    cdef char small_scratch[STACK_SCRATCH + CACHE_LINE]
    cdef const GemmProblem* problem = &arranged.problem
    cdef bint is_double = problem.out.format == FLOAT64
    cdef Py_ssize_t shares = plan.grid.items * plan.grid.rows * plan.grid.columns
    cdef Py_ssize_t size = plan.cores * scratch_size(&plan.scratch) + plan.scratch.shared
    cdef Status status
    cdef GemmJob job = GemmJob(
        problem, &arranged.stack[0], arranged.items, <const GemmKernels*>arranged.kernels, plan,
        FLOAT64 if is_double else FLOAT32, NULL,
        &small_scratch[-<size_t>small_scratch % CACHE_LINE],
    )
    if job.items == 0:
        return OK
    arranged.items = 0
    if plan.transposed:
        transpose_problem(arranged)
    if problem.activation > NO_ACTIVATION:
        job.function = elementwise_kernels(is_double).tiles[problem.activation].unary
    if size > STACK_SCRATCH:
        job.scratch = borrow_scratch(size)
        if job.scratch == NULL:
            return OUT_OF_MEMORY
    if plan.path == INTERLEAVED or plan.path == SPLIT:
        status = run_interleaved(&job)
    else:
        status = run_shares(shares, plan.cores, multiply_share, &job, problem.watch)
    if size > STACK_SCRATCH:
        return_scratch(job.scratch)
    return status
