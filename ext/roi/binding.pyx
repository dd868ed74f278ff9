"""Describes NumPy arrays to BorderAlign's driver. `tilewise._border` has checked them."""

cimport cython
cimport numpy as cnp

from roi.problem cimport (
    BACKWARD, MAXIMA, MAX_POOL_SIZE, SAMPLES, BorderPass, BorderProblem, BorderValues, Boxes,
    FeatureMap, run_border,
)
from roi.tile cimport sizes_of
from runtime cimport INVALID_ARGUMENT, Status, Watch
from tilewise._native.runtime cimport check_status, format_of, watch_signals
from tilewise._tiling.border cimport BorderPlan, box_BorderSizes

cnp.import_array()

POOL_SIZE_LIMIT = MAX_POOL_SIZE

cdef dict PASSES = {"maxima": MAXIMA, "samples": SAMPLES, "backward": BACKWARD}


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
        cdef const cnp.npy_intp* size = cnp.PyArray_DIMS(features)
        cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(features)
        cdef int channel = 3 if channels_last else 1, row = 1 if channels_last else 2
        cdef BorderProblem* p = &self.problem
        self.arrays = features, boxes, values, argmax
        p.which, p.images, p.channels = <BorderPass><int>PASSES[which], size[0], size[channel] // 4
        p.height, p.width = size[row], size[row + 1]
        p.box_count, p.pool_size = cnp.PyArray_DIM(boxes, 1), pool_size
        p.features = FeatureMap(
            cnp.PyArray_BYTES(features), format_of(features),
            step[0], step[channel], step[row], step[row + 1],
        )
        step = cnp.PyArray_STRIDES(boxes)
        p.boxes = Boxes(cnp.PyArray_BYTES(boxes), format_of(boxes), step[0], step[1], step[2])
        p.values = values_of(values, channels_last, p.channels if p.which == SAMPLES else 0)
        if argmax is not None:
            p.argmax = values_of(argmax, channels_last, 0)

    @property
    def sizes(self):
        return box_BorderSizes(sizes_of(&self.problem))

    def run(self, BorderPlan plan not None):
        cdef Watch watch = watch_signals()
        cdef Status status
        self.problem.watch = &watch
        with nogil:
            status = run_border(&self.problem, &plan.value)
        if status == INVALID_ARGUMENT:
            limit = self.problem.pool_size
            raise ValueError(f"argmax must hold only values from 0 to pool_size, which is {limit}")
        check_status(status)
