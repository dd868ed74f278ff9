"""Describes NumPy arrays to the drivers. `tilewise._border` and `_roi` have checked them."""

cimport cython
cimport numpy as cnp

from roi.problem cimport (
    BACKWARD, MAXIMA, MAX_MAP_SIZE, MAX_OUTPUT_SIZE, MAX_POOL_SIZE, MAX_ROIS, MAX_SAMPLING_RATIO,
    SAMPLES, BinValues, BorderPass, BorderProblem, BorderValues, BoxSurvey, Boxes, FeatureMap,
    RoiProblem, Sampling, measure_border, run_border, run_roi_align,
)
from roi.tile cimport border_sizes, roi_sizes
from runtime cimport INVALID_ARGUMENT, Status, Watch
from tilewise._native.runtime cimport check_status, format_of, watch_signals
from tilewise._tiling.border cimport BorderPlan, box_BorderSizes
from tilewise._tiling.roi cimport RoiPlan, box_RoiSizes

cnp.import_array()

POOL_SIZE_LIMIT = MAX_POOL_SIZE
OUTPUT_SIZE_LIMIT = MAX_OUTPUT_SIZE
SAMPLING_RATIO_LIMIT = MAX_SAMPLING_RATIO
MAP_SIZE_LIMIT = MAX_MAP_SIZE
ROI_LIMIT = MAX_ROIS

cdef dict PASSES = {"maxima": MAXIMA, "samples": SAMPLES, "backward": BACKWARD}


cdef FeatureMap map_of(cnp.ndarray array, bint channels_last, Py_ssize_t sides) except *:
    cdef const cnp.npy_intp* size = cnp.PyArray_DIMS(array)
    cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(array)
    cdef int channel = 3 if channels_last else 1, row = 1 if channels_last else 2
    return FeatureMap(
        cnp.PyArray_BYTES(array), format_of(array), step[0], step[channel], step[row],
        step[row + 1], size[0], sides, size[channel] // sides, size[row], size[row + 1],
    )


cdef BorderValues values_of(cnp.ndarray array, bint channels_last, Py_ssize_t channels) except *:
    cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(array)
    cdef char* data = cnp.PyArray_BYTES(array)
    cdef Py_ssize_t sample = step[4] if cnp.PyArray_NDIM(array) == 5 else 0
    if not channels_last:
        return BorderValues(data, format_of(array), step[0], step[2], step[3], sample, step[1])
    if channels:  # [N, K, P+1, 4C]
        return BorderValues(
            data, format_of(array), step[0], step[1], channels * step[3], step[2], step[3]
        )
    return BorderValues(data, format_of(array), step[0], step[1], step[2], 0, step[3])


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class BorderCall:
    cdef BorderProblem problem
    cdef tuple arrays

    def __cinit__(
        self, str which, cnp.ndarray features not None, cnp.ndarray boxes not None,
        cnp.ndarray values not None, cnp.ndarray argmax, Py_ssize_t pool_size, bint channels_last,
    ):
        cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(boxes)
        cdef BorderProblem* p = &self.problem
        self.arrays = features, boxes, values, argmax
        p.which, p.features = <BorderPass><int>PASSES[which], map_of(features, channels_last, 4)
        p.box_count, p.pool_size = cnp.PyArray_DIM(boxes, 1), pool_size
        p.boxes = Boxes(cnp.PyArray_BYTES(boxes), format_of(boxes), step[0], step[1], step[2])
        p.values = values_of(values, channels_last, p.features.channels * (p.which == SAMPLES))
        if argmax is not None:
            p.argmax = values_of(argmax, channels_last, 0)

    @property
    def sizes(self):
        cdef Watch watch = watch_signals()
        cdef BoxSurvey survey
        cdef Status status
        self.problem.watch = &watch
        with nogil:
            status = measure_border(&self.problem, &survey)
        check_status(status)
        return box_BorderSizes(border_sizes(&self.problem, survey))

    def run(self, BorderPlan plan not None):
        cdef bint bad_argmax = False
        cdef Watch watch = watch_signals()
        cdef Status status
        self.problem.watch = &watch
        with nogil:
            status = run_border(&self.problem, &plan.value, &bad_argmax)
        if status == INVALID_ARGUMENT and not bad_argmax:
            raise ValueError("boxes must not change during the call")
        if status == INVALID_ARGUMENT:
            limit = self.problem.pool_size
            raise ValueError(f"argmax must hold only values from 0 to pool_size, which is {limit}")
        check_status(status)


@cython.final
@cython.no_gc
@cython.auto_pickle(False)
cdef class RoiCall:
    cdef RoiProblem problem
    cdef tuple arrays

    def __cinit__(
        self, bint backward, cnp.ndarray features not None, cnp.ndarray rois not None,
        cnp.ndarray values not None, bint channels_last, double scale, Py_ssize_t ratio,
        bint aligned, bint rotated, bint clockwise,
    ):
        cdef FeatureMap bins = map_of(values, channels_last, 1)
        cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(rois)
        self.arrays = features, rois, values
        self.problem = RoiProblem(
            backward, bins.images,
            Sampling(bins.height, bins.width, scale, ratio, aligned, rotated, clockwise),
            map_of(features, channels_last, 1),
            Boxes(cnp.PyArray_BYTES(rois), format_of(rois), 0, step[0], step[1]),
            BinValues(bins.data, bins.format, bins.image, bins.row, bins.column, bins.channel),
            NULL,
        )

    @property
    def sizes(self):
        return box_RoiSizes(roi_sizes(&self.problem))

    def run(self, RoiPlan plan not None):
        cdef Watch watch = watch_signals()
        cdef Py_ssize_t stray = 0
        cdef Status status
        self.problem.watch = &watch
        with nogil:
            status = run_roi_align(&self.problem, &plan.value, &stray)
        if status == INVALID_ARGUMENT:
            raise ValueError(
                f"rois[{stray}, 0] must be the index of one of {self.problem.features.images} "
                f"image(s), got {self.arrays[1][stray, 0]}"
            )
        check_status(status)
