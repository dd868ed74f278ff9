# cython: binding=False, always_allow_keywords=False
"""The native calls of batch norm, group norm, pooling, resizing and non-maximum suppression."""

cimport cython

from calls.layout cimport is_channels_last
from maps.call cimport NormViews, axis_of, state_norm
from maps.problem cimport (
    ADAPTIVE_AVERAGE_POOL, AVERAGE_POOL, CUBIC, CUBIC_ANTIALIASED, LINEAR, LINEAR_ANTIALIASED,
    MAX_POOL, MAX_SIDE, NEAREST, NEAREST_EXACT, SPATIAL_AXES, NormProblem, ResampledAxis,
    ResampleProblem, Rule, SuppressionProblem, norm_sizes, resample_sizes, run_norm, run_resample,
    run_suppression,
)
from math.matrix cimport Matrix
from runtime cimport Status, Watch
from runtime.formats cimport BOOL, float_for, item_size, widened
from runtime.view cimport View, element_count, step_at
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport check_status, dtype_of, shape_of
from tilewise._tiling.maps cimport NormPlan, ResamplePlan, box_NormSizes, box_ResampleSizes

cdef dict RESIZINGS = {
    "area": ADAPTIVE_AVERAGE_POOL, "nearest": NEAREST, "nearest_exact": NEAREST_EXACT,
    "linear": LINEAR, "cubic": CUBIC, "linear_antialiased": LINEAR_ANTIALIASED,
    "cubic_antialiased": CUBIC_ANTIALIASED,
}


cdef const View* read_maps(Call call, x, int least_axes) except NULL:
    """Only a broadcast view can be so large that the size of its scratch would overflow."""
    cdef const View* view = call.read("x", x)
    if view.ndim < least_axes:
        raise ValueError(f"x must have at least {least_axes} dimensions, got {shape_of(view)}")
    if <size_t>element_count(view) > <size_t>1 << 44:
        raise ValueError(f"x must have at most 2**44 elements, got shape {shape_of(view)}")
    return view


