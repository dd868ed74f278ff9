"""Runs a plan that gives each lane a product of its own, for products too small to fill a vector.

A batch of a stack's matrices is copied so that every element becomes a row, with a column for each
matrix; only dot products of contiguous vectors are read in place. One deep product is treated as
the stack of its chains, which are then added in order.
"""

from gemm.block cimport CHAIN, Block
from gemm.job cimport GemmJob, Item, activate, move_along, move_to, scratch_matrix, scratch_size
from gemm.problem cimport RELU, GemmProblem, StackAxis
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at, transposed
from runtime cimport OK, Status, interrupted, run_shares
from runtime.formats cimport item_size
from tiling.arithmetic cimport ceil_div, share_start

# Some of the chains of one deep product, which the cores share.
cdef struct Round:
    const GemmJob* job
    Item item
    Py_ssize_t first, count
    Matrix chains  # a row for each element of the result, and a column for each chain


cdef void copy_batch(
    const GemmJob* job, char* scratch, Matrix first, Py_ssize_t rows, Py_ssize_t columns,
    Py_ssize_t item_step, Py_ssize_t items, bint writing,
) noexcept nogil:
    """Between `items` matrices and scratch, which has their elements in row-major order."""
    cdef Matrix reals = scratch_matrix(job, scratch, job.plan.sums_step)
    cdef Matrix run = Matrix(first.data, first.column_step, item_step, first.format)
    cdef Panels to = Panels(scratch, reals.row_step, PANEL_BYTES)
    cdef Py_ssize_t _row
    if items == 1:
        run.column_step = item_size(first.format)
    if columns == 1:
        rows, columns, run.row_step = 1, rows, first.row_step
    elif first.row_step == columns * first.column_step:
        rows, columns = 1, rows * columns
    for _row in range(rows):
        if writing:
            job.kernels.write(&run, &reals, columns, items)
        else:
            job.kernels.read(&to, &run, columns, items)
        run.data += first.row_step
        to.data += columns * to.row_step
        reals.data = to.data


cdef Matrix interleave(
    const GemmJob* job, char* scratch, Matrix first, Py_ssize_t rows, Py_ssize_t columns,
    Py_ssize_t item_step, Py_ssize_t items,
) noexcept nogil:
    """Returns the copy, in which the steps lead from one element's row to another's."""
    cdef Py_ssize_t step = job.plan.sums_step
    if first.column_step == rows * first.row_step or first.row_step == item_size(first.format):
        copy_batch(job, scratch, transposed(first), columns, rows, item_step, items, False)
        return Matrix(scratch, step, rows * step, job.real_format)
    copy_batch(job, scratch, first, rows, columns, item_step, items, False)
    return Matrix(scratch, columns * step, step, job.real_format)


cdef Block blank_block(const GemmJob* job, Py_ssize_t core, Py_ssize_t items) noexcept nogil:
    """Points at the core's scratch, with the addend staged there for so many items."""
    cdef const GemmProblem* p = job.problem
    cdef Block block
    block.rows, block.columns = p.m, p.n
    block.a.data = job.scratch + core * scratch_size(&job.plan.scratch)
    block.b.data = block.a.data + job.plan.scratch.a
    block.totals = scratch_matrix(job, block.b.data + job.plan.scratch.b, job.plan.sums_step)
    block.out = block.partial = block.addend = block.totals
    block.addend.data += job.plan.scratch.sums
    block.chains = block.addend.data + job.plan.scratch.addend
    block.partial.data, block.finishes = NULL, False
    block.alpha, block.beta, block.relu = p.alpha, p.beta, p.activation == RELU
    if p.addend.data == NULL or items == 0:
        block.addend.data = NULL
    else:
        copy_batch(job, block.addend.data, p.addend, p.m, p.n, 0, items, False)
    return block


cdef void run_chain(
    const GemmJob* job, Block* block, const Item* first, const StackAxis* batch, Py_ssize_t p
) noexcept nogil:
    block.depth = min(job.problem.k - p, <Py_ssize_t>CHAIN)
    if job.plan.scratch.a == 0:
        block.a, block.b = starting_at(first.a, 0, p), starting_at(first.b, p, 0)
        job.kernels.dots(block, batch)
        return
    block.a = interleave(
        job, block.a.data, starting_at(first.a, 0, p), block.rows, block.depth, batch.a_step,
        batch.size,
    )
    block.b = interleave(
        job, block.b.data, starting_at(first.b, p, 0), block.depth, block.columns, batch.b_step,
        batch.size,
    )
    job.kernels.interleaved(block, batch.size)


