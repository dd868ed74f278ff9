# The shapes of BorderAlign and RoIAlign, and their views as the drivers' problems, for Python's
# callers and for C's. Backward, `features` is the gradient of the input, and is the result.

from math.feature_map cimport FeatureMap, map_of, shape_as_map
from roi.problem cimport (
    SAMPLES, BorderPass, BorderProblem, BorderValues, Boxes, RoiProblem, Sampling,
)
from runtime cimport Watch
from runtime.view cimport View

cdef struct BorderViews:
    BorderPass which
    Py_ssize_t pool_size
    bint channels_last
    const View* features
    const View* boxes
    const View* values  # the maxima, their gradient, or the samples
    const View* argmax  # or NULL

cdef struct RoiViews:
    bint backward, channels_last
    Sampling sampling
    const View* features
    const View* rois
    const View* bins


cdef inline void shape_values(View* values, const BorderViews* views) noexcept nogil:
    """The maxima are shaped as a map with a row for each box and a column for each side."""
    cdef FeatureMap map = map_of(views.features, views.channels_last, 4)
    shape_as_map(values, views.channels_last, map.images, map.channels, views.boxes.shape[1], 4)
    if views.which == SAMPLES and views.channels_last:
        values.shape[2], values.shape[3] = views.pool_size + 1, 4 * map.channels
    elif views.which == SAMPLES:
        values.ndim, values.shape[4] = 5, views.pool_size + 1


cdef inline BorderValues values_of(const View* view, const BorderViews* views) noexcept nogil:
    if view == NULL:
        return BorderValues(NULL, 0, 0, 0, 0, 0, 0)
    cdef FeatureMap map = map_of(view, views.channels_last, 4)
    cdef Py_ssize_t side = map.column, sample = view.steps[4] if view.ndim == 5 else 0
    if views.which == SAMPLES and views.channels_last:
        side, sample = map.channels * map.channel, map.column
    return BorderValues(map.data, map.format, map.image, map.row, side, sample, map.channel)


cdef inline BorderProblem border_problem(const BorderViews* views, Watch* watch) noexcept nogil:
    cdef const View* boxes = views.boxes
    return BorderProblem(
        views.which, boxes.shape[1], views.pool_size,
        map_of(views.features, views.channels_last, 4),
        Boxes(boxes.data, boxes.format, boxes.steps[0], boxes.steps[1], boxes.steps[2]),
        values_of(views.values, views), values_of(views.argmax, views), watch,
    )


cdef inline void shape_bins(View* bins, const RoiViews* views) noexcept nogil:
    cdef Py_ssize_t channels = map_of(views.features, views.channels_last, 1).channels
    cdef Py_ssize_t rows = views.sampling.rows, columns = views.sampling.columns
    shape_as_map(bins, views.channels_last, views.rois.shape[0], channels, rows, columns)


cdef inline RoiProblem roi_problem(const RoiViews* views, Watch* watch) noexcept nogil:
    cdef const View* rois = views.rois
    return RoiProblem(
        views.backward, rois.shape[0], views.sampling,
        map_of(views.features, views.channels_last, 1),
        Boxes(rois.data, rois.format, 0, rois.steps[0], rois.steps[1]),
        map_of(views.bins, views.channels_last, 1), watch,
    )