@cython.no_gc
@cython.auto_pickle(False)
cdef class NormCall(Call):
    """What batch norm and group norm share."""

    cdef NormViews views

    cdef int read_x(self, x, bint channels_last) except -1:
        cdef const View* view = read_maps(self, x, 2)
        cdef int axis
        self.views.x, self.views.out = view, self.result
        self.views.channel_axis = view.ndim - 1 if channels_last else 1
        self.result.ndim = view.ndim
        for axis in range(view.ndim):
            self.result.shape[axis] = view.shape[axis]
        return self.expect(float_for(view.format))

    cdef const View* per_channel(self, str name, operand) except? NULL:
        cdef const View* view = self.read_optional(name, operand)
        cdef Py_ssize_t channels = self.views.x.shape[self.views.channel_axis]
        if view != NULL and (view.ndim != 1 or view.shape[0] != channels):
            raise ValueError(f"{name} must have shape ({channels},), got {shape_of(view)}")
        return view

    cdef bint may_replace(self, const View* input) noexcept:
        return input == self.views.x

    @property
    def sizes(self):
        cdef NormProblem problem
        state_norm(&problem, &self.views, NULL)
        return box_NormSizes(norm_sizes(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef NormPlan tiling = <NormPlan?>plan
        cdef NormProblem problem
        cdef Status status
        state_norm(&problem, &self.views, watch)
        with nogil:
            status = run_norm(&problem, &tiling.value)
        check_status(status)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class BatchNormCall(NormCall):
    """Normalises each channel of `x[image, channel, ...]` by a given mean and variance."""

    def __cinit__(self, x, weight, bias, mean, variance, double eps):
        if mean is None or variance is None:
            raise TypeError("mean and variance must be given")
        self.read_x(x, False)
        self.views.weight = self.per_channel("weight", weight)
        self.views.bias = self.per_channel("bias", bias)
        self.views.mean = self.per_channel("mean", mean)
        self.views.variance = self.per_channel("variance", variance)
        self.views.eps = eps


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class GroupNormCall(NormCall):
    """The arguments are those of `tilewise.group_norm`.

    `means` and `scales` take each group's mean and `1 / sqrt(variance + eps)`. They are contiguous,
    [image, group], and in the working precision.
    """

    def __cinit__(
        self, x, Py_ssize_t groups, weight, bias, double eps, layout="NCHW", means=None, scales=None
    ):
        self.read_x(x, is_channels_last(layout))
        cdef Py_ssize_t channels = self.views.x.shape[self.views.channel_axis]
        if groups < 1 or channels % groups:
            raise ValueError(
                f"groups must divide the {channels} channels of {shape_of(self.views.x)} as "
                f"{layout}, got {groups}"
            )
        self.views.groups, self.views.eps = groups, eps
        self.views.weight = self.per_channel("weight", weight)
        self.views.bias = self.per_channel("bias", bias)
        self.views.means = self.per_group("means", means)
        self.views.scales = self.per_group("scales", scales)

    cdef const View* per_group(self, str name, operand) except? NULL:
        cdef const View* view = self.also_write(name, operand)
        if view == NULL:
            return NULL
        cdef tuple shape = (self.views.x.shape[0], self.views.groups)
        cdef Py_ssize_t size = item_size(view.format)
        if (
            view.format != widened(self.result.format) or shape_of(view) != shape
            or step_at(view, 1) not in (0, size)
            or step_at(view, 2) not in (0, self.views.groups * size)
        ):
            dtype = dtype_of(widened(self.result.format))
            raise ValueError(f"{name} must be contiguous, with shape {shape} and dtype {dtype}")
        return view


cdef Py_ssize_t checked_side(str name, value, Py_ssize_t least) except -1:
    if not least <= value <= MAX_SIDE:
        raise ValueError(f"{name} must be from {least} to {MAX_SIDE}, got {value}")
    return value


cdef Py_ssize_t side_at(str name, values, int axis, int axes, Py_ssize_t least) except -1:
    """Of a sequence with a number for each axis, or one for all."""
    if len(values) not in (1, axes):
        raise ValueError(f"{name} must have 1 or {axes} numbers, got {values}")
    return checked_side(name, values[axis if len(values) > 1 else 0], least)


@cython.no_gc
@cython.auto_pickle(False)
cdef class ResampleCall(Call):
    """What pooling and resizing share. `x` is [image, channel] and one to three spatial axes."""

    cdef const View* x
    cdef ResampleProblem problem
    cdef int axes

    cdef int read_x(self, x) except -1:
        cdef int i
        self.x = read_maps(self, x, 3)
        self.axes = self.x.ndim - 2
        if self.axes > SPATIAL_AXES:
            raise ValueError(f"x must have at most 5 dimensions, got {shape_of(self.x)}")
        for i in range(SPATIAL_AXES):
            self.problem.axes[i] = ResampledAxis(1, 1, 0, 0, 1, 1, 0, 1, 0)
        for i in range(self.axes):
            self.axis(i).cells = checked_side("each side of x", self.x.shape[2 + i], 1)
        return 0

    cdef ResampledAxis* axis(self, int spatial) noexcept:
        return &self.problem.axes[SPATIAL_AXES - self.axes + spatial]

    cdef int infer_result(self) except -1:
        cdef View* result = self.result
        cdef int i
        result.ndim = self.x.ndim
        result.shape[0], result.shape[1] = self.x.shape[0], self.x.shape[1]
        for i in range(self.axes):
            result.shape[2 + i] = checked_side("each side of the result", self.axis(i).results, 1)
        return self.expect(float_for(self.x.format))

    cdef void state(self, ResampleProblem* problem, Watch* watch) noexcept:
        cdef const View* x = self.x
        cdef const View* out = self.result
        cdef int place
        problem[0] = self.problem
        problem.x, problem.out, problem.watch = x.data, out.data, watch
        problem.x_format, problem.out_format = x.format, out.format
        problem.images, problem.channels = axis_of(x, out, 0), axis_of(x, out, 1)
        for place in range(1, self.axes + 1):
            problem.axes[SPATIAL_AXES - place].x = x.steps[x.ndim - place]
            problem.axes[SPATIAL_AXES - place].out = out.steps[x.ndim - place]

    @property
    def sizes(self):
        cdef ResampleProblem problem
        self.state(&problem, NULL)
        return box_ResampleSizes(resample_sizes(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef ResamplePlan tiling = <ResamplePlan?>plan
        cdef ResampleProblem problem
        cdef Status status
        self.state(&problem, watch)
        with nogil:
            status = run_resample(&problem, &tiling.value)
        check_status(status)


cdef Py_ssize_t window_count(const ResampledAxis* axis, bint rounds_up) noexcept:
    """Rounding up adds a window that the end cuts short, unless it would start in the padding."""
    cdef Py_ssize_t room = axis.cells + 2 * axis.padding - (axis.kernel - 1) * axis.dilation - 1
    if rounds_up:
        room = min(room + axis.stride - 1, axis.cells + axis.padding - 1)
    return room // axis.stride + 1 if room >= 0 else 0


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class PoolCall(ResampleCall):
    """The largest cell of each window, or with no `dilation` their average, as in PyTorch."""

    def __cinit__(
        self, x, kernel, stride, padding, dilation, bint ceil_mode, bint counts_padding=False,
        divisor=None,
    ):
        cdef ResampledAxis* axis
        cdef int i
        self.read_x(x)
        self.problem.rule = AVERAGE_POOL if dilation is None else MAX_POOL
        self.problem.counts_padding = counts_padding
        if divisor == 0:
            raise ValueError("divisor must not be 0")
        self.problem.divisor = divisor or 0
        for i in range(self.axes):
            axis = self.axis(i)
            axis.kernel = side_at("kernel", kernel, i, self.axes, 1)
            axis.stride = side_at("stride", stride or kernel, i, self.axes, 1)
            axis.padding = side_at("padding", padding, i, self.axes, 0)
            if dilation is not None:
                axis.dilation = side_at("dilation", dilation, i, self.axes, 1)
            if axis.padding > axis.kernel // 2:
                raise ValueError(f"padding must be at most half of {kernel}, got {padding}")
            axis.results = window_count(axis, ceil_mode)
        self.infer_result()


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class ResizeCall(ResampleCall):
    """Resizes to `size` by one of RESIZINGS. A zoom that is positive sets an axis's spacing."""

    def __cinit__(self, x, str method, size, bint aligns_corners=False, tuple zooms=()):
        cdef int i
        self.read_x(x)
        self.problem.rule = <Rule><int>RESIZINGS[method]
        self.problem.aligns_corners = aligns_corners
        if len(size) != self.axes or len(zooms) > self.axes:
            raise ValueError(f"size and zooms must be for {self.axes} axes, got {size} and {zooms}")
        for i in range(self.axes):
            self.axis(i).results = size[i]
        for i, zoom in enumerate(zooms):
            if zoom is not None and zoom > 0:
                if not 2.0 ** -64 < zoom < 2.0 ** 64:
                    raise ValueError(f"a zoom must be between 2**-64 and 2**64, got {zoom}")
                self.axis(i).zoom = zoom
        self.infer_result()


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class SuppressionCall(Call):
    """For each box, whether its intersection over union with every earlier box that was kept is at
    most `threshold`. It needs no plan."""

    cdef const View* boxes
    cdef double threshold

    def __cinit__(self, boxes, double threshold):
        self.boxes, self.threshold = read_maps(self, boxes, 2), threshold
        if self.boxes.ndim != 2 or self.boxes.shape[1] != 4:
            raise ValueError(f"boxes must have shape (n, 4), got {shape_of(self.boxes)}")
        self.result.ndim, self.result.shape[0] = 1, self.boxes.shape[0]
        self.expect(BOOL)

    cdef compute(self, plan, Watch* watch):
        cdef const View* boxes = self.boxes
        cdef SuppressionProblem problem = SuppressionProblem(
            Matrix(boxes.data, boxes.steps[0], boxes.steps[1], boxes.format), boxes.shape[0],
            self.threshold, self.result.data, self.result.steps[0], watch,
        )
        cdef Status status
        with nogil:
            status = run_suppression(&problem)
        check_status(status)
