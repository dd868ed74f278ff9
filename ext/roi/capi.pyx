"""The C API's BorderAlign and RoIAlign: checks the arguments, and makes views of the pointers."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from capi.checks cimport (
    MAX_EXTENT, READ, WRITTEN, Arrays, Use, add_array, check_arrays, check_range, check_size,
    check_target, fail, reported,
)
from math.feature_map cimport shape_as_map
from roi.call cimport BorderViews, RoiViews, border_problem, roi_problem, shape_bins, shape_values
from roi.problem cimport (
    BACKWARD, MAXIMA, MAX_MAP_SIZE, MAX_OUTPUT_SIZE, MAX_POOL_SIZE, MAX_ROIS, MAX_SAMPLING_RATIO,
    SAMPLES, BorderPass, BorderProblem, BoxSurvey, RoiProblem, Sampling, measure_border, run_border,
    run_roi_align,
)
from roi.tile cimport border_sizes, roi_sizes
from runtime cimport INVALID_ARGUMENT, Status, this_machine
from runtime.formats cimport INT32, Format, widened
from runtime.view cimport View
from tilewise_c cimport TW_INVALID_ARGUMENT, TW_NCHW, TW_NHWC, TW_OK, tw_layout, tw_status
from tiling.border cimport BorderPlan, plan_backward, plan_forward
from tiling.roi cimport RoiPlan, plan_roi_align

cdef struct Extents:
    ptrdiff_t images, channels, height, width, boxes
    tw_layout layout


cdef tw_status check_map(const Extents* sizes, ptrdiff_t largest) noexcept nogil:
    return (
        check_target()
        or check_range("images", sizes.images, 0, largest)
        or check_size("channels", sizes.channels)
        or check_range("height", sizes.height, 0, largest)
        or check_range("width", sizes.width, 0, largest)
        or check_range("layout", sizes.layout, TW_NCHW, TW_NHWC)
    )


cdef const View* add_map(
    Arrays* arrays, const void* data, Format format, const Extents* sizes, int sides, bint backward
) noexcept nogil:
    cdef View map
    cdef bint last = sizes.layout == TW_NHWC
    shape_as_map(&map, last, sizes.images, sides * sizes.channels, sizes.height, sizes.width)
    if backward:
        return add_array(arrays, "grad_input", WRITTEN, data, format, 4, <ptrdiff_t*>map.shape)
    return add_array(arrays, "input", READ, data, format, 4, <ptrdiff_t*>map.shape)


cdef const View* add_pooled(
    Arrays* arrays, const char* name, const void* data, Format format, View* like, bint backward
) noexcept nogil:
    cdef Use use = READ if backward else WRITTEN
    return add_array(arrays, name, use, data, format, like.ndim, <ptrdiff_t*>like.shape)


cdef tw_status run_border_views(const BorderViews* views) noexcept nogil:
    cdef BorderProblem problem = border_problem(views, NULL)
    cdef BoxSurvey survey
    cdef BorderPlan plan
    cdef bint bad_argmax = False
    measure_border(&problem, &survey)  # only Ctrl-C could stop it
    if views.which == BACKWARD:
        plan = plan_backward(border_sizes(&problem, survey), this_machine())
    else:
        plan = plan_forward(border_sizes(&problem, survey), this_machine())
    cdef Status outcome = run_border(&problem, &plan, &bad_argmax)
    if bad_argmax:
        return fail(TW_INVALID_ARGUMENT, "every argmax must be from 0 to %td", views.pool_size)
    if outcome == INVALID_ARGUMENT:
        return fail(TW_INVALID_ARGUMENT, "boxes must not change during the call")
    return reported(outcome)


cdef tw_status border_align(
    Format format, BorderPass which, const void* map_data, const void* boxes_data,
    const void* values_data, const int32_t* argmax_data, Extents sizes, ptrdiff_t pool_size,
) noexcept nogil:
    cdef bint backward = which == BACKWARD, last = sizes.layout == TW_NHWC
    cdef BorderViews views = BorderViews(which, pool_size, last, NULL, NULL, NULL, NULL)
    cdef const char* name = "output"
    cdef Arrays arrays
    cdef View values
    cdef tw_status status = (
        check_map(&sizes, MAX_EXTENT) or check_size("box_count", sizes.boxes)
        or check_range("pool_size", pool_size, 1, MAX_POOL_SIZE)
    )
    if status != TW_OK:
        return status
    if backward:
        name = "grad_output"
    elif which == SAMPLES:
        name = "samples"
    arrays.count = 0
    views.features = add_map(&arrays, map_data, format, &sizes, 4, backward)
    views.boxes = add_array(
        &arrays, "boxes", READ, boxes_data, widened(format), 3, [sizes.images, sizes.boxes, 4]
    )
    shape_values(&values, &views)
    views.values = add_pooled(&arrays, name, values_data, format, &values, backward)
    if backward or argmax_data != NULL:
        views.argmax = add_pooled(&arrays, "argmax", argmax_data, INT32, &values, backward)
    status = check_arrays(&arrays)
    if status != TW_OK or sizes.images == 0 or sizes.channels == 0:
        return status
    return run_border_views(&views)


cdef tw_status roi_align(
    Format format, bint backward, const void* map_data, const void* rois_data,
    const void* bins_data, Extents sizes, Sampling sampling,
) noexcept nogil:
    cdef const char* name = "output"
    cdef Arrays arrays
    cdef View bins
    sampling.ratio = max(sampling.ratio, 0)
    cdef tw_status status = (
        check_map(&sizes, MAX_MAP_SIZE) or check_range("roi_count", sizes.boxes, 0, MAX_ROIS)
        or check_range("output_height", sampling.rows, 1, MAX_OUTPUT_SIZE)
        or check_range("output_width", sampling.columns, 1, MAX_OUTPUT_SIZE)
        or check_range("sampling_ratio", sampling.ratio, 0, MAX_SAMPLING_RATIO)
    )
    if status != TW_OK:
        return status
    if sampling.scale - sampling.scale != 0:
        return fail(TW_INVALID_ARGUMENT, "spatial_scale must be finite, got %g", sampling.scale)
    if backward:
        name = "grad_output"
    cdef RoiViews views = RoiViews(backward, sizes.layout == TW_NHWC, sampling, NULL, NULL, NULL)
    arrays.count = 0
    views.features = add_map(&arrays, map_data, format, &sizes, 1, backward)
    views.rois = add_array(
        &arrays, "rois", READ, rois_data, widened(format), 2, [sizes.boxes, 5 + sampling.rotated]
    )
    shape_bins(&bins, &views)
    views.bins = add_pooled(&arrays, name, bins_data, format, &bins, backward)
    status = check_arrays(&arrays)
    if status != TW_OK:
        return status

    cdef RoiProblem problem = roi_problem(&views, NULL)
    cdef RoiPlan plan = plan_roi_align(roi_sizes(&problem), this_machine())
    cdef Py_ssize_t stray = 0
    cdef Status outcome = run_roi_align(&problem, &plan, &stray)
    if outcome == INVALID_ARGUMENT:
        return fail(
            TW_INVALID_ARGUMENT, "rois[%td][0] must be the index of one of %td image(s)", stray,
            sizes.images,
        )
    return reported(outcome)


cdef extern tw_status c_border_align(
    Format format, const void* input, const void* boxes, void* output, int32_t* argmax,
    ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count,
    ptrdiff_t pool_size, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, layout)
    return border_align(format, MAXIMA, input, boxes, output, argmax, sizes, pool_size)


cdef extern tw_status c_border_align_backward(
    Format format, const void* grad_output, const void* boxes, const int32_t* argmax,
    void* grad_input, ptrdiff_t images, ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width,
    ptrdiff_t box_count, ptrdiff_t pool_size, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, layout)
    return border_align(format, BACKWARD, grad_input, boxes, grad_output, argmax, sizes, pool_size)


cdef extern tw_status c_border_samples(
    Format format, const void* input, const void* boxes, void* samples, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
    tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, layout)
    return border_align(format, SAMPLES, input, boxes, samples, NULL, sizes, pool_size)


cdef extern tw_status c_roi_align(
    Format format, const void* input, const void* rois, void* output, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, False, False
    )
    return roi_align(format, False, input, rois, output, sizes, sampling)


cdef extern tw_status c_roi_align_backward(
    Format format, const void* grad_output, const void* rois, void* grad_input, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, False, False
    )
    return roi_align(format, True, grad_input, rois, grad_output, sizes, sampling)


cdef extern tw_status c_roi_align_rotated(
    Format format, const void* input, const void* rois, void* output, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, int clockwise, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, True, clockwise
    )
    return roi_align(format, False, input, rois, output, sizes, sampling)


cdef extern tw_status c_roi_align_rotated_backward(
    Format format, const void* grad_output, const void* rois, void* grad_input, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, int clockwise, tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, True, clockwise
    )
    return roi_align(format, True, grad_input, rois, grad_output, sizes, sampling)
