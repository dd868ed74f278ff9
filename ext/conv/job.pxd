# What the parts of the driver share, and what it asks of the kernels.

from conv.epilogue cimport Ending
from conv.problem cimport AXES, ConvProblem
from elementwise.problem cimport UnaryTile
from gemm.block cimport Block, GemmKernels
from math.matrix cimport Matrix
from runtime.formats cimport Format
from tiling.conv cimport ConvPlan, Cut

# Tap t of output i reads the cell at first + i * stride + t * dilation, or a zero if that is not
# from 0 to size - 1.
cdef struct SlideAxis:
    Py_ssize_t outputs, taps, stride, dilation, first, size, step

cdef struct Slide:
    SlideAxis down, across

# Unless `ending` is NULL, it is applied to each strip of the block as soon as that is stored.
ctypedef void (*Convolve)(const Block* block, const Ending* ending) noexcept nogil

cdef struct ConvKernels:
    Convolve tiles  # GEMM's, gathering
    # The same block, but each column has an a of its own: a's values are vectors along its rows.
    Convolve depthwise
    # The same for one chain, with a at cell 0 of a plane, and no tables.
    void (*sliding)(const Block* block, const Slide* slide, const Ending* ending) noexcept nogil
    void (*end_rows)(
        const Ending* ending, const Matrix* out, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns
    ) noexcept nogil
    # These touch `real` only, in the contiguous rows of `to`. `copy` returns False, and does
    # nothing, unless it has vector code for the source's steps.
    bint (*copy)(
        const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
    ) noexcept nogil
    void (*scale)(  # copies contiguous rows, times a factor for each column
        const Matrix* to, const Matrix* source, const char* factors, Py_ssize_t rows,
        Py_ssize_t columns,
    ) noexcept nogil
    void (*clear)(const Matrix* to, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil
    # Copies `real` between any steps, an element at a time along each row.
    void (*scatter)(
        const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
    ) noexcept nogil

# Some outputs along each axis.
cdef struct ConvTile:
    Py_ssize_t first[AXES]
    Py_ssize_t count[AXES]

# The steps of a window, in bytes, or those of x if it is read in place.
cdef struct WindowSteps:
    Py_ssize_t cell[AXES]
    Py_ssize_t run[AXES]
    Py_ssize_t channel

# A plain convolution, or one phase of a transposed one.
cdef struct ConvJob:
    ConvProblem problem
    const ConvPlan* plan
    const Cut* cuts
    const GemmKernels* gemm
    const ConvKernels* kernels
    UnaryTile function  # the activation, if it is one
    Format real_format
    Py_ssize_t real_size, depth
    Py_ssize_t tiles_along[AXES]
    Py_ssize_t tiles, batches, blocks  # batches of groups, and blocks of a group's outputs
    Py_ssize_t shares
    WindowSteps window
    Py_ssize_t pixel_steps[AXES]  # in rows of the sums, or with pixels in the lanes, in columns
    ConvProblem weighted  # the problem, with the weights that the kernels read
    char* scratch
    Py_ssize_t scratch_bytes, places_bytes  # for each core
