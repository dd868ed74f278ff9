"""Restates a product in its simplest form, and in the planner's terms."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from gemm.block cimport GemmKernels, packed_panel
from gemm.problem cimport (
    NO_ACTIVATION, Arranged, FAMILY_gemm, GemmProblem, StackAxis, transpose_problem,
)
from math.matrix cimport Matrix
from runtime cimport kernels_of
from runtime.formats cimport BFLOAT16, FLOAT32, FLOAT64, Format, is_half, item_size
from tiling.gemm_paths cimport Product, Storage


cdef bint fold_into_rows(GemmProblem* p, const StackAxis* axis) noexcept nogil:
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


cdef void fold_stack(Arranged* arranged) noexcept nogil:
    """Drops the axes of the stack, innermost first, that the rows or another axis can absorb."""
    cdef int kept = 0, i
    cdef StackAxis axis
    for i in range(arranged.problem.stack_rank):
        axis = arranged.stack[i]
        if axis.size == 1 or fold_into_rows(&arranged.problem, &axis):
            continue
        if kept == 0 or not merge_axes(&arranged.stack[kept - 1], &axis):
            arranged.stack[kept] = axis
            kept += 1
    arranged.problem.stack_rank = kept


cdef inline void classify(
    Storage* storage, Matrix* matrix, Py_ssize_t rows, Py_ssize_t columns, Format real_format
) noexcept nogil:
    cdef Py_ssize_t size = item_size(matrix.format)
    if rows == 1:
        matrix.row_step = size
    if columns == 1:
        matrix.column_step = size
    storage.by_rows, storage.by_columns = matrix.column_step == size, matrix.row_step == size
    storage.native, storage.half = matrix.format == real_format, is_half(matrix.format)


cdef inline bint is_symmetric(const Arranged* arranged) noexcept nogil:
    """Whether b is a's own transpose. Swapping a product's factors changes no bit."""
    cdef const GemmProblem* p = &arranged.problem
    cdef int i
    if p.a.data != p.b.data or p.m != p.n or p.a.format != p.b.format or p.addend.data != NULL:
        return False
    for i in range(p.stack_rank):
        if arranged.stack[i].a_step != arranged.stack[i].b_step:
            return False
    return p.a.row_step == p.b.column_step and p.a.column_step == p.b.row_step


cdef extern void tw_private_gemm_arrange(
    Arranged* arranged, const GemmProblem* given
) noexcept nogil:
    cdef GemmProblem* p = &arranged.problem
    cdef Product* sizes = &arranged.sizes
    cdef bint is_double = given.out.format == FLOAT64, is_empty = given.m == 0 or given.n == 0
    cdef Format real_format = FLOAT64 if is_double else FLOAT32
    cdef int i
    p[0] = given[0]
    for i in range(p.stack_rank):
        is_empty = is_empty or given.stack[i].size == 0
    if is_empty:  # any plan will do
        p.m, p.n, p.k, p.stack_rank = 1, 1, 0, 0
    arranged.kernels = kernels_of(FAMILY_gemm, is_double)
    if p.packed != NULL:
        p.b = packed_panel(p.packed, 0, 0)
    if rounds_to_zero(p.beta, is_double):
        p.addend.data = NULL
    if p.addend.data == NULL:
        p.addend = Matrix(NULL, 0, 0, real_format)
    if rounds_to_zero(p.alpha, is_double) or p.k == 0:
        # The empty sum is +0. Times -0 it is the one number that leaves beta * addend as it is.
        p.k = 0
        p.alpha = 0.0 if p.addend.data == NULL else -0.0

    arranged.items = 1
    if p.stack_rank:
        for i in range(p.stack_rank):
            arranged.stack[i] = given.stack[p.stack_rank - 1 - i]
        fold_stack(arranged)
        if p.packed == NULL:
            transpose_problem(arranged)
            fold_stack(arranged)
            transpose_problem(arranged)
        for i in range(p.stack_rank):
            arranged.items *= arranged.stack[i].size

    # Field by field: a whole record would be built aside, and its copy would wait for the stores.
    sizes.items, sizes.run = arranged.items, arranged.stack[0].size if p.stack_rank else 1
    sizes.m, sizes.n, sizes.k = p.m, p.n, p.k
    classify(&sizes.a, &p.a, p.m, p.k, real_format)
    classify(&sizes.b, &p.b, p.k, p.n, real_format)
    classify(&sizes.out, &p.out, p.m, p.n, real_format)
    classify(&sizes.addend, &p.addend, p.m, p.n, real_format)
    sizes.has_addend, sizes.has_function = p.addend.data != NULL, p.activation > NO_ACTIVATION
    sizes.symmetric, sizes.packed_ahead = is_symmetric(arranged), p.packed != NULL
    sizes.bfloat16 = p.a.format == BFLOAT16 and p.b.format == BFLOAT16
    sizes.shape = (<const GemmKernels*>arranged.kernels).shape
    if is_empty:
        arranged.items = 0


cdef inline bint rounds_to_zero(double x, bint is_double) noexcept nogil:
    """By its bits, since the caller's floating-point mode may take subnormals for zero."""
    cdef uint64_t bits, half_least_float32 = <uint64_t>(1023 - 150) << 52
    memcpy(&bits, &x, sizeof(x))
    return bits << 1 <= (0 if is_double else half_least_float32 << 1)
