"""The C API's BorderAlign: checks the arguments and states them as the driver's problem."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from capi.checks cimport (
    Buffer, capped_product, check_all_apart, check_array, check_range, check_size, check_target,
    fail, reported,
)
from roi.problem cimport (
    BACKWARD, MAXIMA, MAX_POOL_SIZE, SAMPLES, BorderPass, BorderProblem, BorderValues, BoxSurvey,
    Boxes, contiguous_map, measure_border, run_border,
)
from roi.tile cimport border_sizes
from runtime cimport INVALID_ARGUMENT, Status, this_machine
from runtime.formats cimport FLOAT32, FLOAT64, INT32, Format, item_size
from tilewise_c cimport TW_INVALID_ARGUMENT, TW_NCHW, TW_NHWC, TW_OK, tw_layout, tw_status
from tiling.border cimport BorderPlan, plan_backward, plan_forward

cdef struct Extents:
    ptrdiff_t images, channels, height, width, box_count, pool_size
    tw_layout layout


cdef BorderValues contiguous_values(
    const void* data, Format format, const Extents* sizes, Py_ssize_t samples
) noexcept nogil:
    cdef Py_ssize_t item = item_size(format), run = sizes.channels * item
    cdef Py_ssize_t box = 4 * samples * item, image = sizes.box_count * box * sizes.channels
    if sizes.layout == TW_NHWC:
        return BorderValues(<char*>data, format, image, 4 * samples * run, run, 4 * run, item)
    return BorderValues(
        <char*>data, format, image, box, samples * item, item, sizes.box_count * box
    )


cdef tw_status check_sizes(const Extents* sizes) noexcept nogil:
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
    const int32_t* argmax, const Extents* sizes, Py_ssize_t samples,
) noexcept nogil:
    cdef ptrdiff_t planes = capped_product(sizes.images, 4 * sizes.channels)
    cdef ptrdiff_t cells = capped_product(planes, capped_product(sizes.height, sizes.width))
    cdef ptrdiff_t results = capped_product(planes, capped_product(sizes.box_count, samples))
    cdef ptrdiff_t corners = capped_product(sizes.images, 4 * sizes.box_count)
    cdef ptrdiff_t item = item_size(format)
    cdef const char* features_name = "input"
    cdef const char* values_name = "output"
    if which == BACKWARD:
        features_name, values_name = "grad_input", "grad_output"
    elif which == SAMPLES:
        values_name = "samples"
    cdef Buffer[4] buffers = [
        Buffer(features_name, features, cells * item, which == BACKWARD),
        Buffer(values_name, values, results * item, which != BACKWARD),
        Buffer("argmax", argmax, 4 * results if argmax != NULL else 0, which != BACKWARD),
        Buffer("boxes", boxes, corners * max(item, 4), False),
    ]
    return (
        check_array(features_name, features, cells)
        or check_array(values_name, values, results)
        or check_array("boxes", boxes, corners)
        or check_array("argmax", argmax, results if which == BACKWARD else 0)
        or check_all_apart(buffers, 4)
    )


cdef tw_status check_and_run(
    Format format, BorderPass which, const void* features, const void* boxes, const void* values,
    const int32_t* argmax, Extents given,
) noexcept nogil:
    cdef const Extents* sizes = &given
    cdef Format position = FLOAT64 if format == FLOAT64 else FLOAT32
    cdef Py_ssize_t coordinate = item_size(position), samples
    cdef BoxSurvey survey
    cdef BorderProblem problem
    cdef BorderPlan plan
    cdef Status outcome
    cdef bint bad_argmax = False
    cdef tw_status status = check_target() or check_sizes(sizes)
    if status != TW_OK:
        return status
    samples = sizes.pool_size + 1 if which == SAMPLES else 1
    status = check_arrays(format, which, features, boxes, values, argmax, sizes, samples)
    if status != TW_OK or sizes.images == 0 or sizes.channels == 0:
        return status

    problem = BorderProblem(
        which=which, box_count=sizes.box_count, pool_size=sizes.pool_size,
        features=contiguous_map(
            features, format, sizes.images, 4, sizes.channels, sizes.height, sizes.width,
            sizes.layout == TW_NHWC,
        ),
        boxes=Boxes(
            <const char*>boxes, position, sizes.box_count * 4 * coordinate, 4 * coordinate,
            coordinate,
        ),
        values=contiguous_values(values, format, sizes, samples),
        argmax=contiguous_values(argmax, INT32, sizes, 1),
        watch=NULL,
    )
    measure_border(&problem, &survey)  # only Ctrl-C could stop it
    if which == BACKWARD:
        plan = plan_backward(border_sizes(&problem, survey), this_machine())
    else:
        plan = plan_forward(border_sizes(&problem, survey), this_machine())
    outcome = run_border(&problem, &plan, &bad_argmax)
    if bad_argmax:
        return fail(TW_INVALID_ARGUMENT, "every argmax must be from 0 to %td", sizes.pool_size)
    if outcome == INVALID_ARGUMENT:
        return fail(TW_INVALID_ARGUMENT, "boxes must not change during the call")
    return reported(outcome)


cdef extern tw_status c_border_align(
    Format format, const void* input, const void* boxes, void* output, int32_t* argmax,
    ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
    tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, pool_size, layout)
    return check_and_run(format, MAXIMA, input, boxes, output, argmax, sizes)


cdef extern tw_status c_border_align_backward(
    Format format, const void* grad_output, const void* boxes, const int32_t* argmax,
    void* grad_input, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
    tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, pool_size, layout)
    return check_and_run(format, BACKWARD, grad_input, boxes, grad_output, argmax, sizes)


cdef extern tw_status c_border_samples(
    Format format, const void* input, const void* boxes, void* samples, ptrdiff_t images,
    ptrdiff_t channels, ptrdiff_t height, ptrdiff_t width, ptrdiff_t box_count, ptrdiff_t pool_size,
    tw_layout layout,
) noexcept nogil:
    cdef Extents sizes = Extents(images, channels, height, width, box_count, pool_size, layout)
    return check_and_run(format, SAMPLES, input, boxes, samples, NULL, sizes)
