"""The three functions run in either layout, with NCHW arrays in and out."""

import numpy as np

import tilewise as tw

LAYOUTS = ["NCHW", "NHWC"]


def channels_last(features):
    return np.ascontiguousarray(features.transpose(0, 2, 3, 1))


def align(features, boxes, pool_size, layout):
    if layout == "NCHW":
        return tw.border_align(features, boxes, pool_size, return_argmax=True)
    both = tw.border_align(
        channels_last(features), boxes, pool_size, layout=layout, return_argmax=True
    )
    return tuple(array.transpose(0, 3, 1, 2) for array in both)


def maxima(features, boxes, pool_size, layout):
    if layout == "NCHW":
        return tw.border_align(features, boxes, pool_size)
    result = tw.border_align(channels_last(features), boxes, pool_size, layout=layout)
    return result.transpose(0, 3, 1, 2)


def samples(features, boxes, pool_size, layout):
    if layout == "NCHW":
        return tw.border_samples(features, boxes, pool_size)
    result = tw.border_samples(channels_last(features), boxes, pool_size, layout=layout)
    return result.reshape(*result.shape[:3], 4, features.shape[1] // 4).transpose(0, 4, 1, 3, 2)


def backward(grad, boxes, argmax, shape, pool_size, layout):
    if layout == "NCHW":
        return tw.border_align_backward(grad, boxes, argmax, shape, pool_size)
    n, c, h, w = shape
    result = tw.border_align_backward(
        channels_last(grad), boxes, channels_last(argmax), (n, h, w, c), pool_size, layout=layout
    )
    return result.transpose(0, 3, 1, 2)