cdef bint finish_batch(
    const GemmJob* job, Block* block, const Item* first, const StackAxis* batch, Py_ssize_t p
) noexcept nogil:
    """From `p` along k to the end. Returns whether to go on."""
    while p < job.problem.k:
        if interrupted(job.problem.watch):
            return False
        block.partial.data = block.totals.data if p else NULL
        block.finishes = p + CHAIN >= job.problem.k
        run_chain(job, block, first, batch, p)
        p += CHAIN
    if job.function != NULL:
        activate(job.function, &block.out, block.rows * block.columns, batch.size)
    copy_batch(
        job, block.out.data, first.out, block.rows, block.columns, batch.out_step, batch.size, True
    )
    return True


cdef void stack_share(void* context, Py_ssize_t index, Py_ssize_t core) noexcept nogil:
    cdef const GemmJob* job = <const GemmJob*>context
    cdef Py_ssize_t start = share_start(job.items, job.plan.grid.items, index), left = 0
    cdef Py_ssize_t stop = share_start(job.items, job.plan.grid.items, index + 1)
    cdef Block block = blank_block(job, core, job.plan.items_at_a_time)
    cdef StackAxis batch = job.stack[0]
    cdef Item first
    while start < stop:
        if left == 0:  # of the innermost axis
            move_to(&first, job, start)
            left = job.stack[0].size - start % job.stack[0].size
        batch.size = min(left, stop - start, job.plan.items_at_a_time)
        if not finish_batch(job, &block, &first, &batch, 0):
            return
        move_along(&first, &batch, batch.size)
        start += batch.size
        left -= batch.size


cdef void chains_share(void* context, Py_ssize_t index, Py_ssize_t core) noexcept nogil:
    cdef const Round* round = <const Round*>context
    cdef const GemmJob* job = round.job
    cdef Py_ssize_t most = job.plan.items_at_a_time, batches = ceil_div(round.count, most), i
    cdef Py_ssize_t shares = job.plan.grid.items
    cdef Block block = blank_block(job, core, 0)
    cdef StackAxis batch = StackAxis(
        0, CHAIN * round.item.a.column_step, CHAIN * round.item.b.row_step, 0
    )
    for i in range(share_start(batches, shares, index), share_start(batches, shares, index + 1)):
        if interrupted(job.problem.watch):
            return
        batch.size = min(most, round.count - i * most)
        block.out = starting_at(round.chains, 0, i * most)
        run_chain(job, &block, &round.item, &batch, (round.first + i * most) * CHAIN)


cdef void add_round(void* context, Py_ssize_t _index, Py_ssize_t _core) noexcept nogil:
    """To the totals in the first core's scratch. The last round is followed by the last chain."""
    cdef const Round* round = <const Round*>context
    cdef const GemmJob* job = round.job
    cdef Py_ssize_t p = (round.first + round.count) * CHAIN
    cdef Block block = blank_block(job, 0, 1)
    cdef StackAxis alone = StackAxis(1, 0, 0, 0)
    job.kernels.add_up(
        &block.totals, &round.chains, block.rows * block.columns, round.count, round.first == 0
    )
    if p + CHAIN >= job.problem.k:
        finish_batch(job, &block, &round.item, &alone, p)


cdef extern Status run_interleaved(const GemmJob* job) noexcept nogil:
    cdef const GemmProblem* p = job.problem
    cdef Py_ssize_t cores = job.plan.cores, shares = job.plan.grid.items, item
    cdef Py_ssize_t most = job.plan.chains_at_a_time, all_but_last = (p.k - 1) // CHAIN
    cdef char* shared = job.scratch + cores * scratch_size(&job.plan.scratch)
    cdef Status status
    cdef Round round
    if most == 0:
        return run_shares(shares, cores, stack_share, <void*>job, p.watch)
    round.job = job
    round.chains = scratch_matrix(job, shared, most * item_size(job.real_format))
    for item in range(job.items):
        move_to(&round.item, job, item)
        round.first = 0
        while round.first < all_but_last:
            round.count = min(most, all_but_last - round.first)
            status = run_shares(shares, cores, chains_share, &round, p.watch)
            if status == OK:
                status = run_shares(1, 1, add_round, &round, p.watch)
            if status != OK:
                return status
            round.first += most
    return OK
