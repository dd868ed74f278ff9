# What isclose, allclose and compare add to an elementwise problem.

from libc.stdint cimport uint64_t

from runtime.formats cimport Format

# The places of a comparison's inputs among the problem's operands. Complex numbers have their real
# parts in A and B, and bring two more inputs.
cdef enum:
    A = 1
    B
    RTOL
    ATOL
    A_IMAG
    B_IMAG
    PLACES

cdef enum:
    REAL_INPUTS = 4
    COMPLEX_INPUTS = 6

# One of several inputs: a contiguous run, or a single element that stands for them all. Elements
# are reals, but in float32 a comparison's a and b may both be of one 16-bit format.
cdef struct Values:
    const char* data
    Format format
    bint is_single

# A tile of a comparison.
cdef struct Pairs:
    Values inputs[<int>PLACES]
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
