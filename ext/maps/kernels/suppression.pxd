# Non-maximum suppression. Each box is compared with those kept before it, LANES at a time.
#
# The intersection over union is torchvision's formula, with every step rounded and none fused.

from libc.math cimport NAN

from maps.problem cimport SuppressionProblem
from maps.tile cimport Part
from math.convert cimport gather
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, lane_bits, less, less_equal, load, maximum, minimum, real, splat, store, vec,
)
from tiling.arithmetic cimport ceil_div

cdef enum:
    X1
    Y1
    X2
    Y2
    AREA
    FIELDS

# Scratch is an array of these. A lane that has no box yet holds NaN, which overlaps nothing.
cdef struct KeptBoxes:
    real fields[FIELDS][LANES]


cdef inline size_t suppression_scratch(Py_ssize_t boxes) noexcept nogil:
    return ceil_div(boxes, LANES) * sizeof(KeptBoxes)


cdef inline vec shared_length(
    const KeptBoxes* kept, const real* box, int low, int high
) noexcept nogil:
    cdef vec start = maximum(splat(box[low]), load(kept.fields[low]))
    return maximum(minimum(splat(box[high]), load(kept.fields[high])) - start, splat(0))


cdef inline bint overlaps_any(
    const KeptBoxes* kept, Py_ssize_t count, const real* box, double threshold
) noexcept nogil:
    cdef vec shared, overlap, limit = splat(<real>threshold)
    cdef bint was_rounded_up = <real>threshold > threshold
    cdef Py_ssize_t i
    for i in range(ceil_div(count, LANES)):
        shared = shared_length(kept + i, box, X1, X2) * shared_length(kept + i, box, Y1, Y2)
        overlap = shared / (load(kept[i].fields[AREA]) + splat(box[AREA]) - shared)
        if lane_bits(less_equal(limit, overlap) if was_rounded_up else less(limit, overlap)):
            return True
    return False


cdef inline Py_ssize_t suppress_boxes(
    const SuppressionProblem* problem, Part boxes, Py_ssize_t count, char* scratch
) noexcept nogil:
    out_of_line()
    cdef KeptBoxes* kept = <KeptBoxes*>scratch
    cdef real box[FIELDS]
    cdef Py_ssize_t i, field
    cdef bint is_kept
    for i in range(boxes.first, boxes.first + boxes.count):
        gather(
            box, problem.boxes.data + i * problem.boxes.row_step, problem.boxes.column_step, 4,
            problem.boxes.format,
        )
        box[AREA] = (box[X2] - box[X1]) * (box[Y2] - box[Y1])
        is_kept = not overlaps_any(kept, count, box, problem.threshold)
        problem.kept[i * problem.kept_step] = is_kept
        for field in range(FIELDS if is_kept else 0):
            if count % LANES == 0:
                store(kept[count // LANES].fields[field], splat(NAN))
            kept[count // LANES].fields[field][count % LANES] = box[field]
        count += is_kept
    return count
