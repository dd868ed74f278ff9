"""Describes NumPy arrays to BorderAlign's driver. `tilewise._border` has checked them."""

from border.problem cimport (
    MAX_POOL_SIZE, BorderValues, Boxes, FeatureMap, tw_private_border_align,
    tw_private_border_align_backward, tw_private_border_samples,
)
from runtime cimport INVALID_ARGUMENT, caches, usable_threads

include "runtime/binding.pxi"
include "border/sizes.pxi"

POOL_SIZE_LIMIT = MAX_POOL_SIZE

ctypedef Status (*Entry)(const BorderProblem* problem) noexcept nogil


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


cdef BorderProblem problem_of(
    cnp.ndarray features, cnp.ndarray boxes, Py_ssize_t pool_size, bint channels_last
) except *:
    cdef const cnp.npy_intp* size = cnp.PyArray_DIMS(features)
    cdef const cnp.npy_intp* step = cnp.PyArray_STRIDES(features)
    cdef int channel = 3 if channels_last else 1, row = 1 if channels_last else 2
    cdef BorderProblem problem
    problem.images, problem.channels = size[0], size[channel] // 4
    problem.height, problem.width = size[row], size[row + 1]
    problem.box_count, problem.pool_size = cnp.PyArray_DIM(boxes, 1), pool_size
    problem.features = FeatureMap(
        cnp.PyArray_BYTES(features), format_of(features),
        step[0], step[channel], step[row], step[row + 1],
    )
    step = cnp.PyArray_STRIDES(boxes)
    problem.boxes = Boxes(cnp.PyArray_BYTES(boxes), format_of(boxes), step[0], step[1], step[2])
    problem.argmax = BorderValues(NULL, 0, 0, 0, 0, 0, 0)
    return problem


cdef Status run(Entry entry, BorderProblem* problem) noexcept:
    cdef Watch watch = watch_signals()
    problem.watch = &watch
    with nogil:
        return entry(problem)


def align(features, boxes, pool_size, bint channels_last, cnp.ndarray out, cnp.ndarray argmax):
    cdef BorderProblem problem = problem_of(features, boxes, pool_size, channels_last)
    problem.values = values_of(out, channels_last, 0)
    if argmax is not None:
        problem.argmax = values_of(argmax, channels_last, 0)
    check_status(run(tw_private_border_align, &problem))


def samples(features, boxes, pool_size, bint channels_last, cnp.ndarray out):
    cdef BorderProblem problem = problem_of(features, boxes, pool_size, channels_last)
    problem.values = values_of(out, channels_last, problem.channels)
    check_status(run(tw_private_border_samples, &problem))


def backward(out, boxes, pool_size, bint channels_last, cnp.ndarray grad, cnp.ndarray argmax):
    cdef BorderProblem problem = problem_of(out, boxes, pool_size, channels_last)
    problem.values = values_of(grad, channels_last, 0)
    problem.argmax = values_of(argmax, channels_last, 0)
    cdef Status status = run(tw_private_border_align_backward, &problem)
    if status == INVALID_ARGUMENT:
        raise ValueError(f"argmax must hold only values from 0 to pool_size, which is {pool_size}")
    check_status(status)


def forward_plan(features, boxes, pool_size, bint channels_last, Py_ssize_t output_channel_stride):
    cdef BorderProblem problem = problem_of(features, boxes, pool_size, channels_last)
    problem.values.channel = output_channel_stride
    return plan_forward(sizes_of(&problem), usable_threads(), caches().l1)


def backward_plan(out, boxes, pool_size, bint channels_last):
    cdef BorderProblem problem = problem_of(out, boxes, pool_size, channels_last)
    problem.values.channel = 0
    return plan_backward(sizes_of(&problem), usable_threads())
