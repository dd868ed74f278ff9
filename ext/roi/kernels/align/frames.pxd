# Reads RoIAlign's boxes, checks their images, and orders them.
#
# The arithmetic on positions is torchvision's and mmcv's, step for step, because results jump where
# a bin gains a sample and where a sample leaves the map.
#
# An entry of the order is:  | image: 24 | place on the map: 8 | box: 32 |

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from math.arithmetic cimport times_sign
from math.matrix cimport Matrix
from math.trigonometry cimport shifted_sine
from roi.kernels.slabs cimport read_block
from roi.kernels.sorting cimport sorted_entries
from roi.problem cimport Boxes, RoiProblem, Sampling
from roi.tile cimport RoiList, Tile
from runtime cimport interrupted
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, magnitude, real, store, vec

cdef enum:
    X = 0
    Y = 1
    STRIPES = 8
    STRIPE_PLACES = 32

# A box along one of its own axes.
cdef struct Extent:
    real start  # on the map; for a rotated box, from its centre
    real bin  # a bin's size, which is negative if the box is reversed
    real samples  # in each bin

cdef struct Frame:
    Extent extents[2]
    real centre[2]
    real cosine, sine
    real top, bottom  # it touches no row beyond these
    bint finite


cdef inline real absolute(real x) noexcept nogil:
    return max(x, -x)


cdef inline real ceiling(real x) noexcept nogil:
    """ceil(x), or 0 if that is negative."""
    if not 0 < x < 2.0 ** 52:
        return x if x > 0 else 0
    cdef real whole = <real><int64_t>x
    return whole + 1 if whole < x else whole


cdef inline Frame frame_of(const real* box, const Sampling* sampling) noexcept nogil:
    """`box` holds four coordinates, a cosine and a sine, each LANES reals after the last."""
    cdef real scale = <real>sampling.scale, shift = 0.5 if sampling.aligned else 0, half = 0.5
    cdef real poison = box[4 * LANES] - box[4 * LANES], start, reach, slack
    cdef real sizes[2]
    cdef Frame frame
    cdef int axis
    frame.cosine, frame.sine = box[4 * LANES], box[5 * LANES]
    for axis in range(2):
        start = frame.centre[axis] = box[axis * LANES] * scale - shift
        sizes[axis] = box[(2 + axis) * LANES] * scale
        if not sampling.rotated:
            sizes[axis] = (sizes[axis] - shift) - start
        poison += (start - start) + (sizes[axis] - sizes[axis])
        if not sampling.aligned and sizes[axis] < 1:
            sizes[axis] = 1
        if sampling.rotated:
            start = -sizes[axis] * half
        else:
            frame.centre[axis] += sizes[axis] * half
        reach = sizes[axis] / <real>(sampling.rows if axis == Y else sampling.columns)
        frame.extents[axis] = Extent(
            start, reach, <real>sampling.ratio if sampling.ratio else ceiling(reach)
        )
    frame.finite = poison == 0
    reach = absolute(sizes[Y] * frame.cosine) * half + absolute(sizes[X] * frame.sine) * half
    slack = 3 + (reach + absolute(frame.centre[Y])) * <real>1e-5
    frame.top, frame.bottom = frame.centre[Y] - (reach + slack), frame.centre[Y] + (reach + slack)
    return frame


cdef inline Py_ssize_t image_of(uint64_t entry) noexcept nogil:
    return entry >> 40


cdef inline int part_of(real position, Py_ssize_t size, int parts) noexcept nogil:
    cdef real part = position * parts / <real>(size + 1)
    return <int>min(part, <real>(parts - 1)) if part > 0 else 0


cdef inline uint64_t place_of(const Frame* frame, const RoiProblem* problem) noexcept nogil:
    """A sort key that puts nearby boxes together. Backward, the sums need the given order."""
    cdef int stripe = part_of(frame.centre[Y], problem.features.height, STRIPES)
    cdef int along = part_of(frame.centre[X], problem.features.width, STRIPE_PLACES)
    if problem.backward:
        return 0
    return stripe * STRIPE_PLACES + (STRIPE_PLACES - 1 - along if stripe & 1 else along)


cdef inline bint read_rois(const Tile* tile) noexcept nogil:
    out_of_line()
    cdef RoiList* rois = tile.rois
    cdef const RoiProblem* problem = rois.problem
    cdef const Sampling* sampling = &problem.sampling
    cdef const Boxes* given = &problem.rois
    cdef Matrix source = Matrix(NULL, given.coordinate, given.box, given.format)
    cdef Frame* frames = <Frame*>rois.frames
    cdef real columns[7][LANES]
    cdef Py_ssize_t box, lane, count = problem.box_count
    cdef int key_bits = 8
    cdef vec angle
    for box in range(count):
        lane = <size_t>box % LANES
        if lane == 0:
            if interrupted(tile.watch):
                return False
            memset(columns, 0, sizeof(columns))
            source.data = <char*>given.data + box * given.box
            read_block(
                source, columns[0], LANES, 5 + sampling.rotated, min(count - box, <Py_ssize_t>LANES)
            )
            angle = -load(columns[5]) if sampling.clockwise else load(columns[5])
            store(columns[5], shifted_sine(magnitude(angle), 1))
            store(columns[6], times_sign(shifted_sine(magnitude(angle), 0), angle))
        if not 0 <= columns[0][lane] < <real>problem.features.images:
            rois.stray = box
            return False
        frames[box] = frame_of(&columns[1][lane], sampling)
        rois.order[box] = (
            <uint64_t><int>columns[0][lane] << 40 | place_of(&frames[box], problem) << 32 | box
        )
    while (problem.features.images - 1) >> (key_bits - 8) > 0:
        key_bits += 8
    rois.order = <uint64_t*>sorted_entries(rois.order, count, key_bits)
    return True
