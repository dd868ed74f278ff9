"""The native calls of BorderAlign and RoIAlign."""

cimport cython

from calls.layout cimport is_channels_last
from math.feature_map cimport FeatureMap, map_of
from roi.call cimport BorderViews, RoiViews, border_problem, roi_problem, shape_bins, shape_values
from roi.problem cimport (
    BACKWARD, MAXIMA, MAX_MAP_SIZE, MAX_OUTPUT_SIZE, MAX_POOL_SIZE, MAX_ROIS, MAX_SAMPLING_RATIO,
    SAMPLES, BorderProblem, BoxSurvey, RoiProblem, Sampling, measure_border, run_border,
    run_roi_align,
)
from roi.tile cimport border_sizes, roi_sizes
from runtime cimport INVALID_ARGUMENT, Status, Watch
from runtime.formats cimport INT8, SWAPPED, UINT64, is_float
from runtime.view cimport View, same_shape
from tilewise._native.calls cimport Call
from tilewise._native.runtime cimport check_status, shape_of, watch_signals
from tilewise._tiling.border cimport BorderPlan, box_BorderSizes
from tilewise._tiling.roi cimport RoiPlan, box_RoiSizes

POOL_SIZE_LIMIT = MAX_POOL_SIZE
OUTPUT_SIZE_LIMIT = MAX_OUTPUT_SIZE
SAMPLING_RATIO_LIMIT = MAX_SAMPLING_RATIO


cdef const View* read_map(Call call, str name, operand, layout) except NULL:
    cdef View view
    call.describe(&view, operand, False)
    if not is_float(view.format):
        raise TypeError(
            f"{name} must have dtype float16, bfloat16, float32 or float64, got {operand.dtype}"
        )
    if view.ndim != 4:
        raise ValueError(f"{name} must have 4 dimensions, {layout}, got {shape_of(&view)}")
    return call.read(name, operand)


cdef const View* expect_gradient(Call call, const View* grad, tuple input_shape) except NULL:
    call.result.ndim = 4
    for axis in range(4):
        call.result.shape[axis] = input_shape[axis]
    call.expect(grad.format & ~SWAPPED)
    return call.result


