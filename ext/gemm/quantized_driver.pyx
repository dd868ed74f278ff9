"""Runs a plan of a quantised product: rounds MC rows of a, and runs them past NC columns of b."""

from elementwise.problem cimport UnaryTile, elementwise_kernels
from gemm.block cimport GemmKernels
from gemm.job cimport Item, activate, move_along
from gemm.problem cimport NO_ACTIVATION, RELU, Arranged, GemmProblem
from gemm.quantized cimport block_at, panel_bytes
from gemm.quantized_block cimport ByteBlock, ByteKernels, CodedStrip, byte_kernels, strip_at
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at
from runtime cimport (
    INVALID_ARGUMENT, OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, return_scratch,
    run_shares,
)
from runtime.formats cimport FLOAT32
from tiling.arithmetic cimport ceil_div, share_start
from tiling.gemm_paths cimport usable_in_place
from tiling.machine cimport CACHE_LINE
from tiling.quantized cimport (
    COLUMN_UNIT, STAGED_DEPTH, QuantizedPlan, QuantizedProduct, core_bytes, strip_bytes,
)

cdef struct QuantizedJob:
    const Arranged* arranged
    const QuantizedPlan* plan
    const ByteKernels* kernels
    const GemmKernels* floats  # for their copies
    UnaryTile function  # the activation, if it is one
    char* scratch

# The parts of one core's scratch.
cdef struct QuantizedSpace:
    Py_ssize_t* region  # whose rows `codes` holds, so that a further share need not quantise them
    char* codes
    char* a
    char* out
    char* bias


cdef inline QuantizedSpace space_of(const QuantizedJob* job, Py_ssize_t core) noexcept nogil:
    cdef char* start = job.scratch + core * core_bytes(job.plan.scratch)
    cdef char* a = start + CACHE_LINE + job.plan.scratch.codes
    cdef char* out = a + job.plan.scratch.a
    cdef char* bias = out + job.plan.scratch.out
    return QuantizedSpace(<Py_ssize_t*>start, start + CACHE_LINE, a, out, bias)


cdef inline Item item_at(const Arranged* arranged, Py_ssize_t index) noexcept nogil:
    cdef Item item = Item(arranged.problem.a, arranged.problem.b, arranged.problem.out)
    cdef int i
    for i in range(arranged.problem.stack_rank):
        move_along(&item, &arranged.stack[i], index % arranged.stack[i].size)
        index //= arranged.stack[i].size
    return item


