# Batch norm and group norm. Each finds the numbers of affine.pxd for a tile's channels, and applies
# them.
#
# Batch norm's are its mean, weight / sqrt(variance + eps) and its bias, with each step rounded.
# Group norm measures a group as layer norm does a row, taking its channels one after another.

from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport sqrt as scalar_sqrt
from libc.string cimport memcpy

from maps.kernels.affine cimport (
    Affine, affine_bytes, affine_in, affine_pitch, from_channel, map_matrix,
)
from maps.problem cimport (
    MapAxis, NormParameters, NormProblem, PerChannel, run_at, runs_along_channels,
)
from maps.tile cimport NormTile, Part
from math.convert cimport bytes_of, gather, real_format
from math.copy cimport read_matrix
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at, transposed
from rows.kernels.norms cimport Moments, find_moments, largest_scale, zoom_for
from rows.kernels.softmax cimport RealRows, scale_row, source_row
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, real, splat, sqrt, store, vec
from tiling.rows cimport TILE_ROWS

# Of one group, after it was multiplied by `zoom`. Its mean is centre + correction.
cdef struct Statistics:
    real zoom, centre, correction, scale


cdef inline size_t norm_scratch(const NormTile* largest) noexcept nogil:
    """The affine arrays, and then for group norm a copy of the channels being measured."""
    cdef Py_ssize_t copied = largest.measured * largest.runs.count * largest.pixels.count
    return affine_bytes(largest.channels.count) + bytes_of(copied)


cdef inline void fill(real* to, Py_ssize_t start, Py_ssize_t channels, real value) noexcept nogil:
    """From the vector that holds `start`, to the end of an affine array."""
    cdef Py_ssize_t at
    for at from start // LANES * LANES <= at < affine_pitch(channels) by LANES:
        store(to + at, splat(value))


cdef inline void read_channels(
    real* to, const PerChannel* source, Part channels, real default
) noexcept nogil:
    """The default stands for an absent operand, and fills the rest of the array."""
    out_of_line()
    fill(to, 0 if source.data == NULL else channels.count, channels.count, default)
    if source.data != NULL:
        gather(
            to, source.data + channels.first * source.step, source.step, channels.count,
            source.format,
        )


cdef inline void read_affine(
    char* room, const NormParameters* parameters, Part channels
) noexcept nogil:
    """With no mean and variance given, it only scales and shifts."""
    out_of_line()
    cdef Affine affine = affine_in(room, channels.count)
    cdef real* variances = affine.zooms
    cdef vec eps = splat(<real>parameters.eps)
    cdef Py_ssize_t at
    read_channels(affine.scales, &parameters.weight, channels, 1)
    read_channels(affine.shifts, &parameters.bias, channels, 0)
    read_channels(affine.centres, &parameters.mean, channels, 0)
    if parameters.variance.data != NULL:
        read_channels(variances, &parameters.variance, channels, 1)
        for at from 0 <= at < channels.count by LANES:
            store(affine.scales + at, load(affine.scales + at) / sqrt(load(variances + at) + eps))
    fill(affine.zooms, 0, channels.count, 1)


cdef inline Matrix part_of(
    Matrix whole, const NormTile* tile, Py_ssize_t image_step, Py_ssize_t run_offset
) noexcept nogil:
    whole.data += tile.image * image_step + run_offset
    return starting_at(whole, tile.channels.first, tile.pixels.first)


cdef inline const char* as_dense_reals(const NormTile* tile, real* room) noexcept nogil:
    """The tile as [channel][run][pixel]: where it lies, or else a copy."""
    cdef const NormProblem* problem = tile.problem
    cdef Matrix x = part_of(problem.x, tile, problem.images.x, 0)
    cdef Panels copy = Panels(<char*>room, bytes_of(tile.runs.count * problem.pixels), PANEL_BYTES)
    cdef Py_ssize_t run
    if x.format == real_format() and x.column_step == sizeof(real) and tile.runs.count == 1:
        if x.row_step == copy.row_step or tile.channels.count == 1:
            return x.data
    for run in range(tile.runs.count):
        x = part_of(problem.x, tile, problem.images.x, run_at(problem, run).x)
        read_matrix(&copy, &x, tile.channels.count, problem.pixels, 0)
        copy.data += bytes_of(problem.pixels)
    return <char*>room


cdef inline void measure(Moments* moments, const RealRows* groups, real eps) noexcept nogil:
    out_of_line()
    find_moments(moments, groups[0], eps, True)