cdef int check_shape(str name, const View* view, const View* expected, str boxes) except -1:
    if not same_shape(view, expected):
        raise ValueError(
            f"{name} must have shape {shape_of(expected)}, to match input_shape and {boxes}, "
            f"got {shape_of(view)}"
        )
    return 0


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class BorderCall(Call):
    """`first` is the input, or with an `input_shape` the gradient of the output."""

    cdef BorderViews views

    def __cinit__(
        self, first, boxes, Py_ssize_t pool_size, layout, bint keeps_samples=False,
        tuple input_shape=None, argmax=None,
    ):
        cdef BorderViews* views = &self.views
        cdef View expected
        views.pool_size, views.channels_last = pool_size, is_channels_last(layout)
        if input_shape is None:
            views.which, views.values = SAMPLES if keeps_samples else MAXIMA, self.result
            views.features = read_map(self, "input", first, layout)
            self.read_boxes(boxes, "input", layout)
            shape_values(self.result, views)
            self.expect(views.features.format & ~SWAPPED)
            return
        views.which, views.values = BACKWARD, read_map(self, "grad_output", first, layout)
        views.features = expect_gradient(self, views.values, input_shape)
        self.read_boxes(boxes, "input_shape", layout)
        self.describe(&expected, argmax, False)
        if not INT8 <= expected.format & ~SWAPPED <= UINT64:
            raise TypeError(f"argmax must hold integers, got {argmax.dtype}")
        views.argmax = self.read("argmax", argmax)
        shape_values(&expected, views)
        check_shape("grad_output", views.values, &expected, "boxes")
        check_shape("argmax", views.argmax, &expected, "boxes")

    cdef int read_boxes(self, operand, str map_name, layout) except -1:
        cdef FeatureMap map = map_of(self.views.features, self.views.channels_last, 1)
        cdef const View* boxes = self.read("boxes", operand)
        if map.channels % 4:
            raise ValueError(
                f"{map_name} must have a number of channels divisible by 4, a block for each "
                f"border; got {map.channels} in {shape_of(self.views.features)} as {layout}"
            )
        if boxes.ndim != 3 or boxes.shape[2] != 4:
            raise ValueError(f"boxes must have shape [N, K, 4], got {shape_of(boxes)}")
        if boxes.shape[0] != map.images:
            raise ValueError(
                f"boxes must have the batch size of {map_name}, {map.images}, got {boxes.shape[0]}"
            )
        self.views.boxes = boxes
        return 0

    def write_argmax_to(self, argmax):
        """`argmax` is a new int32 array of the result's shape."""
        self.views.argmax = self.also_write("argmax", argmax)

    @property
    def sizes(self):
        cdef Watch watch = watch_signals()
        cdef BorderProblem problem = border_problem(&self.views, &watch)
        cdef BoxSurvey survey
        cdef Status status
        with nogil:
            status = measure_border(&problem, &survey)
        check_status(status)
        return box_BorderSizes(border_sizes(&problem, survey))

    cdef compute(self, plan, Watch* watch):
        cdef BorderPlan tiling = <BorderPlan?>plan
        cdef BorderProblem problem = border_problem(&self.views, watch)
        cdef bint bad_argmax = False
        cdef Status status
        with nogil:
            status = run_border(&problem, &tiling.value, &bad_argmax)
        if bad_argmax:
            limit = problem.pool_size
            raise ValueError(f"argmax must hold only values from 0 to pool_size, which is {limit}")
        if status == INVALID_ARGUMENT:
            raise ValueError("boxes must not change once the call is planned")
        check_status(status)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class RoiCall(Call):
    """Forward, `first` and `size` are the input and output_size; else grad_output, input_shape."""

    cdef RoiViews views

    def __cinit__(
        self, bint backward, first, rois, tuple size not None, layout, double scale,
        Py_ssize_t ratio, bint aligned, bint rotated, bint clockwise,
    ):
        cdef RoiViews* views = &self.views
        cdef FeatureMap bins
        cdef View expected
        views.backward, views.channels_last = backward, is_channels_last(layout)
        views.sampling = Sampling(0, 0, scale, ratio, aligned, rotated, clockwise)
        if not backward:
            views.features, views.bins = read_map(self, "input", first, layout), self.result
            views.sampling.rows, views.sampling.columns = size
            self.read_rois(rois, "input")
            shape_bins(self.result, views)
            self.expect(views.features.format & ~SWAPPED)
            return
        views.bins = read_map(self, "grad_output", first, layout)
        views.features = expect_gradient(self, views.bins, size)
        self.read_rois(rois, "input_shape")
        bins = map_of(views.bins, views.channels_last, 1)
        if not (1 <= bins.height <= MAX_OUTPUT_SIZE and 1 <= bins.width <= MAX_OUTPUT_SIZE):
            raise ValueError(
                f"grad_output's height and width must be from 1 to {OUTPUT_SIZE_LIMIT}, "
                f"got {bins.height} and {bins.width}"
            )
        views.sampling.rows, views.sampling.columns = bins.height, bins.width
        shape_bins(&expected, views)
        check_shape("grad_output", views.bins, &expected, "rois")

    cdef int read_rois(self, operand, str map_name) except -1:
        cdef FeatureMap map = map_of(self.views.features, self.views.channels_last, 1)
        cdef const View* rois = self.read("rois", operand)
        cdef int columns = 5 + self.views.sampling.rotated
        if rois.ndim != 2 or rois.shape[1] != columns:
            box = "x, y, width, height, angle" if columns == 6 else "x1, y1, x2, y2"
            raise ValueError(
                f"rois must have shape [K, {columns}], for image, {box}; got {shape_of(rois)}"
            )
        if rois.shape[0] > MAX_ROIS:
            raise ValueError(f"rois must hold at most {MAX_ROIS} boxes, got {rois.shape[0]}")
        if max(map.images, map.height, map.width) > MAX_MAP_SIZE:
            raise ValueError(
                f"{map_name} must have at most {MAX_MAP_SIZE} images, rows and columns, "
                f"got {shape_of(self.views.features)}"
            )
        self.views.rois = rois
        return 0

    @property
    def sizes(self):
        cdef RoiProblem problem = roi_problem(&self.views, NULL)
        return box_RoiSizes(roi_sizes(&problem))

    cdef compute(self, plan, Watch* watch):
        cdef RoiPlan tiling = <RoiPlan?>plan
        cdef RoiProblem problem = roi_problem(&self.views, watch)
        cdef Py_ssize_t stray = 0
        cdef Status status
        with nogil:
            status = run_roi_align(&problem, &tiling.value, &stray)
        if status == INVALID_ARGUMENT:
            raise ValueError(
                f"rois[{stray}, 0] must be the index of one of {problem.features.images} "
                f"image(s), got {(<object>self.operands[2].owner)[stray, 0]}"
            )
        check_status(status)
