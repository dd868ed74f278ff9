"""The C API's BorderAlign: checks the arguments and states them as the driver's problem."""

from libc.stdint cimport int32_t

from border.problem cimport (
    MAX_POOL_SIZE, BorderProblem, BorderValues, Boxes, FeatureMap, tw_private_border_align,
    tw_private_border_align_backward, tw_private_border_samples,
)
from runtime cimport INVALID_ARGUMENT
from runtime.formats cimport FLOAT32, FLOAT64, INT32, Format, item_size
from tilewise cimport TW_NCHW, TW_NHWC, tw_layout

include "capi/checks.pxi"

cdef extern from "capi/untyped.h":
    ctypedef struct BorderSizes:
        ptrdiff_t images, channels, height, width, box_count, pool_size
        tw_layout layout

    ctypedef enum BorderPass:
        BORDER_FORWARD
        BORDER_BACKWARD
        BORDER_SAMPLES


cdef FeatureMap contiguous_map(
    const void* data, Format format, const BorderSizes* sizes
) noexcept nogil:
    cdef Py_ssize_t item = item_size(format), pixel = 4 * sizes.channels * item
    cdef Py_ssize_t width = sizes.width, cells = sizes.height * width
    if sizes.layout == TW_NHWC:
        return FeatureMap(<char*>data, format, cells * pixel, item, width * pixel, pixel)
    return FeatureMap(<char*>data, format, cells * pixel, cells * item, width * item, item)


cdef BorderValues contiguous_values(
    const void* data, Format format, const BorderSizes* sizes, Py_ssize_t samples
) noexcept nogil:
    cdef Py_ssize_t item = item_size(format), run = sizes.channels * item
    cdef Py_ssize_t box = 4 * samples * item, image = sizes.box_count * box * sizes.channels
    if sizes.layout == TW_NHWC:
        return BorderValues(<char*>data, format, image, 4 * samples * run, run, 4 * run, item)
    return BorderValues(
        <char*>data, format, image, box, samples * item, item, sizes.box_count * box
    )


cdef tw_status check_sizes(const BorderSizes* sizes) noexcept nogil:
    return (
        check_size("images", sizes.images)
        or check_size("channels", sizes.channels)
        or check_size("height", sizes.height)
        or check_size("width", sizes.width)
        or check_size("box_count", sizes.box_count)
        or check_range("pool_size", sizes.pool_size, 1, MAX_POOL_SIZE)
        or check_range("layout", sizes.layout, TW_NCHW, TW_NHWC)
    )


cdef tw_status check_arrays(
    Format format, BorderPass which, const void* features, const void* boxes, const void* values,
    const int32_t* argmax, const BorderSizes* sizes, Py_ssize_t samples,
) noexcept nogil:
    cdef ptrdiff_t planes = capped_product(sizes.images, 4 * sizes.channels)
    cdef ptrdiff_t cells = capped_product(planes, capped_product(sizes.height, sizes.width))
    cdef ptrdiff_t results = capped_product(planes, capped_product(sizes.box_count, samples))
    cdef ptrdiff_t item = item_size(format)
    cdef const char* features_name = "input"
    cdef const char* values_name = "output"
    if which == BORDER_BACKWARD:
        features_name, values_name = "grad_input", "grad_output"
    elif which == BORDER_SAMPLES:
        values_name = "samples"
    return (
        check_array(features_name, features, cells)
        or check_array(values_name, values, results)
        or check_array("boxes", boxes, capped_product(sizes.images, 4 * sizes.box_count))
        or check_array("argmax", argmax, results if which == BORDER_BACKWARD else 0)
        or check_apart(values_name, values, results * item, features_name, features, cells * item)
    )


cdef extern tw_status c_border(
    Format format, BorderPass which, const void* features, const void* boxes, const void* values,
    const int32_t* argmax, const BorderSizes* sizes,
) noexcept nogil:
    cdef Format position = FLOAT64 if format == FLOAT64 else FLOAT32
    cdef Py_ssize_t coordinate = item_size(position), samples
    cdef BorderProblem problem
    cdef Status outcome
    cdef tw_status status = check_target() or check_sizes(sizes)
    if status != TW_OK:
        return status
    samples = sizes.pool_size + 1 if which == BORDER_SAMPLES else 1
    status = check_arrays(format, which, features, boxes, values, argmax, sizes, samples)
    if status != TW_OK or sizes.images == 0 or sizes.channels == 0:
        return status

    problem = BorderProblem(
        images=sizes.images, channels=sizes.channels, height=sizes.height, width=sizes.width,
        box_count=sizes.box_count, pool_size=sizes.pool_size,
        features=contiguous_map(features, format, sizes),
        boxes=Boxes(
            <const char*>boxes, position, sizes.box_count * 4 * coordinate, 4 * coordinate,
            coordinate,
        ),
        values=contiguous_values(values, format, sizes, samples),
        argmax=contiguous_values(argmax, INT32, sizes, 1),
        watch=NULL,
    )
    if which == BORDER_FORWARD:
        return reported(tw_private_border_align(&problem))
    if which == BORDER_SAMPLES:
        return reported(tw_private_border_samples(&problem))
    outcome = tw_private_border_align_backward(&problem)
    if outcome == INVALID_ARGUMENT:
        return fail(TW_INVALID_ARGUMENT, "every argmax must be from 0 to %td", sizes.pool_size)
    return reported(outcome)
