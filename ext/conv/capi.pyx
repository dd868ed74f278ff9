"""The C API's convolution: checks the arguments, and makes views of the pointers."""

from libc.stddef cimport ptrdiff_t

from capi.checks cimport (
    READ, WRITTEN, Arrays, add_array, check_array, check_arrays, check_range, check_size,
    check_target, fail, reported,
)
from conv.call cimport (
    MAX_RANK, ConvViews, channel_axis, first_spatial_axis, infer_shape, refuse_weight,
    state_problem, state_weights, view_packed,
)
from conv.problem cimport ConvProblem, PackedConv, convolve, pack_conv, simplify
from runtime cimport free_aligned, this_machine
from runtime.formats cimport Format
from runtime.view cimport View, same_shape
from tilewise_c cimport (
    TW_ACTIVATION_NONE, TW_ACTIVATION_SIGMOID, TW_INVALID_ARGUMENT, TW_NCHW, TW_NHWC, TW_OK,
    tw_activation, tw_conv_shape, tw_packed_conv, tw_status,
)
from tiling.conv cimport ConvPlan, plan_conv

# Views that have only their shapes yet.
cdef struct ConvShapes:
    ConvViews views
    View x, weight, out


cdef inline tw_status refused(const char* rule) noexcept nogil:
    return TW_OK if rule == NULL else fail(TW_INVALID_ARGUMENT, "%s", rule)


cdef tw_status shape_weight(
    ConvShapes* shapes, const tw_conv_shape* given, bint transposed
) noexcept nogil:
    cdef View* weight = &shapes.weight
    cdef int axis
    cdef tw_status status = (
        check_array("shape", given, 1)
        or check_range("axes", given.axes, 1, MAX_RANK)
        or check_size("in_channels", given.in_channels)
        or check_size("out_channels", given.out_channels)
    )
    if status != TW_OK:
        return status
    if given.groups < 1 or given.in_channels % given.groups or given.out_channels % given.groups:
        return refused("groups must be positive, and divide both in_channels and out_channels")
    weight.ndim = given.axes + 2
    weight.shape[0] = given.in_channels if transposed else given.out_channels
    weight.shape[1] = given.out_channels if transposed else given.in_channels
    weight.shape[1] //= given.groups
    for axis in range(given.axes):
        weight.shape[2 + axis] = given.kernel[axis]
    shapes.views.weight, shapes.views.packed = weight, NULL
    shapes.views.groups, shapes.views.transposed = given.groups, transposed != 0
    return refused(refuse_weight(&shapes.views))


cdef tw_status shape_all(
    ConvShapes* shapes, const tw_conv_shape* given, bint transposed
) noexcept nogil:
    cdef ConvViews* views = &shapes.views
    cdef int axis
    cdef tw_status status = (
        shape_weight(shapes, given, transposed)
        or check_size("images", given.images)
        or check_range("layout", given.layout, TW_NCHW, TW_NHWC)
    )
    if status != TW_OK:
        return status
    views.x, views.bias, views.pads_same = &shapes.x, NULL, False
    shapes.x.ndim, views.channels_last = given.axes + 2, given.layout == TW_NHWC
    shapes.x.shape[0], shapes.x.shape[channel_axis(views)] = given.images, given.in_channels
    for axis in range(given.axes):
        if check_size("size", given.size[axis]):
            return TW_INVALID_ARGUMENT
        shapes.x.shape[first_spatial_axis(views) + axis] = given.size[axis]
        views.stride[axis], views.padding[axis] = given.stride[axis], given.padding[axis]
        views.dilation[axis] = given.dilation[axis]
        views.output_padding[axis] = given.output_padding[axis] if views.transposed else 0
    return refused(infer_shape(views, &shapes.out))


cdef extern tw_status tw_conv_output_size(
    const tw_conv_shape* shape, int transposed, ptrdiff_t* size
) noexcept nogil:
    cdef ConvShapes shapes
    cdef tw_status status = shape_all(&shapes, shape, transposed) or check_array("size", size, 1)
    cdef int axis
    for axis in range(shape.axes if status == TW_OK else 0):
        size[axis] = shapes.out.shape[first_spatial_axis(&shapes.views) + axis]
    return status


