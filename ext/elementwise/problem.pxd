# One elementwise call, as the binding and the C API describe it, and the kernels that serve it.

from libc.stdint cimport uint8_t, uint16_t

from runtime cimport Status, Watch
from runtime.formats cimport Format

cdef enum Function:
    ACOSH
    NDTRI
    NDTR
    ISCLOSE  # the functions before this one take one operand
    ALLCLOSE

# The places of the operands. A function of one operand reads A.
cdef enum:
    OUT
    A
    B
    RTOL
    ATOL
    MAX_OPERANDS

cdef enum:
    MAX_AXES = 64

cdef struct Operand:
    char* data
    Format format

cdef struct Axis:
    Py_ssize_t extent
    Py_ssize_t strides[MAX_OPERANDS]  # in bytes; 0 for a broadcast or absent operand

# OUT is BOOL for ISCLOSE and absent for ALLCLOSE. Otherwise it is the float that the function is
# computed in, or 16 bits wide, and then is_double is set. It may be A or B exactly, but must not
# overlap an input in any other way.
cdef struct Problem:
    Function function
    bint is_double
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

ctypedef void (*UnaryTile)(const void* x, void* y, Py_ssize_t n) noexcept nogil

cdef struct Kernels:
    UnaryTile unary[<int>ISCLOSE]
    void (*isclose)(const Values* inputs, bint equal_nan, uint8_t* y, Py_ssize_t n) noexcept nogil
    void (*gather)(void* to, const char* source, Py_ssize_t n, Format format) noexcept nogil
    void (*scatter)(char* to, const void* source, Py_ssize_t n, Format format) noexcept nogil
    # Every result for FLOAT16 and BFLOAT16, once the driver has asked these kernels for them.
    uint16_t* half_results[<int>ISCLOSE][2]


cdef inline int count_operands(const Problem* problem) noexcept nogil:
    return MAX_OPERANDS if problem.function >= ISCLOSE else A + 1


cdef inline Py_ssize_t count_elements(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(problem.ndim):
        count *= problem.axes[axis].extent
    return count


# Only ALLCLOSE writes `all_close`. For the others, and for `watch`, NULL will do.
cdef extern Status run_elementwise "tw_private_elementwise"(
    const Problem* problem, bint* all_close, Watch* watch
) noexcept nogil
