# One call of BorderAlign or RoIAlign, in either layout. Strides are in bytes, and nothing need be
# aligned.

from math.feature_map cimport FeatureMap
from runtime cimport Status, Watch
from runtime.formats cimport Format
from tiling.border cimport BorderPlan
from tiling.roi cimport RoiPlan

cdef extern from "runtime/targets.h":
    enum: FAMILY_roi

cdef enum:
    MAX_POOL_SIZE = 65536
    MAX_OUTPUT_SIZE = 4096
    MAX_SAMPLING_RATIO = 1024
    MAX_MAP_SIZE = 1 << 24  # of RoIAlign's images, rows and columns: a float32 holds each index
    MAX_ROIS = 0x7fffffff

cdef enum BorderPass:
    MAXIMA
    SAMPLES
    BACKWARD  # reads `values`, and overwrites `features`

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
    Py_ssize_t box_count, pool_size
    FeatureMap features  # with a group of channels for each side
    Boxes boxes
    BorderValues values
    BorderValues argmax
    Watch* watch

cdef struct Sampling:
    Py_ssize_t rows, columns  # of bins
    double scale
    Py_ssize_t ratio  # 0 is adaptive
    bint aligned, rotated, clockwise

# `rois` is [box][image, x1, y1, x2, y2] or [box][image, x, y, width, height, angle], so it has no
# `image` stride. The formats are as in a BorderProblem.
cdef struct RoiProblem:
    bint backward
    Py_ssize_t box_count
    Sampling sampling
    FeatureMap features
    Boxes rois
    FeatureMap values  # the result or its gradient: an image of bins for each box
    Watch* watch

# The fields of a BorderSizes that depend on the boxes' values.
cdef struct BoxSurvey:
    Py_ssize_t depth, side

cdef extern Status measure_border "tw_private_measure_border"(
    const BorderProblem* problem, BoxSurvey* survey
) noexcept nogil

# pool_size is from 1 to MAX_POOL_SIZE. Returns INVALID_ARGUMENT if the boxes outgrow the plan's
# depth; or with `bad_argmax`, having written nothing, if an argmax is outside 0..pool_size.
cdef extern Status run_border "tw_private_border"(
    const BorderProblem* problem, const BorderPlan* plan, bint* bad_argmax
) noexcept nogil

# Returns INVALID_ARGUMENT, having written nothing, if box number `stray` names no image.
cdef extern Status run_roi_align "tw_private_roi_align"(
    const RoiProblem* problem, const RoiPlan* plan, Py_ssize_t* stray
) noexcept nogil
