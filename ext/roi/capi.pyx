"""The C API's BorderAlign and RoIAlign: checks the arguments, and makes views of the pointers."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from capi.checks cimport (
    MAX_EXTENT, Buffer, capped_product, check_all_apart, check_array, check_range, check_size,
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
from runtime.formats cimport INT32, Format, item_size, widened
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


cdef tw_status attach(View* view, Buffer* buffer, Format format) noexcept nogil:
    """Lays a view, which has its shape, contiguously over a buffer, and finds the buffer's size."""
    cdef ptrdiff_t count = 1
    cdef int axis
    view.data, view.format = <char*>buffer.data, format
    for axis in range(view.ndim - 1, -1, -1):
        view.steps[axis] = count * item_size(format)
        count = capped_product(count, view.shape[axis])
    buffer.size = count * item_size(format)
    return check_array(buffer.name, buffer.data, count)


cdef Buffer map_buffer(const void* data, bint backward) noexcept nogil:
    return Buffer("grad_input", data, 0, True) if backward else Buffer("input", data, 0, False)


cdef Buffer pooled_buffer(const void* data, bint backward) noexcept nogil:
    return Buffer("grad_output", data, 0, False) if backward else Buffer("output", data, 0, True)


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
    cdef View map, boxes, values, argmax
    cdef bint backward = which == BACKWARD, last = sizes.layout == TW_NHWC
    cdef BorderViews views = BorderViews(which, pool_size, last, &map, &boxes, &values, NULL)
    cdef Buffer[4] buffers = [
        map_buffer(map_data, backward), pooled_buffer(values_data, backward),
        Buffer("argmax", argmax_data, 0, not backward), Buffer("boxes", boxes_data, 0, False),
    ]
    cdef tw_status status = (
        check_map(&sizes, MAX_EXTENT) or check_size("box_count", sizes.boxes)
        or check_range("pool_size", pool_size, 1, MAX_POOL_SIZE)
    )
    if status != TW_OK:
        return status
    if which == SAMPLES:
        buffers[1].name = "samples"
    if backward or argmax_data != NULL:
        views.argmax = &argmax
    shape_as_map(&map, last, sizes.images, 4 * sizes.channels, sizes.height, sizes.width)
    boxes.ndim, boxes.shape[0], boxes.shape[1], boxes.shape[2] = 3, sizes.images, sizes.boxes, 4
    shape_values(&values, &views)
    shape_values(&argmax, &views)
    status = (
        attach(&map, &buffers[0], format) or attach(&values, &buffers[1], format)
        or attach(&boxes, &buffers[3], widened(format))
        or (attach(&argmax, &buffers[2], INT32) if views.argmax != NULL else TW_OK)
        or check_all_apart(buffers, 4)
    )
    if status != TW_OK or sizes.images == 0 or sizes.channels == 0:
        return status
    return run_border_views(&views)


cdef tw_status roi_align(
    Format format, bint backward, const void* map_data, const void* rois_data,
    const void* bins_data, Extents sizes, Sampling sampling,
) noexcept nogil:
    cdef View map, rois, bins
    cdef bint last = sizes.layout == TW_NHWC
    cdef Buffer[3] buffers = [
        map_buffer(map_data, backward), pooled_buffer(bins_data, backward),
        Buffer("rois", rois_data, 0, False),
    ]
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
    cdef RoiViews views = RoiViews(backward, last, sampling, &map, &rois, &bins)
    shape_as_map(&map, last, sizes.images, sizes.channels, sizes.height, sizes.width)
    rois.ndim, rois.shape[0], rois.shape[1] = 2, sizes.boxes, 5 + sampling.rotated
    shape_bins(&bins, &views)
    status = (
        attach(&map, &buffers[0], format) or attach(&bins, &buffers[1], format)
        or attach(&rois, &buffers[2], widened(format)) or check_all_apart(buffers, 3)
    )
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
