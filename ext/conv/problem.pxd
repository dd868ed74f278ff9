# One convolution, and the library's entries for it.

from conv.epilogue cimport Epilogue
from math.matrix cimport PANEL_BYTES, Matrix
from runtime cimport Status, Watch
from runtime.formats cimport Format, item_size
from tiling.conv cimport ConvPlan, ConvSizes
from tiling.gemm cimport WIDEST_PANEL

cdef extern from "runtime/targets.h":
    enum: FAMILY_conv

cdef enum:
    AXES = 4  # the images of the batch, and three spatial axes
    WIDTH = 3  # the innermost

# Tap t of output i reads x at i * stride + t * dilation - padding, and a zero if that is outside.
# Transposed, tap t takes input i to the output at that place.
cdef struct ConvAxis:
    Py_ssize_t size, outputs, taps, stride, dilation, padding
    Py_ssize_t x_step, out_step, weight_step

cdef struct Image:
    char* data
    Py_ssize_t channel_step
    Format format

# In panels, the weights are GEMM's b: a row for each tap and input channel, in the order of the
# sum, and a column for each output channel. A group starts a new panel, unless it has one output.
cdef struct Weights:
    char* data
    Py_ssize_t group_step, output_step, input_step
    Py_ssize_t panel_step  # if they are in panels, this stands for group_step and output_step
    Format format
    bint in_panels

# See gate.pxd. It needs one group, and an x that is contiguous float32 with its channels last.
cdef struct Gate:
    const char* data  # a contiguous row for each image, or NULL
    Py_ssize_t step  # between those
    Py_ssize_t image_bytes  # of x

# The sum is in float64 if out is FLOAT64, and otherwise in float32. out overlaps nothing.
cdef struct ConvProblem:
    ConvAxis axes[AXES]
    Py_ssize_t groups, inputs, outputs  # channels of each group
    Image x, out
    Gate gate
    Weights weights
    Matrix bias  # one row, or none if its data is NULL
    int activation  # as in a `GemmProblem`
    const Epilogue* epilogue  # in place of that, or NULL
    bint transposed
    Watch* watch

# Weights in panels of the type of their sum, which are the same on every target.
cdef struct PackedConv:
    char* panels
    Py_ssize_t groups, inputs, outputs
    Py_ssize_t taps[AXES - 1]  # the first `rank` of these
    int rank
    Format format  # of the original
    bint transposed

# Restates the problem in its simplest form, and gives its sizes for the planner.
cdef extern ConvSizes simplify "tw_private_conv_simplify"(ConvProblem* problem) noexcept nogil

# Returns OK, INTERRUPTED, or OUT_OF_MEMORY with nothing written.
cdef extern Status convolve "tw_private_conv"(
    const ConvProblem* simplified, const ConvPlan* plan
) noexcept nogil

# Copies the problem's weights. On OK, release `packed[0]` with `free_aligned`.
cdef extern Status pack_conv "tw_private_conv_pack"(
    const ConvProblem* problem, int rank, PackedConv** packed
) noexcept nogil


cdef inline Py_ssize_t patch_size(const ConvProblem* p) noexcept nogil:
    return p.axes[1].taps * p.axes[2].taps * p.axes[3].taps * p.inputs


cdef inline bint is_empty(const ConvProblem* p) noexcept nogil:
    return p.outputs == 0 or p.axes[0].outputs == 0


cdef inline Py_ssize_t channels_at_a_time(const Image* image, Py_ssize_t channels) noexcept nogil:
    """To copy. Of planes, only a few, so that the hardware can prefetch each."""
    return channels if image.channel_step == item_size(image.format) else WIDEST_PANEL


cdef inline Py_ssize_t group_columns(Py_ssize_t outputs, Format real_format) noexcept nogil:
    """Those that a group takes in panels."""
    cdef Py_ssize_t panel = PANEL_BYTES // item_size(real_format)
    return 1 if outputs == 1 else (outputs + panel - 1) & -panel


cdef inline void take_panels(ConvProblem* p, char* panels, Format real_format) noexcept nogil:
    """Has the problem read its weights from these."""
    cdef Py_ssize_t step = p.inputs * PANEL_BYTES
    cdef int axis
    for axis in reversed(range(AXES)):
        p.axes[axis].weight_step = step
        step *= p.axes[axis].taps
    p.weights = Weights(panels, 0, 0, PANEL_BYTES, step, real_format, True)
