# One call on feature maps: a norm, a resampling or a suppression of boxes. Steps are in bytes, and
# nothing need be aligned. Inputs are in any format. `out` is a float in this machine's byte order,
# and the work is done in float64 if that is its format, and otherwise in float32.

from math.matrix cimport Matrix
from runtime cimport Status, Watch
from runtime.formats cimport Format, item_size, widened
from runtime.view cimport MAX_AXES
from tiling.maps cimport NormPlan, NormSizes, ResamplePlan, ResampleSizes

cdef enum:
    SPATIAL_AXES = 3  # depth, height and width: a map that lacks the first ones has 1 of each
    MAX_SIDE = 0x7FFFFFFF  # of a resampled map or a window, so that no product of two overflows

cdef struct MapAxis:
    Py_ssize_t extent, x, out  # the last two are steps

cdef struct PerChannel:
    const char* data  # or NULL
    Py_ssize_t step
    Format format

cdef struct NormParameters:
    PerChannel weight, bias, mean, variance
    double eps

# The matrices have a row for each channel, and a column for each pixel of the first run. A run is
# pixels that are evenly spaced in both, and `axes` lead to the other runs, in C order.
#
# Group norm measures each `group` channels of each image. Batch norm is given a mean and a variance
# for each channel. It has a `group` of 0, and counts the pixels of all images as those of one.
cdef struct NormProblem:
    Matrix x, out
    Py_ssize_t channels, group, pixels
    MapAxis images
    int ndim
    MapAxis axes[MAX_AXES]
    NormParameters parameters
    char* means  # reals, [image][group], or NULL
    char* scales  # the same, for 1 / sqrt(variance + eps)
    Watch* watch

# How the window of cells behind each result is found along an axis: see windows.pxd.
cdef enum Rule:
    MAX_POOL
    AVERAGE_POOL
    ADAPTIVE_AVERAGE_POOL
    NEAREST
    NEAREST_EXACT
    LINEAR
    CUBIC
    LINEAR_ANTIALIASED
    CUBIC_ANTIALIASED

cdef struct ResampledAxis:
    Py_ssize_t cells, results  # its length in x and in out
    Py_ssize_t x, out  # steps
    Py_ssize_t kernel, stride, padding, dilation  # of pooling, and otherwise 1, 1, 0 and 1
    double zoom  # of resizing: results for each cell, or 0 to go by the lengths

cdef struct ResampleProblem:
    Rule rule
    const char* x
    char* out
    Format x_format, out_format
    MapAxis images, channels
    ResampledAxis axes[SPATIAL_AXES]
    bint aligns_corners, counts_padding
    Py_ssize_t divisor  # of an average, or 0 for the size of its window
    Watch* watch

# `boxes` has rows of x1, y1, x2 and y2, the best first. `kept` takes a boolean for each.
cdef struct SuppressionProblem:
    Matrix boxes
    Py_ssize_t count
    double threshold
    char* kept
    Py_ssize_t kept_step
    Watch* watch

cdef extern Status run_norm "tw_private_channel_norm"(
    const NormProblem* problem, const NormPlan* plan
) noexcept nogil

cdef extern Status run_resample "tw_private_resample"(
    const ResampleProblem* problem, const ResamplePlan* plan
) noexcept nogil

cdef extern Status run_suppression "tw_private_suppress"(
    const SuppressionProblem* problem
) noexcept nogil


cdef inline Py_ssize_t real_bytes(Format format) noexcept nogil:
    return item_size(widened(format))


cdef inline Py_ssize_t run_count(const NormProblem* problem) noexcept nogil:
    cdef Py_ssize_t runs = 1
    cdef int axis
    for axis in range(problem.ndim):
        runs *= problem.axes[axis].extent
    return runs


cdef inline MapAxis run_at(const NormProblem* problem, Py_ssize_t index) noexcept nogil:
    """The offsets of a run from the first."""
    cdef MapAxis run = MapAxis(problem.pixels, 0, 0)
    cdef int axis
    for axis in reversed(range(problem.ndim)):
        run.x += index % problem.axes[axis].extent * problem.axes[axis].x
        run.out += index % problem.axes[axis].extent * problem.axes[axis].out
        index //= problem.axes[axis].extent
    return run


cdef inline bint runs_along_channels(const NormProblem* problem) noexcept nogil:
    return problem.channels > 1 and (
        problem.pixels == 1 or problem.out.row_step == item_size(problem.out.format)
    )


cdef inline NormSizes norm_sizes(const NormProblem* problem) noexcept nogil:
    return NormSizes(
        problem.images.extent, problem.channels, problem.group, run_count(problem), problem.pixels,
        real_bytes(problem.out.format), runs_along_channels(problem),
    )


cdef inline Py_ssize_t pixel_channels(const ResampleProblem* problem) noexcept nogil:
    """All the channels if rows have them side by side, and otherwise 1."""
    cdef const ResampledAxis* width = &problem.axes[SPATIAL_AXES - 1]
    cdef const MapAxis* channels = &problem.channels
    if width.cells > 1 and width.x != channels.extent * channels.x:
        return 1
    if width.results > 1 and width.out != channels.extent * channels.out:
        return 1
    return max(channels.extent, 1)


cdef inline ResampleSizes resample_sizes(const ResampleProblem* problem) noexcept nogil:
    """A line is a row of the result, with all the channels that its pixels have side by side."""
    cdef const ResampledAxis* axes = &problem.axes[0]
    cdef Py_ssize_t channels = pixel_channels(problem)
    cdef Py_ssize_t planes = problem.images.extent * (problem.channels.extent // channels)
    cdef Py_ssize_t[SPATIAL_AXES] taps
    cdef int i
    for i in range(SPATIAL_AXES):
        taps[i] = min(max(axes[i].kernel, axes[i].cells // axes[i].results), axes[i].cells)
    return ResampleSizes(
        planes * axes[0].results * axes[1].results, channels, axes[2].cells, axes[2].results,
        taps[0] * taps[1], taps[2], real_bytes(problem.out_format),
    )