cdef inline Statistics statistics_of(
    const Moments* moments, const RealRows* groups, Py_ssize_t index, double eps
) noexcept nogil:
    """A group whose squares left the range of `real` is measured again, from a zoomed copy."""
    cdef real zoom = zoom_for(moments, index)
    cdef double smallest = FLT_MIN if sizeof(real) == 4 else DBL_MIN, zoomed_eps = eps * zoom * zoom
    cdef char* copy = groups.y + index * groups.y_step
    cdef RealRows zoomed = RealRows(copy, copy, 0, 0, 1, groups.length)
    cdef Moments again
    if zoom != 1:
        if zoom < 1 and eps > 0:  # a constant group must still give 0
            zoomed_eps = max(zoomed_eps, smallest)
        scale_row(<real*>copy, source_row(groups, index), groups.length, zoom)
        measure(&again, &zoomed, <real>zoomed_eps)
        moments, index = &again, 0
    # Moving the centre as near to the mean as it can go leaves a correction no larger than the
    # spread, which can then join the bias without cancelling.
    cdef real first = moments.centres[index], centre = first + moments.corrections[index]
    return Statistics(
        zoom, centre, moments.corrections[index] - (centre - first), moments.scales[index]
    )


cdef inline void report(const NormTile* tile, Py_ssize_t group, Statistics found) noexcept nogil:
    cdef const NormProblem* problem = tile.problem
    cdef Py_ssize_t place = (tile.image * problem.channels + tile.channels.first) // problem.group
    cdef real mean = found.centre / found.zoom, scale = found.scale * found.zoom
    if found.zoom < 1 and found.scale > largest_scale():  # a constant group: eps alone
        scale = <real>(1 / scalar_sqrt(problem.parameters.eps))
    if problem.means != NULL:
        memcpy(problem.means + bytes_of(place + group), &mean, sizeof(real))
    if problem.scales != NULL:
        memcpy(problem.scales + bytes_of(place + group), &scale, sizeof(real))


cdef inline void measure_groups(const NormTile* tile, Affine affine, real* room) noexcept nogil:
    out_of_line()
    cdef const NormProblem* problem = tile.problem
    cdef const char* x = as_dense_reals(tile, room)
    cdef Py_ssize_t length = problem.group * tile.runs.count * problem.pixels
    cdef Py_ssize_t count = tile.channels.count // problem.group, step = bytes_of(length)
    cdef Py_ssize_t first, i, channel
    cdef RealRows groups
    cdef Moments moments
    cdef Statistics found
    for first from 0 <= first < count by TILE_ROWS:
        groups = RealRows(
            x + first * step, <char*>room + first * step, step, step,
            min(count - first, <Py_ssize_t>TILE_ROWS), length,
        )
        measure(&moments, &groups, <real>problem.parameters.eps)
        for i in range(groups.count):
            found = statistics_of(&moments, &groups, i, problem.parameters.eps)
            report(tile, first + i, found)
            for channel in range((first + i) * problem.group, (first + i + 1) * problem.group):
                affine.zooms[channel], affine.centres[channel] = found.zoom, found.centre
                affine.scales[channel] *= found.scale
                affine.shifts[channel] -= found.correction * affine.scales[channel]


cdef inline void measure_in_parts(const NormTile* tile, Affine affine, real* room) noexcept nogil:
    cdef NormTile part = tile[0]
    cdef Py_ssize_t at
    for at from 0 <= at < tile.channels.count by tile.measured:
        part.channels = Part(tile.channels.first + at, min(tile.measured, tile.channels.count - at))
        measure_groups(&part, from_channel(affine, at), room)


cdef inline void normalise_tile(const NormTile* tile) noexcept nogil:
    out_of_line()
    cdef const NormProblem* problem = tile.problem
    cdef Affine affine = affine_in(tile.scratch, tile.channels.count)
    cdef Py_ssize_t index
    cdef MapAxis run
    cdef Matrix x, y
    read_affine(tile.scratch, &problem.parameters, tile.channels)
    if problem.group:
        measure_in_parts(tile, affine, <real*>(tile.scratch + affine_bytes(tile.channels.count)))
    for index in range(tile.runs.first, tile.runs.first + tile.runs.count):
        run = run_at(problem, index)
        x = part_of(problem.x, tile, problem.images.x, run.x)
        y = part_of(problem.out, tile, problem.images.out, run.out)
        if runs_along_channels(problem):
            map_matrix(
                transposed(y), transposed(x), tile.pixels.count, tile.channels.count, affine, True
            )
        else:
            map_matrix(y, x, tile.channels.count, tile.pixels.count, affine, False)