cdef inline const View* add_input(
    Arrays* arrays, const char* name, const void* data, Format format, const View* like
) noexcept nogil:
    return add_array(arrays, name, READ, data, format, like.ndim, <const ptrdiff_t*>like.shape)


cdef bint fits(const PackedConv* packed, const ConvViews* views, Format format) noexcept nogil:
    cdef View view
    view_packed(&view, packed)
    return (
        packed.format == format and packed.groups == views.groups
        and same_shape(&view, views.weight)
    )


cdef tw_status run_conv(
    Format format, const tw_conv_shape* shape, bint transposed, const void* x, const void* weight,
    const PackedConv* packed, const void* bias, void* out, tw_activation activation,
) noexcept nogil:
    cdef ConvShapes shapes
    cdef ConvViews* views = &shapes.views
    cdef Arrays arrays
    cdef ConvProblem problem
    cdef ConvPlan plan
    cdef tw_status status = (
        check_target()
        or shape_all(&shapes, shape, transposed)
        or check_range("activation", activation, TW_ACTIVATION_NONE, TW_ACTIVATION_SIGMOID)
    )
    if status != TW_OK:
        return status
    arrays.count, views.activation, views.packed = 0, activation, packed
    if packed == NULL:
        views.weight = add_input(&arrays, "weight", weight, format, &shapes.weight)
    elif fits(packed, views, format):
        view_packed(&shapes.weight, packed)
    else:
        return refused("weight must come from tw_pack_conv of the same type and shape")
    views.x = add_input(&arrays, "x", x, format, &shapes.x)
    views.out = add_array(
        &arrays, "out", WRITTEN, out, format, shapes.out.ndim, <ptrdiff_t*>shapes.out.shape
    )
    if bias != NULL:
        views.bias = add_array(&arrays, "bias", READ, bias, format, 1, &shape.out_channels)
    if check_arrays(&arrays):
        return TW_INVALID_ARGUMENT
    state_problem(&problem, views, NULL)
    plan = plan_conv(simplify(&problem), this_machine())
    return reported(convolve(&problem, &plan))


cdef extern tw_status c_conv(
    Format format, const tw_conv_shape* shape, const void* x, const void* weight, const void* bias,
    void* out, tw_activation activation,
) noexcept nogil:
    return run_conv(format, shape, False, x, weight, NULL, bias, out, activation)


cdef extern tw_status c_conv_transpose(
    Format format, const tw_conv_shape* shape, const void* x, const void* weight, const void* bias,
    void* out,
) noexcept nogil:
    return run_conv(format, shape, True, x, weight, NULL, bias, out, TW_ACTIVATION_NONE)


cdef extern tw_status c_conv_packed(
    Format format, const tw_conv_shape* shape, const void* x, const tw_packed_conv* weight,
    const void* bias, void* out, tw_activation activation,
) noexcept nogil:
    cdef const PackedConv* packed = <const PackedConv*>weight
    return check_array("weight", packed, 1) or run_conv(
        format, shape, packed.transposed, x, NULL, packed, bias, out, activation
    )


cdef extern tw_status c_pack_conv(
    Format format, const tw_conv_shape* shape, int transposed, const void* weight,
    tw_packed_conv** packed,
) noexcept nogil:
    cdef ConvShapes shapes
    cdef Arrays arrays
    cdef ConvProblem problem
    cdef tw_status status = (
        check_target()
        or shape_weight(&shapes, shape, transposed)
        or check_array("packed", packed, 1)
    )
    if status != TW_OK:
        return status
    arrays.count = 0
    shapes.views.weight = add_input(&arrays, "weight", weight, format, &shapes.weight)
    if check_arrays(&arrays):
        return TW_INVALID_ARGUMENT
    state_weights(&problem, &shapes.views, NULL)
    return reported(pack_conv(&problem, shape.axes, <PackedConv**>packed))


cdef extern void tw_packed_conv_free(tw_packed_conv* packed) noexcept nogil:
    free_aligned(packed)
