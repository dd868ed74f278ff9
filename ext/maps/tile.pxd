# What the drivers hand to the kernels.

from maps.problem cimport (
    SPATIAL_AXES, NormParameters, NormProblem, ResampleProblem, SuppressionProblem,
)
from runtime cimport kernels_of
from runtime.formats cimport FLOAT64, Format, widened

cdef extern from "runtime/targets.h":
    enum: FAMILY_maps

cdef enum:
    POLL_ELEMENTS = 1 << 16  # how much a share does before it looks for Ctrl-C

cdef struct Part:
    Py_ssize_t first, count

# For group norm, it has whole groups and every pixel of the image.
cdef struct NormTile:
    const NormProblem* problem
    Py_ssize_t image
    Part channels, runs, pixels
    Py_ssize_t measured  # channels that group norm copies and measures at a time, or else 0
    char* scratch

# The cells along one axis that a result reads. They are the axis's dilation apart.
cdef struct Taps:
    Py_ssize_t first, count
    Py_ssize_t divisor  # this axis's factor in that of an average

cdef struct AxisWindows:
    Taps* windows  # one for each result
    char* weights  # reals, [result][taps]
    Py_ssize_t taps  # 0 if the rule has no weights

cdef struct ResampleTile:
    const ResampleProblem* problem
    AxisWindows axes[SPATIAL_AXES]
    Py_ssize_t channels  # side by side in a pixel
    Part lines, columns
    Part cells  # the columns of x that those columns read
    char* scratch

cdef struct MapKernels:
    # The arrays of kernels/affine.pxd, which a convolution applies too.
    size_t (*affine_bytes)(Py_ssize_t channels) noexcept nogil
    void (*read_affine)(char* room, const NormParameters* parameters, Part channels) noexcept nogil
    size_t (*norm_scratch)(const NormTile* largest) noexcept nogil
    void (*normalise)(const NormTile* tile) noexcept nogil
    size_t (*resample_scratch)(const ResampleTile* largest) noexcept nogil
    void (*resample)(const ResampleTile* tile) noexcept nogil
    size_t (*suppression_scratch)(Py_ssize_t boxes) noexcept nogil
    # Judges some boxes, given how many of the earlier ones were kept. Returns the new number.
    Py_ssize_t (*suppress)(
        const SuppressionProblem* problem, Part boxes, Py_ssize_t kept, char* scratch
    ) noexcept nogil


cdef inline const MapKernels* map_kernels(Format format) noexcept nogil:
    return <const MapKernels*>kernels_of(FAMILY_maps, widened(format) == FLOAT64)


cdef inline Part span_at(Py_ssize_t index, Py_ssize_t size, Py_ssize_t total) noexcept nogil:
    """One of the pieces of this size that `total` is cut into."""
    return Part(index * size, min(size, total - index * size))
