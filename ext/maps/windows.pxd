# Which cells along one axis each result of pooling or resizing reads, and with what weights.
#
# The rules are PyTorch's. Positions and weights are worked out in float64, whatever the precision
# of the map, and each weight is rounded once.

from maps.problem cimport (
    ADAPTIVE_AVERAGE_POOL, AVERAGE_POOL, CUBIC, CUBIC_ANTIALIASED, LINEAR, LINEAR_ANTIALIASED,
    NEAREST, NEAREST_EXACT, ResampledAxis, ResampleProblem, Rule, real_bytes,
)
from maps.tile cimport AxisWindows, Taps
from tiling.arithmetic cimport ceil_div


cdef inline Py_ssize_t cell_below(double position, Py_ssize_t last) noexcept nogil:
    """The floor of a position, kept from 0 to `last`."""
    return <Py_ssize_t>min(max(position, 0.0), <double>last)


cdef inline Taps pooled(
    const ResampleProblem* problem, const ResampledAxis* axis, Py_ssize_t result
) noexcept nogil:
    cdef Py_ssize_t start = result * axis.stride - axis.padding
    cdef Py_ssize_t skipped = ceil_div(-start, axis.dilation) if start < 0 else 0
    cdef Py_ssize_t taps = min(axis.kernel, ceil_div(axis.cells - start, axis.dilation))
    if taps <= skipped:  # a dilated window can step over the whole axis
        return Taps(0, 0, 1)
    cdef Taps window = Taps(start + skipped * axis.dilation, taps - skipped, taps - skipped)
    if problem.divisor:
        window.divisor = 1
    elif problem.counts_padding:
        window.divisor = min(axis.kernel, axis.cells + axis.padding - start)
    return window


cdef inline Taps adapted(const ResampledAxis* axis, Py_ssize_t result) noexcept nogil:
    cdef Py_ssize_t first = result * axis.cells // axis.results
    cdef Py_ssize_t count = ceil_div((result + 1) * axis.cells, axis.results) - first
    return Taps(first, count, count)


cdef inline Py_ssize_t nearest(
    Rule rule, const ResampledAxis* axis, Py_ssize_t result
) noexcept nogil:
    """In float32, since PyTorch's roundings decide which cell is taken."""
    cdef float spacing = <float>axis.cells / <float>axis.results
    if axis.zoom:
        spacing = <float>(1 / axis.zoom)
    if rule == NEAREST_EXACT:
        return cell_below(<float>((result + 0.5) * spacing), axis.cells - 1)
    if axis.results == axis.cells or axis.results == 2 * axis.cells:
        return result * axis.cells // axis.results
    return cell_below(<float>result * spacing, axis.cells - 1)


cdef inline double spacing_of(
    const ResampleProblem* problem, const ResampledAxis* axis
) noexcept nogil:
    """The distance between neighbouring results, in cells."""
    if problem.aligns_corners:
        return <double>(axis.cells - 1) / (axis.results - 1) if axis.results > 1 else 0
    return 1 / axis.zoom if axis.zoom else <double>axis.cells / axis.results


cdef inline int radius_of(Rule rule) noexcept nogil:
    return 2 if rule == CUBIC or rule == CUBIC_ANTIALIASED else 1


cdef inline double filtered(Rule rule, double offset) noexcept nogil:
    """The weight of a cell at this offset: a triangle, or the cubic of Keys (1981)."""
    cdef double d = max(offset, -offset), a = -0.75 if rule == CUBIC else -0.5
    if d >= radius_of(rule):
        return 0
    if radius_of(rule) == 1:
        return 1 - d
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d < 1 else a * (d - 1) * (d - 2) * (d - 2)


cdef inline Py_ssize_t most_taps(
    const ResampleProblem* problem, const ResampledAxis* axis
) noexcept nogil:
    """A bound on the weights of one window."""
    cdef double width = 2 * radius_of(problem.rule)
    if problem.rule >= LINEAR_ANTIALIASED:
        width = width * max(spacing_of(problem, axis), 1.0) + 2
    return cell_below(width, axis.cells) if problem.rule >= LINEAR else 0


cdef inline void set_weight(
    const ResampleProblem* problem, char* weights, Py_ssize_t tap, double weight
) noexcept nogil:
    if real_bytes(problem.out_format) == 4:
        (<float*>weights)[tap] = <float>weight
    else:
        (<double*>weights)[tap] = weight


cdef inline Taps interpolated(
    const ResampleProblem* problem, const ResampledAxis* axis, Py_ssize_t result, char* weights
) noexcept nogil:
    """A tap beyond either end gives its weight to the cell at that end."""
    cdef double spacing = spacing_of(problem, axis)
    cdef double position = spacing * (result + 0.5) - 0.5
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t radius = radius_of(problem.rule), last = axis.cells - 1, tap
    if problem.aligns_corners:
        position = spacing * result
    cdef Py_ssize_t below = -1 if position < 0 else cell_below(position, last)
    cdef Py_ssize_t first = max(below + 1 - radius, 0)
    cdef Py_ssize_t count = min(below + radius, last) - first + 1
    cdef double fraction = min(position - below, 1.0)
    for tap in range(1 - radius, radius + 1):
        sums[min(max(below + tap, 0), last) - first] += filtered(problem.rule, fraction - tap)
    for tap in range(count):
        set_weight(problem, weights, tap, sums[tap])
    return Taps(first, count, 1)


cdef inline Taps antialiased(
    const ResampleProblem* problem, const ResampledAxis* axis, Py_ssize_t result, char* weights,
    Py_ssize_t taps,
) noexcept nogil:
    """The filter widens with the spacing, and its weights within the axis add up to 1."""
    cdef double spacing = spacing_of(problem, axis), stretch = max(spacing, 1.0)
    cdef double centre = spacing * (result + 0.5), reach = radius_of(problem.rule) * stretch
    cdef Py_ssize_t first = cell_below(centre - reach + 0.5, axis.cells), tap
    cdef Py_ssize_t count = min(cell_below(centre + reach + 0.5, axis.cells) - first, taps)
    cdef double total = 0, weight
    for tap in range(count):
        total += filtered(problem.rule, (first + tap + 0.5 - centre) / stretch)
    for tap in range(count):
        weight = filtered(problem.rule, (first + tap + 0.5 - centre) / stretch)
        set_weight(problem, weights, tap, weight / total if total else weight)
    return Taps(first if count else 0, count, 1)


cdef inline Taps window_of(
    const ResampleProblem* problem, const ResampledAxis* axis, const AxisWindows* table,
    Py_ssize_t result,
) noexcept nogil:
    """Also writes its weights to the table."""
    cdef char* weights = table.weights + result * table.taps * real_bytes(problem.out_format)
    cdef Rule rule = problem.rule
    if rule <= AVERAGE_POOL:
        return pooled(problem, axis, result)
    if rule == ADAPTIVE_AVERAGE_POOL:
        return adapted(axis, result)
    if rule == NEAREST or rule == NEAREST_EXACT:
        return Taps(nearest(rule, axis, result), 1, 1)
    if axis.results == axis.cells and rule != CUBIC:  # PyTorch copies it, whatever the zoom
        set_weight(problem, weights, 0, 1)
        return Taps(result, 1, 1)
    if rule == LINEAR or rule == CUBIC:
        return interpolated(problem, axis, result, weights)
    return antialiased(problem, axis, result, weights, table.taps)
