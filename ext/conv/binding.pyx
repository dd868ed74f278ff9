"""The native call of convolution, and packed weights."""

cimport cython
cimport numpy as cnp

from conv.call cimport (
    ConvViews, infer_shape, refuse_weight, state_problem, state_weights, view_packed,
)
from conv.problem cimport ConvProblem, PackedConv, convolve, group_columns, pack_conv, simplify
from math.matrix cimport PANEL_BYTES
from runtime cimport Status, Watch, free_aligned
from runtime.formats cimport NO_FORMAT, SWAPPED, Format, is_float, item_size, widened
from runtime.view cimport View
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

    def __cinit__(
        self, x, weight, bias, stride, padding, dilation, groups, output_padding=None,
        layout="NCHW", activation=None,
    ):
        cdef ConvViews* views = &self.views
        if not isinstance(layout, str) or layout not in ("NCHW", "NHWC"):
            raise ValueError(f"layout must be 'NCHW' or 'NHWC', got {layout!r}")
        views.channels_last, views.transposed = layout == "NHWC", output_padding is not None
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
        with nogil:
            simplify(&problem)
            status = convolve(&problem, &tiling.value)
        check_status(status)
