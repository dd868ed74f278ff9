"""The C API's RoIAlign: checks the arguments and states them as the driver's problem."""

from libc.stddef cimport ptrdiff_t

from capi.checks cimport (
    Buffer, capped_product, check_all_apart, check_array, check_range, check_size, check_target,
    fail, reported,
)
from roi.problem cimport (
    MAX_MAP_SIZE, MAX_OUTPUT_SIZE, MAX_ROIS, MAX_SAMPLING_RATIO, BinValues, Boxes, FeatureMap,
    RoiProblem, Sampling, contiguous_map, run_roi_align,
)
from roi.tile cimport roi_sizes
from runtime cimport INVALID_ARGUMENT, Status, this_machine
from runtime.formats cimport FLOAT32, FLOAT64, Format, item_size
from tilewise_c cimport TW_INVALID_ARGUMENT, TW_NCHW, TW_NHWC, TW_OK, tw_layout, tw_status
from tiling.roi cimport RoiPlan, plan_roi_align

cdef struct RoiExtents:
    ptrdiff_t images, channels, height, width, roi_count
    tw_layout layout


cdef tw_status check_sizes(const RoiExtents* sizes, const Sampling* sampling) noexcept nogil:
    if sampling.scale - sampling.scale != 0:
        return fail(TW_INVALID_ARGUMENT, "spatial_scale must be finite, got %g", sampling.scale)
    return (
        check_range("images", sizes.images, 0, MAX_MAP_SIZE)
        or check_size("channels", sizes.channels)
        or check_range("height", sizes.height, 0, MAX_MAP_SIZE)
        or check_range("width", sizes.width, 0, MAX_MAP_SIZE)
        or check_range("roi_count", sizes.roi_count, 0, MAX_ROIS)
        or check_range("output_height", sampling.rows, 1, MAX_OUTPUT_SIZE)
        or check_range("output_width", sampling.columns, 1, MAX_OUTPUT_SIZE)
        or check_range("sampling_ratio", sampling.ratio, 0, MAX_SAMPLING_RATIO)
        or check_range("layout", sizes.layout, TW_NCHW, TW_NHWC)
    )


cdef tw_status check_arrays(
    Format format, bint backward, const void* features, const void* rois, const void* values,
    const RoiExtents* sizes, const Sampling* sampling,
) noexcept nogil:
    cdef ptrdiff_t planes = capped_product(sizes.images, sizes.channels)
    cdef ptrdiff_t cells = capped_product(planes, sizes.height * sizes.width)
    cdef ptrdiff_t bins = sizes.roi_count * sampling.rows * sampling.columns
    cdef ptrdiff_t results = capped_product(bins, sizes.channels), item = item_size(format)
    cdef ptrdiff_t coordinates = sizes.roi_count * (5 + sampling.rotated)
    cdef const char* features_name = "input"
    cdef const char* values_name = "output"
    if backward:
        features_name, values_name = "grad_input", "grad_output"
    cdef Buffer[3] buffers = [
        Buffer(features_name, features, cells * item, backward),
        Buffer(values_name, values, results * item, not backward),
        Buffer("rois", rois, coordinates * max(item, 4), False),
    ]
    return (
        check_array(features_name, features, cells)
        or check_array(values_name, values, results)
        or check_array("rois", rois, coordinates)
        or check_all_apart(buffers, 3)
    )


cdef tw_status check_and_run(
    Format format, bint backward, const void* features, const void* rois, const void* values,
    RoiExtents sizes, Sampling sampling,
) noexcept nogil:
    cdef Format position = FLOAT64 if format == FLOAT64 else FLOAT32
    cdef Py_ssize_t coordinate = item_size(position), stray = 0
    cdef bint channels_last = sizes.layout == TW_NHWC
    sampling.ratio = max(sampling.ratio, 0)
    cdef tw_status status = (
        check_target() or check_sizes(&sizes, &sampling)
        or check_arrays(format, backward, features, rois, values, &sizes, &sampling)
    )
    if status != TW_OK:
        return status

    cdef FeatureMap bins = contiguous_map(
        values, format, sizes.roi_count, 1, sizes.channels, sampling.rows, sampling.columns,
        channels_last,
    )
    cdef RoiProblem problem = RoiProblem(
        backward, sizes.roi_count, sampling,
        contiguous_map(
            features, format, sizes.images, 1, sizes.channels, sizes.height, sizes.width,
            channels_last,
        ),
        Boxes(<const char*>rois, position, 0, (5 + sampling.rotated) * coordinate, coordinate),
        BinValues(bins.data, format, bins.image, bins.row, bins.column, bins.channel),
        NULL,
    )
    cdef RoiPlan plan = plan_roi_align(roi_sizes(&problem), this_machine())
    cdef Status outcome = run_roi_align(&problem, &plan, &stray)
    if outcome == INVALID_ARGUMENT:
        return fail(
            TW_INVALID_ARGUMENT, "rois[%td][0] must be the index of one of %td image(s)", stray,
            sizes.images,
        )
    return reported(outcome)


cdef extern tw_status c_roi_align(
    Format format, const void* input, const void* rois, void* output, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, tw_layout layout,
) noexcept nogil:
    cdef RoiExtents sizes = RoiExtents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, False, False
    )
    return check_and_run(format, False, input, rois, output, sizes, sampling)


cdef extern tw_status c_roi_align_backward(
    Format format, const void* grad_output, const void* rois, void* grad_input, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, tw_layout layout,
) noexcept nogil:
    cdef RoiExtents sizes = RoiExtents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, False, False
    )
    return check_and_run(format, True, grad_input, rois, grad_output, sizes, sampling)


cdef extern tw_status c_roi_align_rotated(
    Format format, const void* input, const void* rois, void* output, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, int clockwise, tw_layout layout,
) noexcept nogil:
    cdef RoiExtents sizes = RoiExtents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, True, clockwise
    )
    return check_and_run(format, False, input, rois, output, sizes, sampling)


cdef extern tw_status c_roi_align_rotated_backward(
    Format format, const void* grad_output, const void* rois, void* grad_input, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t roi_count,
    ptrdiff_t output_height, ptrdiff_t output_width, double spatial_scale, ptrdiff_t sampling_ratio,
    int aligned, int clockwise, tw_layout layout,
) noexcept nogil:
    cdef RoiExtents sizes = RoiExtents(images, channels, height, width, roi_count, layout)
    cdef Sampling sampling = Sampling(
        output_height, output_width, spatial_scale, sampling_ratio, aligned, True, clockwise
    )
    return check_and_run(format, True, grad_input, rois, grad_output, sizes, sampling)
