# One BorderAlign call, in either layout. Strides are in bytes, and nothing need be aligned.

from runtime cimport Status, Watch
from runtime.formats cimport Format
from tiling.border cimport BorderPlan

cdef extern from "runtime/targets.h":
    enum: FAMILY_roi

cdef enum:
    MAX_POOL_SIZE = 65536

cdef enum BorderPass:
    MAXIMA
    SAMPLES
    BACKWARD  # reads `values`, and overwrites `features`

# [image][4 * channels][row][column]: the input, or its gradient.
cdef struct FeatureMap:
    char* data
    Format format
    Py_ssize_t image, channel, row, column

# [image][box][x1, y1, x2, y2], in any format.
cdef struct Boxes:
    const char* data
    Format format
    Py_ssize_t image, box, coordinate

# [image][box][side][sample][channel]. Only the result of border_samples has a `sample` stride.
cdef struct BorderValues:
    char* data
    Format format
    Py_ssize_t image, box, side, sample, channel

# `features` and `values` hold the same float, and whichever is written is not SWAPPED.
# `argmax` is written as INT32, unless its data is NULL, and is read in any integer format.
cdef struct BorderProblem:
    BorderPass which
    Py_ssize_t images, channels, height, width, box_count, pool_size  # `channels` is for each side
    FeatureMap features
    Boxes boxes
    BorderValues values
    BorderValues argmax
    Watch* watch

# pool_size is from 1 to MAX_POOL_SIZE. Backward returns INVALID_ARGUMENT, having written nothing,
# if an argmax is outside 0..pool_size.
cdef extern Status run_border "tw_private_border"(
    const BorderProblem* problem, const BorderPlan* plan
) noexcept nogil
