# The rules of convolution, and its problem from strided views, for Python's callers and for C's.

from conv.problem cimport AXES, ConvAxis, ConvProblem, Image, PackedConv, Weights, take_panels
from gemm.call cimport activation_of
from math.matrix cimport Matrix
from runtime cimport Watch
from runtime.formats cimport widened
from runtime.view cimport View

cdef enum:
    MAX_RANK = AXES - 1
    # Limits, as powers of two, within which no place or size overflows.
    EXTENT_BITS = 60
    PATCH_BITS = 32

# The shapes and their meaning are PyTorch's. x and out may lack the axis of images.
cdef struct ConvViews:
    const View* x
    const View* weight
    const View* bias  # or NULL
    const View* out
    const PackedConv* packed  # or NULL; if the weight is packed, its view gives only its shape
    Py_ssize_t groups
    Py_ssize_t stride[MAX_RANK]
    Py_ssize_t padding[MAX_RANK]
    Py_ssize_t dilation[MAX_RANK]
    Py_ssize_t output_padding[MAX_RANK]
    bint pads_same  # stands for `padding`: as much as keeps the size, with an odd zero at the end
    bint channels_last, transposed
    int activation  # a `tw_activation`


cdef inline void view_packed(View* view, const PackedConv* packed) noexcept nogil:
    cdef int axis
    view.data, view.format, view.ndim = <char*>packed, packed.format, packed.rank + 2
    view.shape[0], view.shape[1] = packed.groups * packed.outputs, packed.inputs
    if packed.transposed:
        view.shape[0], view.shape[1] = packed.groups * packed.inputs, packed.outputs
    for axis in range(view.ndim):
        view.steps[axis] = 0
        if axis >= 2:
            view.shape[axis] = packed.taps[axis - 2]


cdef inline int channel_axis(const ConvViews* views) noexcept nogil:
    return views.x.ndim - (1 if views.channels_last else views.weight.ndim - 1)


cdef inline int first_spatial_axis(const ConvViews* views) noexcept nogil:
    return views.x.ndim - (views.weight.ndim - 2) - views.channels_last


cdef inline bint is_within(Py_ssize_t value, Py_ssize_t low) noexcept nogil:
    return low <= value <= <Py_ssize_t>1 << EXTENT_BITS


cdef inline bint times_exceeds(Py_ssize_t a, Py_ssize_t b, int bits) noexcept nogil:
    return <double>a * b > <Py_ssize_t>1 << bits


