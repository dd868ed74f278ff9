# Layer norm and RMS norm.
#
# Layer norm measures deviations from a first, rounded mean. Their own mean is what that rounding
# lost, and corrects both them and the variance (Chan, Golub and LeVeque, 1983).

from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport sqrt as scalar_sqrt
from libc.string cimport memcpy

from math.convert cimport load_some, real_format, store_some
from rows.kernels.softmax cimport RealRows, result_row, scale_row, source_row
from rows.kernels.sums cimport DEVIATIONS, SQUARES, VALUES, Totals, row_totals
from rows.problem cimport LAYER_NORM, RowProblem
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, maximum, real, splat, sqrt, store, vec
from tiling.rows cimport TILE_ROWS

cdef struct Moments:
    real centres[TILE_ROWS]  # the first, rounded means
    real corrections[TILE_ROWS]  # what those lack
    real scales[TILE_ROWS]  # 1 / sqrt(variance + eps)


cdef inline void find_moments(
    Moments* moments, RealRows rows, real eps, bint is_centred
) noexcept nogil:
    cdef const real* x
    cdef Totals totals
    cdef vec correction, variance, length = splat(rows.length)
    cdef Py_ssize_t row
    for row from 0 <= row < TILE_ROWS by LANES:
        store(moments.centres + row, splat(0))
        store(moments.corrections + row, splat(0))
        store(moments.scales + row, splat(1))
    for row in range(rows.count if is_centred else 0):
        x = source_row(&rows, row)
        moments.centres[row] = row_totals(VALUES, x, NULL, rows.length, 0).terms / rows.length
    for row in range(rows.count):
        x = source_row(&rows, row)
        if is_centred:
            totals = row_totals(DEVIATIONS, x, NULL, rows.length, moments.centres[row])
        else:
            totals = row_totals(SQUARES, x, NULL, rows.length, 0)
        moments.corrections[row], moments.scales[row] = totals.terms, totals.squares
    for row from 0 <= row < rows.count by LANES:
        correction = load(moments.corrections + row) / length
        variance = maximum(
            splat(0), fma(-correction, correction, load(moments.scales + row) / length)
        )
        store(moments.corrections + row, correction)
        store(moments.scales + row, splat(1) / sqrt(variance + splat(eps)))


cdef inline void write_vector(
    real* y, const real* x, const real* weight, const real* bias, Py_ssize_t at, Py_ssize_t count,
    vec centre, vec correction, vec scale, bint is_centred,
) noexcept nogil:
    cdef vec v = load_some(real_format(), <const char*>(x + at), count), w = splat(1)
    v = (v - centre - correction if is_centred else v) * scale
    if weight != NULL:
        w = load_some(real_format(), <const char*>(weight + at), count)
    if is_centred and bias != NULL:
        v = fma(v, w, load_some(real_format(), <const char*>(bias + at), count))
    else:
        v = v * w
    store_some(real_format(), <char*>(y + at), v, count)


cdef inline void write_rows(
    const RowTile* tile, RealRows rows, const Moments* moments, bint is_centred
) noexcept nogil:
    cdef const real* weight = <const real*>tile.weight
    cdef const real* bias = <const real*>tile.bias
    cdef const real* x
    cdef real* y
    cdef vec centre, correction, scale
    cdef Py_ssize_t row, at
    for row in range(rows.count):
        x, y, at = source_row(&rows, row), result_row(&rows, row), 0
        centre, correction = splat(moments.centres[row]), splat(moments.corrections[row])
        scale = splat(moments.scales[row])
        while at + LANES <= rows.length:
            write_vector(y, x, weight, bias, at, LANES, centre, correction, scale, is_centred)
            at += LANES
        if at < rows.length:
            write_vector(
                y, x, weight, bias, at, rows.length - at, centre, correction, scale, is_centred
            )


cdef inline void measure(
    const RowTile* tile, const RealRows* rows, Moments* moments, real eps
) noexcept nogil:
    out_of_line()
    if tile.problem.function == LAYER_NORM:
        find_moments(moments, rows[0], eps, True)
    else:
        find_moments(moments, rows[0], eps, False)


cdef inline void finish(
    const RowTile* tile, const RealRows* rows, const Moments* moments, Py_ssize_t first,
    real zoom,
) noexcept nogil:
    """For rows from `first` in the tile, which were multiplied by `zoom`."""
    out_of_line()
    cdef const RowProblem* problem = tile.problem
    cdef Py_ssize_t row, offset
    cdef real statistic
    if problem.function == LAYER_NORM:
        write_rows(tile, rows[0], moments, True)
    else:
        write_rows(tile, rows[0], moments, False)
    for row in range(rows.count):
        offset = tile.statistics + (first + row) * problem.rows.statistics
        if problem.means != NULL:
            statistic = (moments.centres[row] + moments.corrections[row]) / zoom
            memcpy(problem.means + offset, &statistic, sizeof(real))
        if problem.scales != NULL:
            statistic = moments.scales[row] * zoom
            if zoom < 1 and moments.scales[row] > largest_scale():  # a constant row: eps alone
                statistic = <real>(1 / scalar_sqrt(problem.eps))
            memcpy(problem.scales + offset, &statistic, sizeof(real))


cdef inline real large_zoom() noexcept nogil:
    """A power of two that brings tiny squares into range, as its inverse does huge ones."""
    return <real>(2.0 ** 96 if sizeof(real) == 4 else 2.0 ** 768)


cdef inline real largest_scale() noexcept nogil:
    """With a root of squares below 1 over this, what subnormal squares lost could matter."""
    return <real>(2.0 ** 50 if sizeof(real) == 4 else 2.0 ** 400)


cdef inline real zoom_for(const Moments* moments, Py_ssize_t row) noexcept nogil:
    """1, or a power of two that brings back squares that overflowed or underflowed."""
    cdef real zoom = large_zoom()
    if not moments.scales[row] > 0:
        return <real>1 / zoom
    return zoom if moments.scales[row] > largest_scale() and -1 < moments.centres[row] < 1 else 1


cdef inline void norm_alone(
    const RowTile* tile, RealRows rows, Py_ssize_t row, real zoom
) noexcept nogil:
    """Normalises one row after multiplying it by `zoom`, and eps by the square of that."""
    cdef double eps = tile.problem.eps * zoom * zoom
    cdef double smallest = FLT_MIN if sizeof(real) == 4 else DBL_MIN
    cdef Moments moments
    if zoom < 1 and tile.problem.eps > 0:  # a constant row must still give 0
        eps = max(eps, smallest)
    elif zoom < 1 and tile.problem.eps < 0:  # which PyTorch allows: a negative root must stay NaN
        eps = min(eps, -smallest)
    scale_row(result_row(&rows, row), source_row(&rows, row), rows.length, zoom)
    rows.y = <char*>result_row(&rows, row)
    rows.x, rows.count = rows.y, 1
    measure(tile, &rows, &moments, <real>eps)
    finish(tile, &rows, &moments, row, zoom)


cdef inline void norm_rows(const RowTile* tile, const RealRows* rows) noexcept nogil:
    cdef Moments moments
    cdef bint are_in_range = True
    cdef Py_ssize_t row
    measure(tile, rows, &moments, <real>tile.problem.eps)
    for row in range(rows.count):
        are_in_range &= zoom_for(&moments, row) == 1
    if are_in_range:
        finish(tile, rows, &moments, 0, 1)
    else:
        for row in range(rows.count):
            norm_alone(tile, rows[0], row, zoom_for(&moments, row))
