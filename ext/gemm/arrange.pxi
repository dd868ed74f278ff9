# Restates a problem in its simplest form, and has it planned.

cdef struct Job:
    Problem problem
    StackAxis stack[MAX_STACK_AXES]
    Py_ssize_t items
    Format real_format
    const Kernels* kernels
    Plan plan
    char* scratch


cdef void transpose_problem(Job* job) noexcept nogil:
    cdef Problem* p = &job.problem
    cdef int i
    p.m, p.n = p.n, p.m
    p.a, p.b = transposed(p.b), transposed(p.a)
    p.out, p.addend = transposed(p.out), transposed(p.addend)
    for i in range(p.stack_rank):
        job.stack[i].a_step, job.stack[i].b_step = job.stack[i].b_step, job.stack[i].a_step


cdef bint fold_into_rows(Problem* p, const StackAxis* axis) noexcept nogil:
    """Matrices that share b, and whose rows carry on from each other's, are one tall matrix."""
    if axis.b_step != 0 or (p.addend.data != NULL and p.addend.row_step != 0):
        return False
    if p.m == 1:
        p.a.row_step, p.out.row_step = axis.a_step, axis.out_step
    elif axis.a_step != p.m * p.a.row_step or axis.out_step != p.m * p.out.row_step:
        return False
    p.m *= axis.size
    return True


cdef bint merge_axes(StackAxis* inner, const StackAxis* outer) noexcept nogil:
    if (
        outer.a_step != inner.size * inner.a_step
        or outer.b_step != inner.size * inner.b_step
        or outer.out_step != inner.size * inner.out_step
    ):
        return False
    inner.size *= outer.size
    return True


cdef void fold_stack(Job* job) noexcept nogil:
    """Drops the axes of `job.stack`, innermost first, that the rows or another axis can absorb."""
    cdef int kept = 0, i
    cdef StackAxis axis
    for i in range(job.problem.stack_rank):
        axis = job.stack[i]
        if axis.size == 1 or fold_into_rows(&job.problem, &axis):
            continue
        if kept == 0 or not merge_axes(&job.stack[kept - 1], &axis):
            job.stack[kept] = axis
            kept += 1
    job.problem.stack_rank = kept


cdef inline Storage classify(
    Matrix* matrix, Py_ssize_t rows, Py_ssize_t columns, Format real_format
) noexcept nogil:
    cdef Py_ssize_t size = item_size(matrix.format)
    if rows == 1:
        matrix.row_step = size
    if columns == 1:
        matrix.column_step = size
    return Storage(
        matrix.column_step == size, matrix.row_step == size, matrix.format == real_format,
        is_half(matrix.format),
    )


cdef inline void arrange(Job* job, const Problem* given) noexcept nogil:
    cdef Problem* p = &job.problem
    cdef const Caches* cache = caches()
    cdef bint is_double = given.out.format == FLOAT64
    cdef Product product
    cdef Machine machine
    cdef int i
    p[0] = given[0]
    job.real_format = FLOAT64 if is_double else FLOAT32
    job.kernels = <const Kernels*>kernels_of(GEMM, is_double)
    if p.packed != NULL:
        p.b = packed_panel(p.packed, 0, 0)
    if rounds_to_zero(p.beta, is_double):
        p.addend.data = NULL
    if p.addend.data == NULL:
        p.addend = Matrix(NULL, 0, 0, job.real_format)
    if rounds_to_zero(p.alpha, is_double) or p.k == 0:
        # The empty sum is +0. Times -0 it is the one number that leaves beta * addend as it is.
        p.k = 0
        p.alpha = 0.0 if p.addend.data == NULL else -0.0

    job.items = 1
    if p.stack_rank:
        for i in range(p.stack_rank):
            job.stack[i] = given.stack[p.stack_rank - 1 - i]
        fold_stack(job)
        if p.packed == NULL:
            transpose_problem(job)
            fold_stack(job)
            transpose_problem(job)
        for i in range(p.stack_rank):
            job.items *= job.stack[i].size

    product = Product(
        job.items, p.m, p.n, p.k,
        classify(&p.a, p.m, p.k, job.real_format), classify(&p.b, p.k, p.n, job.real_format),
        classify(&p.out, p.m, p.n, job.real_format), classify(&p.addend, p.m, p.n, job.real_format),
        p.addend.data != NULL, p.addend.data == NULL and p.alpha == 1 and not p.relu,
        p.packed != NULL,
    )
    machine = Machine(
        1, cache.l1, cache.l2, cache.l3, job.kernels.mr, job.kernels.nr, job.kernels.lanes,
        item_size(job.real_format), CHAIN,
    )
    # Even asking for the thread count shows in the time of a tiny product.
    if job.items > 1 or max(p.m, p.n, p.k) > 32:
        machine.cores = usable_threads()
    job.plan = plan_gemm(product, machine)
    if job.plan.transposed:
        transpose_problem(job)


cdef inline bint rounds_to_zero(double x, bint is_double) noexcept nogil:
    """By its bits, since the caller's floating-point mode may take subnormals for zero."""
    cdef uint64_t bits, half_least_float32 = <uint64_t>(1023 - 150) << 52
    memcpy(&bits, &x, sizeof(x))
    return bits << 1 <= (0 if is_double else half_least_float32 << 1)
