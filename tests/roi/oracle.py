"""RoIAlign from its definition: a dense matrix of weights for each box, applied in float64.

Positions are rounded as the definition says, so the bounds on values need allow nothing for them.
"""

import math

import numpy as np

import tilewise as tw


def sample_positions(start, size, bins, ratio):
    """[bin, sample]."""
    real = type(size)
    step = size / real(bins)
    count = ratio if ratio > 0 else max(math.ceil(step), 0)
    within = (np.arange(count, dtype=real) + real(0.5)) * step / real(count)
    return (start + np.arange(bins, dtype=real) * step)[:, None] + within


def hats(positions, size):
    """The weight of each cell along an axis, for each position."""
    inside = (positions >= -1) & (positions <= size)
    distance = np.clip(positions, 0, size - 1).astype(float)[..., None] - np.arange(size)
    return np.maximum(1 - abs(distance), 0) * inside[..., None]


def weights(box, shape, bins, spatial_scale, sampling_ratio, aligned, clockwise=False):
    """[bin row, bin column, y, x], for a box of four numbers or a rotated one of five."""
    real = box.dtype.type
    scale, shift, least = real(spatial_scale), real(aligned / 2), real(-np.inf if aligned else 1)
    origin = box[:2] * scale - shift
    if len(box) == 4:
        start, size = origin, np.maximum(box[2:] * scale - shift - origin, least)
    else:
        size = np.maximum(box[2:4] * scale, least)
        start = -size / 2
    x = sample_positions(start[0], size[0], bins[1], sampling_ratio)[None, :, None, :]
    y = sample_positions(start[1], size[1], bins[0], sampling_ratio)[:, None, :, None]
    if len(box) == 5:
        angle = np.array([-box[4] if clockwise else box[4]])
        cos, sin = tw.cos(angle)[0], tw.sin(angle)[0]
        x, y = y * sin + x * cos + origin[0], y * cos - x * sin + origin[1]
    x, y = (array.reshape(*bins, array[0, 0].size) for array in np.broadcast_arrays(x, y))
    return hats(y, shape[0]).swapaxes(2, 3) @ hats(x, shape[1]) / max(x.shape[2], 1)


def positions_of(rois, dtype):
    return np.asarray(rois).astype(np.float64 if dtype == np.float64 else np.float32)


def pool(features, rois, bins, *options):
    result = np.empty((len(rois), features.shape[1], *bins))
    for k, roi in enumerate(positions_of(rois, features.dtype)):
        matrix = weights(roi[1:], features.shape[2:], bins, *options)
        result[k] = np.tensordot(features[int(roi[0])].astype(float), matrix, [(1, 2), (2, 3)])
    return result


def spread(grad, rois, shape, *options):
    result = np.zeros(shape)
    for k, roi in enumerate(positions_of(rois, grad.dtype)):
        matrix = weights(roi[1:], shape[2:], grad.shape[2:], *options)
        result[int(roi[0])] += np.tensordot(grad[k].astype(float), matrix, 2)
    return result
