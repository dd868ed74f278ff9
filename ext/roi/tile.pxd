# What the drivers hand a kernel, and what the planners are told.

from libc.stdint cimport uint64_t

from math.feature_map cimport FeatureMap, is_planar
from roi.problem cimport FAMILY_roi, MAXIMA, BorderProblem, BoxSurvey, RoiProblem
from runtime cimport Watch, kernels_of
from runtime.formats cimport FLOAT32, FLOAT64, item_size
from tiling.border cimport BorderPlan, BorderSizes
from tiling.roi cimport RoiPlan, RoiSizes
from tiling.slabs cimport MapSizes, Slabs

# RoIAlign's boxes, once they have been read.
cdef struct RoiList:
    const RoiProblem* problem
    const RoiPlan* plan
    void* frames  # one for each box
    uint64_t* order  # the boxes sorted by image, with as much room again for the sort
    Py_ssize_t stray  # a box that names no image, or -1

cdef struct Tile:
    const FeatureMap* features
    Watch* watch
    Slabs slabs
    const BorderProblem* border  # NULL for RoIAlign, as is the plan
    const BorderPlan* border_plan
    RoiList* rois  # NULL for BorderAlign
    Py_ssize_t image, channel, channels  # the slab
    Py_ssize_t first, count  # the part of it to work on: boxes, rows or bands
    char* slab  # the packed copy, or NULL
    Py_ssize_t slab_top  # the map's row that is first in the packed copy
    char* scratch  # the core's own

# False stops the share: a bad argument, or Ctrl-C.
ctypedef bint (*TileKernel)(const Tile* tile) noexcept nogil
ctypedef size_t (*ScratchBytes)(const Tile* tile) noexcept nogil

cdef struct BorderKernels:
    Py_ssize_t sample_bytes  # of scratch, for each sample along a border
    ScratchBytes scratch_bytes
    BoxSurvey (*survey)(const Tile* tile) noexcept nogil
    TileKernel pack, forward, check_argmax, backward

cdef struct AlignKernels:
    Py_ssize_t frame_bytes
    ScratchBytes scratch_bytes
    TileKernel read_rois, pool, backward

cdef struct Kernels:
    BorderKernels border
    AlignKernels align


cdef inline const Kernels* kernels_for(const FeatureMap* features) noexcept nogil:
    return <const Kernels*>kernels_of(FAMILY_roi, item_size(features.format) == 8)


cdef inline Tile blank_tile(const FeatureMap* features, Watch* watch, Slabs slabs) noexcept nogil:
    return Tile(features, watch, slabs, NULL, NULL, NULL, 0, 0, 0, 0, 0, NULL, 0, NULL)


cdef inline MapSizes map_sizes(const FeatureMap* features) noexcept nogil:
    return MapSizes(
        features.images, features.groups, features.channels, features.height, features.width,
        item_size(features.format),
    )


cdef inline BorderSizes border_sizes(const BorderProblem* problem, BoxSurvey survey) noexcept nogil:
    cdef const FeatureMap* features = &problem.features
    cdef Py_ssize_t item = item_size(features.format)
    return BorderSizes(
        features=map_sizes(features),
        boxes=problem.box_count,
        pool_size=problem.pool_size,
        depth=survey.depth,
        side=survey.side,
        sample_bytes=kernels_for(features).border.sample_bytes,
        planar_input=is_planar(features, features.channel),
        planar_output=is_planar(features, problem.values.channel),
        plain_planes=(
            problem.which == MAXIMA and features.format in (FLOAT32, FLOAT64)
            and features.column == item and features.row == features.width * item
            and (<size_t>features.data | features.channel | features.image) % item == 0
        ),
    )


cdef inline RoiSizes roi_sizes(const RoiProblem* problem) noexcept nogil:
    cdef const FeatureMap* features = &problem.features
    return RoiSizes(
        features=map_sizes(features),
        boxes=problem.box_count,
        bin_rows=problem.sampling.rows,
        bin_columns=problem.sampling.columns,
        sampling_ratio=problem.sampling.ratio,
        rotated=problem.sampling.rotated,
        backward=problem.backward,
        readable=(
            features.format in (FLOAT32, FLOAT64) and not is_planar(features, features.channel)
        ),
    )
