# What the two walks of a plan share: the one by blocks, and the one that interleaves a stack.

from elementwise.problem cimport UnaryTile
from gemm.block cimport GemmKernels
from gemm.problem cimport GemmProblem, StackAxis
from math.matrix cimport Matrix
from runtime cimport Status
from runtime.formats cimport FLOAT64, Format
from runtime.inlining cimport out_of_line
from tiling.gemm cimport GemmPlan, Scratch

cdef struct GemmJob:
    const GemmProblem* problem
    const StackAxis* stack
    Py_ssize_t items
    const GemmKernels* kernels
    const GemmPlan* plan
    Format real_format
    UnaryTile function  # the activation, if it is one
    char* scratch  # each core's, and then what they share

# One item of the stack.
cdef struct Item:
    Matrix a, b, out

cdef extern Status run_interleaved(const GemmJob* job) noexcept nogil


cdef inline Py_ssize_t scratch_size(const Scratch* scratch) noexcept nogil:
    return scratch.a + scratch.b + scratch.sums + scratch.addend + scratch.chains


cdef inline Matrix scratch_matrix(
    const GemmJob* job, char* data, Py_ssize_t row_step
) noexcept nogil:
    return Matrix(data, row_step, 8 if job.real_format == FLOAT64 else 4, job.real_format)


cdef inline void move_along(Item* item, const StackAxis* axis, Py_ssize_t steps) noexcept nogil:
    item.a.data += steps * axis.a_step
    item.b.data += steps * axis.b_step
    item.out.data += steps * axis.out_step


cdef inline void move_to(Item* item, const GemmJob* job, Py_ssize_t index) noexcept nogil:
    cdef int i
    item.a, item.b, item.out = job.problem.a, job.problem.b, job.problem.out
    for i in range(job.problem.stack_rank):
        move_along(item, &job.stack[i], index % job.stack[i].size)
        index //= job.stack[i].size


cdef inline void activate(
    UnaryTile function, const Matrix* out, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    out_of_line()
    cdef char* row = out.data
    cdef Py_ssize_t _row
    if out.row_step == columns * out.column_step:
        function(row, row, rows * columns)
        return
    for _row in range(rows):
        function(row, row, columns)
        row += out.row_step
