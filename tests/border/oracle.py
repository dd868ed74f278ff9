"""BorderAlign by its definition, one sample at a time, and random scenes to try it on.

Positions are stepped in the type the definition names; values are long doubles. All is NCHW.
"""

import numpy as np


def working_type(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def positions(box, side, pool_size):
    """Yield (x, y) of each sample of one border, in the dtype of `box`."""
    x1, y1, x2, y2 = box
    count = box.dtype.type(pool_size)
    with np.errstate(over="ignore"):
        across, down = (x2 - x1) / count, (y2 - y1) / count
        x, y = (x1, y1) if side < 2 else (x2, y2)
        dx, dy = [(across, 0), (0, down), (-across, 0), (0, -down)][side]
        for _ in range(pool_size + 1):
            yield x, y
            x, y = x + dx, y + dy


def cells(x, y, height, width):
    """Return (row, column, weight) of the four cells under a sample, or none if it is outside."""
    x, y = np.longdouble(x), np.longdouble(y)
    if not (-1 <= x <= width and -1 <= y <= height and height and width):
        return []
    x, y = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
    u, v = x - left, y - top
    return [
        (top, left, (1 - u) * (1 - v)),
        (top, right, u * (1 - v)),
        (bottom, left, (1 - u) * v),
        (bottom, right, u * v),
    ]


def taps(boxes, dtype, shape, pool_size):
    """Yield (image, box, side, sample, channels, row, column, weight) for every finite box."""
    channels, height, width = shape[1] // 4, shape[2], shape[3]
    boxes = np.asarray(boxes).astype(working_type(dtype))
    for n, k, side in np.ndindex(boxes.shape):
        if np.isfinite(boxes[n, k]).all():
            block = slice(side * channels, (side + 1) * channels)
            for p, (x, y) in enumerate(positions(boxes[n, k], side, pool_size)):
                for cell in cells(x, y, height, width):
                    yield n, k, side, p, block, *cell


def samples(features, boxes, pool_size):
    exact = features.astype(np.float64).astype(np.longdouble)
    shape = (len(features), features.shape[1] // 4, boxes.shape[1], 4, pool_size + 1)
    result = np.zeros(shape, np.longdouble)
    for n, k, side, p, block, row, column, weight in taps(
        boxes, features.dtype, features.shape, pool_size
    ):
        result[n, :, k, side, p] += weight * exact[n, block, row, column]
    return result


def backward(grad, boxes, argmax, shape, pool_size):
    exact = grad.astype(np.float64).astype(np.longdouble)
    result = np.zeros(shape, np.longdouble)
    for n, k, side, p, block, row, column, weight in taps(boxes, grad.dtype, shape, pool_size):
        won = argmax[n, :, k, side] == p
        result[n, block, row, column] += weight * np.where(won, exact[n, :, k, side], 0)
    return result


def first_maximum(values):
    """Return (maximum, argmax) over the last axis; a later value wins only if strictly greater."""
    best, argmax = values[..., 0], np.zeros(values.shape[:-1], np.int32)
    for p in range(1, values.shape[-1]):
        wins = values[..., p] > best
        best, argmax = np.where(wins, values[..., p], best), np.where(wins, np.int32(p), argmax)
    return best, argmax


def scene(seed, dtype=np.float32, images=2, channels=5, height=7, width=9, count=6):
    """Return random features, and boxes that are inside, outside, reversed and on whole cells."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((images, 4 * channels, height, width)).astype(dtype)
    boxes = rng.uniform(-2, [width + 1, height + 1] * 2, (images, count, 4))
    boxes = np.where(rng.random(boxes.shape) < 0.25, boxes.round(), boxes)
    return features, boxes.astype(working_type(dtype))
