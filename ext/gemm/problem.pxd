# One call of matrix multiply, and the library's entries for it.

from runtime cimport Status, Watch
from runtime.formats cimport Format

cdef enum:
    MAX_STACK_AXES = 64

# Steps are in bytes and may be anything. The data needs no alignment.
cdef struct Matrix:
    char* data
    Py_ssize_t row_step, column_step
    Format format

# One axis along which matrices are stacked. A step of 0 broadcasts a or b.
cdef struct StackAxis:
    Py_ssize_t size, a_step, b_step, out_step

# A k x n matrix in the panels drawn in copy.pxi, which are the same on every target.
cdef struct Packed:
    Py_ssize_t k, n
    Format format
    char* panels

# out = relu(alpha * a @ b + beta * addend), for each matrix of a stack.
#
# The sum is in float64 if out is FLOAT64, and in float32 if it is one of the other three floats.
# The other matrices may have any format, and are converted to the type of the sum, as alpha and
# beta are. out overlaps nothing, except that it may be exactly the addend.
cdef struct Problem:
    Py_ssize_t m, n, k
    Matrix a, b, out
    const Packed* packed  # stands for b unless NULL; if it is FLOAT64, so is out
    Matrix addend  # BLAS's C, or a bias with row_step 0; unread if its data is NULL or beta is 0
    double alpha, beta  # a and b are unread if alpha is 0
    bint relu
    int stack_rank
    const StackAxis* stack  # outermost first; every matrix of the stack has the same addend
    Watch* watch

# Returns OK, INTERRUPTED, or OUT_OF_MEMORY with nothing written. Sizes may be 0, but not negative.
cdef extern Status gemm "tw_private_gemm"(const Problem* problem) noexcept nogil

# Writes the planner's `Plan` for a problem whose result is not empty.
cdef extern void plan_problem "tw_private_gemm_plan"(
    const Problem* problem, void* plan
) noexcept nogil

# Copies b, which holds one of the four floats. On OK, release `packed[0]` with `free`.
cdef extern Status pack "tw_private_gemm_pack"(
    const Matrix* b, Py_ssize_t k, Py_ssize_t n, Watch* watch, Packed** packed
) noexcept nogil

# Writes the matrix back in row-major order.
cdef extern void unpack "tw_private_gemm_unpack"(const Packed* packed, char* out) noexcept nogil