cdef inline const char* refuse_weight(const ConvViews* views) noexcept nogil:
    """The rule that the weight or the groups break, or NULL."""
    cdef const View* weight = views.weight
    cdef Py_ssize_t patch
    cdef int axis
    if not 3 <= weight.ndim <= MAX_RANK + 2:
        return "weight must have 3, 4 or 5 dimensions"
    if not is_within(views.groups, 1):
        return "groups must be from 1 to 2**60"
    if weight.shape[0] % views.groups:
        return "groups must divide the first dimension of weight"
    if times_exceeds(weight.shape[1], views.groups, EXTENT_BITS):
        return "weight and groups must make at most 2**60 channels"
    patch = max(weight.shape[0] // views.groups if views.transposed else weight.shape[1], 1)
    for axis in range(2, weight.ndim):
        if weight.shape[axis] < 1:
            return "weight must have at least one tap along each axis"
        if times_exceeds(patch, weight.shape[axis], PATCH_BITS):
            return "weight must have at most 2**32 values for each output channel"
        patch *= weight.shape[axis]
    return NULL


cdef inline const char* infer_size(const ConvViews* views, int i, Py_ssize_t* size) noexcept nogil:
    """Turns the size of x along a spatial axis into that of the result."""
    cdef Py_ssize_t stride = views.stride[i], dilation = views.dilation[i]
    cdef Py_ssize_t padding = views.padding[i], gaps = views.weight.shape[2 + i] - 1
    if not is_within(stride, 1):
        return "stride must be from 1 to 2**60"
    if not is_within(padding, 0):
        return "padding must be from 0 to 2**60"
    if not is_within(dilation, 1) or times_exceeds(dilation, gaps, EXTENT_BITS):
        return "dilation must be at least 1, and spread the taps over at most 2**60"
    if times_exceeds(size[0], stride if views.transposed and size[0] > 1 else 1, EXTENT_BITS):
        return "x, at this stride, must span at most 2**60 along each axis"
    if views.transposed:
        if not 0 <= views.output_padding[i] < max(stride, dilation):
            return "output_padding must be at least 0, and less than either stride or dilation"
        size[0] = (size[0] - 1) * stride + gaps * dilation + 1 + views.output_padding[i]
        size[0] -= 2 * padding
        if size[0] < 1:
            return "padding must leave at least one output along each axis"
    elif views.pads_same:
        if stride != 1 or size[0] == 0:
            return "padding='same' needs a stride of 1, and an x that is not empty along any axis"
    elif size[0] + 2 * padding <= gaps * dilation:
        return "the kernel of weight, with its dilation, must fit within x and its padding"
    else:
        size[0] = (size[0] + 2 * padding - gaps * dilation - 1) // stride + 1
    return NULL


cdef inline const char* infer_shape(const ConvViews* views, View* result) noexcept nogil:
    """Gives the result its shape, or returns the rule that is broken. The weight has passed."""
    cdef const View* x = views.x
    cdef const View* weight = views.weight
    cdef Py_ssize_t inputs = weight.shape[1] * views.groups, outputs = weight.shape[0]
    cdef const char* refusal
    cdef int axis
    if views.transposed:
        inputs, outputs = outputs, inputs
    if x.ndim != weight.ndim and x.ndim != weight.ndim - 1:
        return "x must have as many dimensions as weight, or one fewer for a single image"
    if x.shape[channel_axis(views)] != inputs:
        if views.transposed:
            return "x must have weight.shape[0] channels"
        return "x must have groups * weight.shape[1] channels"
    if views.bias != NULL and (views.bias.ndim != 1 or views.bias.shape[0] != outputs):
        return "bias must have one dimension, with a value for each output channel"
    result.ndim = x.ndim
    for axis in range(x.ndim):
        result.shape[axis] = x.shape[axis]
    result.shape[channel_axis(views)] = outputs
    for axis in range(weight.ndim - 2):
        refusal = infer_size(views, axis, &result.shape[first_spatial_axis(views) + axis])
        if refusal != NULL:
            return refusal
    return NULL


cdef inline void state_weights(ConvProblem* p, const ConvViews* views, Watch* watch) noexcept nogil:
    """As much of the problem as packing needs."""
    cdef const View* weight = views.weight
    cdef Py_ssize_t each = weight.shape[0] // views.groups
    cdef int rank = weight.ndim - 2, i
    p.groups, p.transposed, p.watch = views.groups, views.transposed, watch
    p.outputs, p.inputs = each, weight.shape[1]
    p.weights = Weights(
        weight.data, each * weight.steps[0], weight.steps[0], weight.steps[1], 0, weight.format,
        False,
    )
    if views.transposed:
        p.outputs, p.inputs = p.inputs, p.outputs
        p.weights.output_step, p.weights.input_step = weight.steps[1], weight.steps[0]
    for i in range(AXES):
        p.axes[i] = ConvAxis(1, 1, 1, 1, 1, 0, 0, 0, 0)
    for i in range(rank):
        p.axes[AXES - rank + i].taps = weight.shape[2 + i]
        p.axes[AXES - rank + i].weight_step = weight.steps[2 + i]
    if views.packed != NULL:
        take_panels(p, views.packed.panels, widened(views.packed.format))


cdef inline void span_axis(ConvAxis* axis, const ConvViews* views, int place) noexcept nogil:
    axis.size, axis.x_step = views.x.shape[place], views.x.steps[place]
    axis.outputs, axis.out_step = views.out.shape[place], views.out.steps[place]


cdef inline void state_problem(ConvProblem* p, const ConvViews* views, Watch* watch) noexcept nogil:
    cdef int rank = views.weight.ndim - 2, channels = channel_axis(views), i
    cdef ConvAxis* axis
    state_weights(p, views, watch)
    p.x = Image(views.x.data, views.x.steps[channels], views.x.format)
    p.out = Image(views.out.data, views.out.steps[channels], views.out.format)
    p.bias.data, p.activation = NULL, activation_of(views.activation)
    p.gate.data, p.epilogue = NULL, NULL
    if views.bias != NULL:
        p.bias = Matrix(views.bias.data, 0, views.bias.steps[0], views.bias.format)
    if views.x.ndim == views.weight.ndim:
        span_axis(&p.axes[0], views, 0)
    for i in range(rank):
        axis = &p.axes[AXES - rank + i]
        span_axis(axis, views, first_spatial_axis(views) + i)
        axis.stride, axis.dilation = views.stride[i], views.dilation[i]
        axis.padding = (axis.taps - 1) * axis.dilation // 2 if views.pads_same else views.padding[i]
