"""The native call of convolution, and packed weights."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from calls.layout cimport is_channels_last
from conv.call cimport (
    ConvViews, channel_axis, infer_shape, refuse_weight, state_problem, state_weights, view_packed,
)
from conv.epilogue cimport CLAMP, HARDSIGMOID, HARDSWISH, NO_RAMP, Epilogue
from conv.problem cimport (
    ConvProblem, Gate, PackedConv, convolve, group_columns, pack_conv, simplify,
)
from gemm.call cimport activation_of
from gemm.problem cimport NO_ACTIVATION
from maps.call cimport NormViews, parameters_of
from math.matrix cimport PANEL_BYTES
from runtime cimport Status, Watch, free_aligned
from runtime.formats cimport FLOAT32, NO_FORMAT, SWAPPED, Format, is_float, item_size, widened
from runtime.view cimport View, element_count, same_layout, same_shape
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport (
    array_on, check_status, dtype_of, format_of_dtype, shape_of, view_array, watch_signals,
)
from tilewise._tiling.conv cimport ConvPlan, box_ConvSizes

import operator
import reprlib

import numpy

from tilewise._native.gemm import activation_number

cnp.import_array()

cdef dict RAMPS = {"relu": CLAMP, "hardsigmoid": HARDSIGMOID, "hardswish": HARDSWISH}
cdef str FLOAT_NAMES = "float16, bfloat16, float32 or float64"
cdef object TOO_LARGE = 2**62  # for any argument


cdef Py_ssize_t read_integer(str name, value, str expected) except? -1:
    if type(value) is not int:
        try:
            if isinstance(value, bool):
                raise TypeError
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} must be {expected}, got {reprlib.repr(value)}") from None
    return -1 if value < 0 else min(value, TOO_LARGE)


cdef int read_each(Py_ssize_t* to, str name, value, int rank) except -1:
    """One integer for all the axes, or one for each."""
    cdef str expected = "an integer, or one for each spatial axis"
    cdef int axis
    if isinstance(value, cnp.ndarray):
        value = value.tolist()
    if not isinstance(value, (list, tuple)):
        value = (value,)
    cdef Py_ssize_t count = len(value)
    if count != 1 and count != rank:
        raise ValueError(f"{name} must be {expected} of the {rank}, got {reprlib.repr(value)}")
    for axis in range(rank):
        to[axis] = read_integer(name, value[axis % count], expected)
    return 0


cdef int read_groups(ConvViews* views, groups) except -1:
    views.groups = read_integer("groups", groups, "an integer")
    cdef const char* refusal = refuse_weight(views)
    if refusal != NULL:
        raise ValueError(
            f"{refusal.decode()}: weight has shape {shape_of(views.weight)}, and groups is {groups}"
        )
    return 0


cdef bint takes_gate(const ConvViews* views) noexcept:
    cdef const View* x = views.x
    cdef int channels = channel_axis(views), axis
    cdef Py_ssize_t step = x.shape[channels] * sizeof(float)
    if views.transposed or views.groups > 1 or min(views.weight.shape[0], x.shape[channels]) < 2:
        return False
    for axis in reversed(range(x.ndim)):
        if axis != channels:
            if x.shape[axis] == 0 or (x.shape[axis] > 1 and x.steps[axis] != step):
                return False
            step *= x.shape[axis]
    return x.ndim == views.weight.ndim and x.format == FLOAT32 and x.steps[channels] == 4


@cython.final
cdef class ConvPanels:
    cdef PackedConv* packed

    def __cinit__(self, cnp.ndarray weight not None, groups, bint transposed):
        cdef View view
        cdef ConvViews views
        cdef ConvProblem problem
        cdef Watch watch = watch_signals()
        cdef Status status
        view_array(&view, weight)
        if not is_float(view.format):
            raise TypeError(f"weight must hold {FLOAT_NAMES}, got {(<object>weight).dtype}")
        views.weight, views.packed, views.transposed = &view, NULL, transposed
        read_groups(&views, groups)
        state_weights(&problem, &views, &watch)
        with nogil:
            status = pack_conv(&problem, view.ndim - 2, &self.packed)
        check_status(status)

    def __dealloc__(self):
        free_aligned(self.packed)

    @property
    def shape(self):
        cdef View view
        view_packed(&view, self.packed)
        return shape_of(&view)

    @property
    def dtype(self):
        return dtype_of(self.packed.format)

    @property
    def groups(self):
        return self.packed.groups

    @property
    def transposed(self):
        return self.packed.transposed

    def unpacked(self):
        """In the dtype of the sum."""
        cdef const PackedConv* packed = self.packed
        cdef View view
        view.data, view.format, view.ndim = packed.panels, widened(packed.format), 1
        shape, width = self.shape, PANEL_BYTES // item_size(view.format)
        if 0 in shape:
            return numpy.empty(shape, dtype_of(view.format))
        depth = packed.inputs * numpy.prod(shape[2:])
        columns = packed.groups * group_columns(packed.outputs, view.format)
        view.shape[0] = (columns + width - 1) // width * width * depth
        view.steps[0] = item_size(view.format)
        rows = array_on(&view, self).reshape(-1, depth, width).swapaxes(1, 2).reshape(-1, depth)
        groups = rows[:columns].reshape(packed.groups, -1, *shape[2:], packed.inputs)
        plain = numpy.moveaxis(groups[:, :packed.outputs], -1, 1 if packed.transposed else 2)
        return plain.reshape(shape).copy()


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class ConvCall(Call):
    """A convolution, which is transposed if it has an `output_padding`. `weight` may be packed."""

    cdef ConvViews views
    cdef bint has_epilogue
    cdef Epilogue epilogue
    cdef NormViews norm
    cdef const View* residual
    cdef const View* gate

    def __cinit__(
        self, x, weight, bias, stride, padding, dilation, groups, output_padding=None,
        layout="NCHW", activation=None,
    ):
        cdef ConvViews* views = &self.views
        views.channels_last = is_channels_last(layout)
        views.transposed = output_padding is not None
        views.x, views.weight = self.read("x", x), self.read("weight", weight)
        views.bias, views.out = self.read_optional("bias", bias), self.result
        if activation is not None:
            views.activation = activation_number(activation)
        read_groups(views, groups)
        cdef int rank = views.weight.ndim - 2
        read_each(views.stride, "stride", stride, rank)
        read_each(views.dilation, "dilation", dilation, rank)
        if views.transposed:
            read_each(views.output_padding, "output_padding", output_padding, rank)
        if views.transposed or not isinstance(padding, str):
            read_each(views.padding, "padding", padding, rank)
        elif padding in ("same", "valid"):
            views.pads_same = padding == "same"
        else:
            raise ValueError(f"padding must be integers, 'same' or 'valid', got {padding!r}")
        cdef const char* refusal = infer_shape(views, self.result)
        if refusal != NULL:
            given = {"bias shape": None if bias is None else shape_of(views.bias)}
            given |= {"stride": stride, "padding": padding, "output_padding": output_padding}
            given |= {"dilation": dilation, "groups": groups}
            raise ValueError(
                f"{refusal.decode()}; got shapes {shape_of(views.x)} as {layout} and "
                f"{shape_of(views.weight)}"
                + "".join([f", {name} {it}" for name, it in given.items() if it is not None])
            )
        self.expect(self.promoted())
        if type(weight) is ConvPanels:
            self.check_packed((<ConvPanels>weight).packed)

    def add_gate(self, gate):
        """Has x multiplied first by `gate[image, channel]`, with the bits of that product."""
        cdef const ConvViews* views = &self.views
        if self.gate != NULL or self.out is not None:
            raise ValueError("a gate must come once, before `out`")
        if not takes_gate(views) or self.result.format != FLOAT32:
            raise ValueError(
                "a gate needs a plain convolution with one group and several channels, and a batch "
                "of contiguous float32 with the channels last in memory"
            )
        cdef const View* view = self.read("gate", gate)
        cdef tuple shape = (views.x.shape[0], views.weight.shape[1])
        if view.format != FLOAT32 or shape_of(view) != shape or view.steps[1] != sizeof(float):
            raise ValueError(f"gate must have shape {shape}, and contiguous rows of float32")
        self.gate = view

    def add_epilogue(self, norm=None, residual=None, activation=None):
        """Has the result go through further layers, with the bits that each gives alone.

        `norm` holds the arguments of a `BatchNormCall` after its x. `residual` is added next, and
        must have the strides of the result. `activation` is a name, or the two limits of a clamp.
        """
        cdef Epilogue* epilogue = &self.epilogue
        if self.has_epilogue or self.views.activation or self.out is not None:
            raise ValueError("an epilogue must come once, before `out`, and hold the activation")
        if self.result.format != FLOAT32 or self.views.transposed:
            raise TypeError("only a convolution in float32 that is not transposed has an epilogue")
        self.has_epilogue = True
        epilogue.ramp, epilogue.function = NO_RAMP, NO_ACTIVATION
        epilogue.low, epilogue.high = 0, INFINITY
        if isinstance(activation, tuple):
            epilogue.ramp, (epilogue.low, epilogue.high) = CLAMP, activation
            if not epilogue.low <= epilogue.high:
                raise ValueError(f"the limits of a clamp must be in order, got {activation}")
        elif activation in RAMPS:
            epilogue.ramp = RAMPS[activation]
        elif activation is not None:
            epilogue.function = activation_of(activation_number(activation))
        if norm is not None:
            weight, bias, mean, variance, self.norm.eps = norm
            if mean is None or variance is None:
                raise TypeError("mean and variance must be given")
            self.norm.weight = self.per_channel("the norm's weight", weight)
            self.norm.bias = self.per_channel("the norm's bias", bias)
            self.norm.mean = self.per_channel("mean", mean)
            self.norm.variance = self.per_channel("variance", variance)
        self.residual = self.read_optional("residual", residual)

    cdef const View* per_channel(self, str name, operand) except? NULL:
        cdef const View* view = self.read_optional(name, operand)
        cdef Py_ssize_t channels = self.result.shape[channel_axis(&self.views)]
        if view != NULL and (view.ndim != 1 or view.shape[0] != channels):
            raise ValueError(f"{name} must have shape ({channels},), got {shape_of(view)}")
        return view

    cdef const Epilogue* stated_epilogue(self) except NULL:
        cdef const View* residual = self.residual
        if residual != NULL and not (
            same_shape(residual, self.result) and same_layout(residual, self.result)
        ):
            raise ValueError("residual must have the dtype, shape and strides of the result")
        self.epilogue.norm = parameters_of(&self.norm)
        self.epilogue.residual = NULL if residual == NULL else residual.data
        return &self.epilogue

    cdef int describe(self, View* view, operand, bint is_written) except -1:
        if is_written or type(operand) is not ConvPanels:
            return Call.describe(self, view, operand, is_written)
        view_packed(view, (<ConvPanels>operand).packed)
        return 0

    cdef Format promoted(self) except -1:
        cdef Format x = self.views.x.format, weight = self.views.weight.format
        cdef Format format = x & ~SWAPPED
        if x != weight:
            try:
                format = format_of_dtype(numpy.result_type(dtype_of(x), dtype_of(weight)))
            except TypeError:  # NumPy has no common type for the two
                format = NO_FORMAT
        if not is_float(format):
            raise TypeError(
                f"x and weight must promote to {FLOAT_NAMES}, got {dtype_of(x)} and "
                f"{dtype_of(weight)}"
            )
        return format

    cdef int check_packed(self, const PackedConv* packed) except -1:
        if packed.groups != self.views.groups or packed.transposed != self.views.transposed:
            raise ValueError(
                f"weight must be packed with groups={self.views.groups} and "
                f"transposed={self.views.transposed}, got {packed.groups} and {packed.transposed}"
            )
        if widened(packed.format) != widened(self.result.format):
            raise TypeError("a packed weight must hold float64 if the result does")
        return 0

    cdef void state(self, ConvProblem* problem, Watch* watch) noexcept:
        if type(<object>self.operands[2].owner) is ConvPanels:
            self.views.packed = <const PackedConv*>self.views.weight.data
        state_problem(problem, &self.views, watch)
        if self.gate != NULL:
            problem.gate = Gate(
                self.gate.data, self.gate.steps[0],
                element_count(self.views.x) // self.gate.shape[0] * sizeof(float),
            )

    @property
    def sizes(self):
        cdef ConvProblem problem
        self.state(&problem, NULL)
        return box_ConvSizes(simplify(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef ConvPlan tiling = <ConvPlan?>plan
        cdef ConvProblem problem
        cdef Status status
        self.state(&problem, watch)
        if self.has_epilogue:
            problem.epilogue = self.stated_epilogue()
        with nogil:
            simplify(&problem)
            status = convolve(&problem, &tiling.value)
        check_status(status)