cdef inline void quantize_strips(
    const QuantizedJob* job, const QuantizedSpace* space, const ByteBlock* block, Matrix a
) noexcept nogil:
    cdef Panels staged = Panels(space.a, job.plan.scratch.a // block.strip_rows, PANEL_BYTES)
    cdef Py_ssize_t row = 0, rows, height, start, depth
    cdef char* memory = block.a
    cdef CodedStrip strip
    cdef Matrix part
    while row < block.rows:
        rows, start = min(block.strip_rows, block.rows - row), 0
        height = block.strip_rows if job.kernels.shape.pads_strips else rows
        while start < block.k:
            part, depth = starting_at(a, row, start), block.k
            if job.plan.scratch.a:
                depth = min(block.k - start, <Py_ssize_t>STAGED_DEPTH)
                job.floats.read(&staged, &part, rows, depth)
                part.data, part.row_step = staged.data, staged.row_step
            strip = strip_at(memory, height, block.k, start)
            job.kernels.quantize_rows(&strip, part.data, part.row_step, rows, depth)
            start += depth
        memory += block.strip_step
        row += rows


cdef inline void multiply_columns(
    const QuantizedJob* job, const QuantizedSpace* space, ByteBlock* block, Matrix out,
    Py_ssize_t column,
) noexcept nogil:
    cdef const GemmProblem* p = &job.arranged.problem
    cdef Panels staged_bias = Panels(space.bias, 0, PANEL_BYTES)
    cdef Matrix bias, sums = out
    if job.plan.scratch.out:
        sums = Matrix(space.out, job.plan.scratch.out // job.plan.mc, sizeof(float), FLOAT32)
    block.b, block.out, block.out_step = block_at(p.packed, 0, column), sums.data, sums.row_step
    if p.addend.data != NULL:
        bias = starting_at(p.addend, 0, column)
        block.bias = bias.data
        if job.plan.scratch.bias:
            job.floats.read(&staged_bias, &bias, 1, block.columns)
            block.bias = staged_bias.data
    job.kernels.multiply(block)
    if job.function != NULL:
        activate(job.function, &sums, block.rows, block.columns)
    if job.plan.scratch.out:
        job.floats.write(&out, &sums, block.rows, block.columns)


cdef void multiply_quantized_share(void* context, Py_ssize_t index, Py_ssize_t core) noexcept nogil:
    cdef const QuantizedJob* job = <const QuantizedJob*>context
    cdef const GemmProblem* p = &job.arranged.problem
    cdef const QuantizedPlan* plan = job.plan
    cdef QuantizedSpace space = space_of(job, core)
    cdef Py_ssize_t down = index // plan.column_shares, across = index % plan.column_shares
    cdef Py_ssize_t per_item = ceil_div(p.m, plan.mc), regions = job.arranged.items * per_item
    cdef Py_ssize_t units = ceil_div(p.n, COLUMN_UNIT), region, row, column
    cdef Py_ssize_t start = share_start(units, plan.column_shares, across) * COLUMN_UNIT
    cdef Py_ssize_t stop = share_start(units, plan.column_shares, across + 1) * COLUMN_UNIT
    cdef Item item
    cdef ByteBlock block
    stop = min(stop, p.n)
    block.k, block.panel_step, block.a, block.bias = p.k, panel_bytes(p.k), space.codes, NULL
    block.strip_rows, block.strip_step = plan.mr, strip_bytes(plan.mr, p.k)
    block.relu, block.fetches_next = p.activation == RELU, plan.prefetches
    for region in range(
        share_start(regions, plan.row_shares, down), share_start(regions, plan.row_shares, down + 1)
    ):
        item, row = item_at(job.arranged, region // per_item), region % per_item * plan.mc
        block.rows = min(plan.mc, p.m - row)
        if space.region[0] != region:
            quantize_strips(job, &space, &block, starting_at(item.a, row, 0))
            space.region[0] = region
        column = start
        while column < stop:
            block.columns = min(plan.nc, stop - column)
            multiply_columns(job, &space, &block, starting_at(item.out, row, column), column)
            if interrupted(p.watch):
                return
            column += plan.nc


cdef extern QuantizedProduct tw_private_quantized_sizes(const Arranged* arranged) noexcept nogil:
    cdef const GemmProblem* p = &arranged.problem
    return QuantizedProduct(
        arranged.sizes.items, p.m, p.n, p.k, not usable_in_place(arranged.sizes.a),
        not usable_in_place(arranged.sizes.out),
        arranged.sizes.has_addend and not usable_in_place(arranged.sizes.addend),
        (<const ByteKernels*>byte_kernels(p.m)).shape,
    )


cdef extern Status tw_private_quantized_gemm(
    const Arranged* arranged, const QuantizedPlan* plan
) noexcept nogil:
    cdef const GemmProblem* p = &arranged.problem
    cdef QuantizedJob job = QuantizedJob(
        arranged, plan, <const ByteKernels*>byte_kernels(p.m),
        <const GemmKernels*>arranged.kernels, NULL, NULL,
    )
    cdef Py_ssize_t core
    cdef Status status
    if arranged.items == 0:
        return OK
    if plan.mr > job.kernels.shape.mr or (
        job.kernels.shape.pads_strips and plan.mr != job.kernels.shape.mr
    ):
        return INVALID_ARGUMENT  # the plan was made for other instructions
    if p.activation > NO_ACTIVATION:
        job.function = elementwise_kernels(False).tiles[p.activation].unary
    job.scratch = borrow_scratch(plan.cores * core_bytes(plan.scratch))
    if job.scratch == NULL:
        return OUT_OF_MEMORY
    for core in range(plan.cores):
        space_of(&job, core).region[0] = -1
    status = run_shares(
        plan.row_shares * plan.column_shares, plan.cores, multiply_quantized_share, &job, p.watch
    )
    return_scratch(job.scratch)
    return status
