"""Random boxes, and the functions run in either layout with NCHW arrays in and out."""

import numpy as np
import pytest

import tilewise as tw

each_kind = pytest.mark.parametrize("rotated", [False, True], ids=["upright", "rotated"])
each_layout = pytest.mark.parametrize("layout", ["NCHW", "NHWC"])


def random_rois(rng, count, shape, rotated):
    """Of all sizes. Some are reversed, and many reach beyond the map."""
    images, _, height, width = shape
    centres = rng.uniform(-2, [width + 2, height + 2], (count, 2))
    sizes = rng.uniform(-0.1, 1.3, (count, 2)) * [width, height] * rng.choice([0.2, 1], (count, 1))
    columns = [centres - sizes / 2, centres + sizes / 2]
    if rotated:
        columns = [centres, sizes, rng.uniform(-7, 7, count)]
    return np.column_stack([rng.integers(0, images, count), *columns])


def arranged(array, layout):
    return array if layout == "NCHW" else np.ascontiguousarray(array.transpose(0, 2, 3, 1))


def restored(array, layout):
    return array if layout == "NCHW" else array.transpose(0, 3, 1, 2)


def functions_for(rois):
    if np.shape(rois)[1] == 6:
        return tw.roi_align_rotated, tw.roi_align_rotated_backward
    return tw.roi_align, tw.roi_align_backward


def pool(features, rois, bins, *options, layout="NCHW"):
    result = functions_for(rois)[0](arranged(features, layout), rois, bins, *options, layout=layout)
    return restored(result, layout)


def spread(grad, rois, shape, *options, layout="NCHW"):
    shape = shape if layout == "NCHW" else (shape[0], *shape[2:], shape[1])
    result = functions_for(rois)[1](arranged(grad, layout), rois, shape, *options, layout=layout)
    return restored(result, layout)
