# One elementwise call, as the binding and the C API describe it, and the kernels that serve it.

from libc.stdint cimport uint16_t, uint64_t, uint8_t

from elementwise.comparison cimport Counts, Findings, Pairs, Peak, Values
from elementwise.functions cimport FUNCTION_PICOSECONDS, TILE_FUNCTIONS, Function
from runtime cimport Status, Watch, kernels_of
from runtime.formats cimport Format, is_half, item_size
from runtime.view cimport MAX_AXES
from tiling.elementwise cimport LOOK_UP_PICOSECONDS, ElementwisePlan, ElementwiseSizes

cdef extern from "runtime/targets.h":
    enum: FAMILY_elementwise

# The places of the operands: the result, then the inputs from FIRST. RANK is never read: for
# COMPARE, its "address" is an element's place in C order, in whatever order they are visited.
cdef enum:
    MAX_INPUTS = 6
    OUT = 0
    FIRST = 1
    RANK = FIRST + MAX_INPUTS
    MAX_OPERANDS = RANK + 1

cdef struct Operand:
    char* data
    Format format

cdef struct Axis:
    Py_ssize_t extent
    Py_ssize_t strides[MAX_OPERANDS]  # in bytes; 0 for a broadcast or absent operand

# OUT is BOOL for ISCLOSE and absent for ALLCLOSE and COMPARE. Otherwise it is the float that the
# function is computed in, or 16 bits wide, and then is_double is set. It may be an input exactly,
# but must not overlap one in any other way.
cdef struct ElementwiseProblem:
    Function function
    int inputs  # how many
    bint is_double
    bint equal_nan
    Operand operands[MAX_OPERANDS]
    int ndim
    Axis axes[MAX_AXES]

# A function's kernel maps n contiguous reals of each input to y, which may be one of them. Either
# of two inputs may instead be a single real.
ctypedef void (*UnaryTile)(const void* x, void* y, Py_ssize_t n) noexcept nogil
ctypedef void (*BinaryTile)(const Values* inputs, void* y, Py_ssize_t n) noexcept nogil

cdef union Tile:
    UnaryTile unary
    BinaryTile binary

cdef struct ElementwiseKernels:
    Tile tiles[<int>TILE_FUNCTIONS]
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
    uint16_t* half_results[<int>TILE_FUNCTIONS][2]


cdef inline ElementwiseKernels* elementwise_kernels(bint is_double) noexcept nogil:
    return <ElementwiseKernels*>kernels_of(FAMILY_elementwise, is_double)


cdef inline bint compares(const ElementwiseProblem* problem) noexcept nogil:
    return <int>problem.function >= TILE_FUNCTIONS


cdef inline bint looks_up(const ElementwiseProblem* problem) noexcept nogil:
    return problem.inputs == 1 and is_half(problem.operands[FIRST].format)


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
    for i in range(FIRST + problem.inputs):
        if i == OUT or varies(problem, i):
            footprint += item_size(problem.operands[i].format) + real_size(problem)
    return ElementwiseSizes(count_elements(problem), picoseconds, footprint)


# COMPARE fills `findings`, and ALLCLOSE sets its count of mismatches to 0 or 1. For the others, and
# for `watch`, NULL will do.
cdef extern Status run_elementwise "tw_private_elementwise"(
    const ElementwiseProblem* problem, const ElementwisePlan* plan, Findings* findings, Watch* watch
) noexcept nogil
