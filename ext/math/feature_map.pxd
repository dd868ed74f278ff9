# A batch of images with channels, in either layout.

from runtime.formats cimport Format, item_size
from runtime.view cimport View

# [image][groups * channels][row][column]. The data needs no alignment.
cdef struct FeatureMap:
    char* data
    Format format
    Py_ssize_t image, channel, row, column  # strides, in bytes
    Py_ssize_t images, groups, channels, height, width  # `channels` are those of one group


cdef inline FeatureMap map_of(const View* view, bint channels_last, int groups) noexcept nogil:
    cdef const Py_ssize_t* size = &view.shape[0]
    cdef const Py_ssize_t* step = &view.steps[0]
    cdef int channel = 3 if channels_last else 1, row = 1 if channels_last else 2
    return FeatureMap(
        view.data, view.format, step[0], step[channel], step[row], step[row + 1],
        size[0], groups, size[channel] // groups, size[row], size[row + 1],
    )


cdef inline void shape_as_map(
    View* view, bint channels_last, Py_ssize_t images, Py_ssize_t channels, Py_ssize_t height,
    Py_ssize_t width,
) noexcept nogil:
    cdef int channel = 3 if channels_last else 1, row = 1 if channels_last else 2
    view.ndim, view.shape[0], view.shape[channel] = 4, images, channels
    view.shape[row], view.shape[row + 1] = height, width


cdef inline bint is_planar(const FeatureMap* features, Py_ssize_t channel_stride) noexcept nogil:
    """Whether the channels, at this stride, are apart in memory."""
    return features.channels > 1 and channel_stride != item_size(features.format)
