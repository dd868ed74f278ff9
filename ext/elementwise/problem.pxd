# One elementwise call, as the binding and the C API describe it, and the kernels that serve it.

from libc.stdint cimport uint16_t, uint64_t, uint8_t

from elementwise.functions cimport FUNCTION_PICOSECONDS, UNARY_FUNCTIONS, Function
from runtime cimport Status, Watch, kernels_of
from runtime.formats cimport Format, is_half, item_size
from tiling.elementwise cimport LOOK_UP_PICOSECONDS, ElementwisePlan, ElementwiseSizes

cdef extern from "runtime/targets.h":
    enum: FAMILY_elementwise

# The places of the operands. A function of one operand reads A. A complex comparison has its
# real parts in A and B. RANK is never read: for COMPARE, its "address" is an element's place in
# C order, whatever the order in which the elements are visited.
cdef enum:
    OUT
    A
    B
    RTOL
    ATOL
    A_IMAG
    B_IMAG
    RANK
    MAX_OPERANDS

cdef enum:
    MAX_AXES = 64

cdef struct Operand:
    char* data
    Format format

cdef struct Axis:
    Py_ssize_t extent
    Py_ssize_t strides[MAX_OPERANDS]  # in bytes; 0 for a broadcast or absent operand

# OUT is BOOL for ISCLOSE and absent for ALLCLOSE and COMPARE. Otherwise it is the float that the
# function is computed in, or 16 bits wide, and then is_double is set. It may be A or B exactly, but
# must not overlap an input in any other way.
cdef struct ElementwiseProblem:
    Function function
    bint is_double
    bint is_complex
    bint equal_nan
    Operand operands[MAX_OPERANDS]
    int ndim
    Axis axes[MAX_AXES]

# One input of isclose: a contiguous run, or a single element that stands for them all. Elements
# are reals, but in float32 a and b may both be of one 16-bit format.
cdef struct Values:
    const char* data
    Format format
    bint is_single

# A tile of a comparison.
cdef struct Pairs:
    Values inputs[<int>RANK]
    Py_ssize_t count
    bint equal_nan
    bint is_complex
    bint is_subtracted      # A holds |a - b|, taken from integers
    double smallest_normal  # of the float whose ULPs are counted; 0 if `real` has the same

# What COMPARE finds the first place of.
cdef enum:
    MISMATCH
    ABSOLUTE
    RELATIVE
    STEPS
    MEASURES

cdef enum:
    NOWHERE = -1

cdef struct Counts:
    Py_ssize_t mismatches
    Py_ssize_t with_nan, not_finite  # of the mismatches; the second includes the first

# The largest key of a measure so far, and the elements of a tile among which it was reached.
cdef struct Peak:
    uint64_t key
    Py_ssize_t start, stop

cdef struct Findings:
    Counts counts
    Py_ssize_t ranks[<int>MEASURES]  # or NOWHERE
    double maxima[<int>MEASURES]     # that of STEPS is in ULPs, and that of MISMATCH means nothing

ctypedef void (*UnaryTile)(const void* x, void* y, Py_ssize_t n) noexcept nogil

cdef struct ElementwiseKernels:
    UnaryTile unary[<int>UNARY_FUNCTIONS]
    void (*isclose)(const Values* inputs, bint equal_nan, uint8_t* y, Py_ssize_t n) noexcept nogil
    void (*complex_isclose)(const Pairs* pairs, uint8_t* y) noexcept nogil
    void (*split)(void* re, void* im, const char* complexes, Py_ssize_t n) noexcept nogil
    # Adds to the counts. Each peak comes in with no elements, and gains some if it is reached.
    void (*tally)(const Pairs* pairs, Counts* counts, Peak* peaks) noexcept nogil
    # The first element from `start` that has this key, or `stop`.
    Py_ssize_t (*find_key)(
        const Pairs* pairs, int measure, uint64_t key, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
    void (*gather)(void* to, const char* source, Py_ssize_t n, Format format) noexcept nogil
    void (*scatter)(char* to, const void* source, Py_ssize_t n, Format format) noexcept nogil
    # Every result for FLOAT16 and BFLOAT16, once the driver has asked these kernels for them.
    uint16_t* half_results[<int>UNARY_FUNCTIONS][2]


cdef inline ElementwiseKernels* elementwise_kernels(bint is_double) noexcept nogil:
    return <ElementwiseKernels*>kernels_of(FAMILY_elementwise, is_double)


cdef inline bint compares(const ElementwiseProblem* problem) noexcept nogil:
    return <int>problem.function >= UNARY_FUNCTIONS


cdef inline bint looks_up(const ElementwiseProblem* problem) noexcept nogil:
    return not compares(problem) and is_half(problem.operands[A].format)


cdef inline int count_operands(const ElementwiseProblem* problem) noexcept nogil:
    if not compares(problem):
        return A + 1
    return RANK if problem.is_complex else A_IMAG


cdef inline Py_ssize_t count_elements(const ElementwiseProblem* problem) noexcept nogil:
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(problem.ndim):
        count *= problem.axes[axis].extent
    return count


cdef inline Py_ssize_t real_size(const ElementwiseProblem* problem) noexcept nogil:
    return 8 if problem.is_double else 4


cdef inline bint varies(const ElementwiseProblem* problem, int operand) noexcept nogil:
    cdef int axis
    for axis in range(problem.ndim):
        if problem.axes[axis].strides[operand] != 0:
            return True
    return False


cdef inline ElementwiseSizes sizes_of(const ElementwiseProblem* problem) noexcept nogil:
    """OUT needs a format, but no place yet."""
    cdef Py_ssize_t picoseconds = FUNCTION_PICOSECONDS[<int>problem.function][problem.is_double]
    cdef Py_ssize_t footprint = sizeof(double)  # one operand at a time is staged in its own format
    cdef int i
    if looks_up(problem):
        picoseconds = LOOK_UP_PICOSECONDS
    for i in range(count_operands(problem)):
        if i == OUT or varies(problem, i):
            footprint += item_size(problem.operands[i].format) + real_size(problem)
    return ElementwiseSizes(count_elements(problem), picoseconds, footprint)


# COMPARE fills `findings`, and ALLCLOSE sets its count of mismatches to 0 or 1. For the others, and
# for `watch`, NULL will do.
cdef extern Status run_elementwise "tw_private_elementwise"(
    const ElementwiseProblem* problem, const ElementwisePlan* plan, Findings* findings, Watch* watch
) noexcept nogil
