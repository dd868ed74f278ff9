# One call of matrix multiply, and the library's entries for it.

from math.matrix cimport Matrix, transposed
from runtime cimport Status, Watch
from runtime.formats cimport Format
from tiling.gemm cimport GemmPlan
from tiling.gemm_paths cimport Product

cdef extern from "runtime/targets.h":
    enum: FAMILY_gemm

cdef enum:
    MAX_STACK_AXES = 64

# An activation is one of these, or a `Function` of one operand. ReLU is applied in registers, and a
# function to finished rows while they are in cache.
cdef enum:
    NO_ACTIVATION = -1
    RELU = -2

# One axis along which matrices are stacked. A step of 0 broadcasts a or b.
cdef struct StackAxis:
    Py_ssize_t size, a_step, b_step, out_step

# A k x n matrix as the `Panels` of its first CHAIN rows, then those of the next CHAIN, and so on.
# They are the same on every target.
cdef struct Packed:
    Py_ssize_t k, n
    Format format
    char* panels
    int least_exponent  # if it is BFLOAT16

# out = activation(alpha * a @ b + beta * addend), for each matrix of a stack.
#
# The sum is in float64 if out is FLOAT64, and in float32 if it is one of the other three floats.
# The other matrices may have any format, and are converted to the type of the sum, as alpha and
# beta are. out overlaps nothing, except that it may be exactly the addend.
cdef struct GemmProblem:
    Py_ssize_t m, n, k
    Matrix a, b, out
    const Packed* packed  # stands for b unless NULL; if it is FLOAT64, so is out
    Matrix addend  # BLAS's C, or a bias with row_step 0; unread if its data is NULL or beta is 0
    double alpha, beta  # a and b are unread if alpha is 0
    int activation
    int stack_rank
    const StackAxis* stack  # outermost first; every matrix of the stack has the same addend
    Watch* watch

# A problem in its simplest form, with its stack's innermost axis first.
cdef struct Arranged:
    GemmProblem problem
    StackAxis stack[MAX_STACK_AXES]
    Py_ssize_t items  # 0 if the result is empty
    const void* kernels
    Product sizes  # for the planner

# Sizes may be 0, but not negative.
cdef extern void arrange "tw_private_gemm_arrange"(
    Arranged* arranged, const GemmProblem* given
) noexcept nogil

# Uses `arranged` up. Returns OK, INTERRUPTED, or OUT_OF_MEMORY with nothing written.
cdef extern Status gemm "tw_private_gemm"(Arranged* arranged, const GemmPlan* plan) noexcept nogil

# Copies b, which holds one of the four floats. On OK, release `packed[0]` with `free`.
cdef extern Status pack "tw_private_gemm_pack"(
    const Matrix* b, Py_ssize_t k, Py_ssize_t n, Watch* watch, Packed** packed
) noexcept nogil

# Writes the matrix back in row-major order.
cdef extern void unpack "tw_private_gemm_unpack"(const Packed* packed, char* out) noexcept nogil


cdef inline void transpose_problem(Arranged* arranged) noexcept nogil:
    cdef GemmProblem* p = &arranged.problem
    cdef StackAxis* stack = arranged.stack
    cdef int i
    p.m, p.n = p.n, p.m
    p.a, p.b = transposed(p.b), transposed(p.a)
    p.out, p.addend = transposed(p.out), transposed(p.addend)
    for i in range(p.stack_rank):
        stack[i].a_step, stack[i].b_step = stack[i].b_step, stack[i].a_step
