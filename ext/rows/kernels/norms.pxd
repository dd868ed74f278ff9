# Layer norm and RMS norm.
#
# Layer norm measures deviations from a first, rounded mean. Their own mean is what that rounding
# lost, and corrects both them and the variance (Chan, Golub and LeVeque, 1983).

from libc.string cimport memcpy

from math.convert cimport bytes_of, load_some, real_format, store_some
from rows.kernels.softmax cimport Rows, result_row, source_row
from rows.kernels.sums cimport DEVIATIONS, SQUARES, VALUES, Totals, row_totals
from rows.problem cimport LAYER_NORM
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, maximum, real, splat, sqrt, store, vec
from tiling.rows cimport TILE_ROWS

cdef struct Moments:
    real centres[TILE_ROWS]
    real corrections[TILE_ROWS]
    real scales[TILE_ROWS]


cdef inline void find_moments(
    Moments* moments, Rows rows, real eps, bint is_centred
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
    const vec* moments, bint is_centred,
) noexcept nogil:
    cdef vec v = load_some(real_format(), <const char*>(x + at), count), w = splat(1)
    v = (v - moments[0] - moments[1] if is_centred else v) * moments[2]
    if weight != NULL:
        w = load_some(real_format(), <const char*>(weight + at), count)
    if is_centred and bias != NULL:
        v = fma(v, w, load_some(real_format(), <const char*>(bias + at), count))
    else:
        v = v * w
    store_some(real_format(), <char*>(y + at), v, count)


cdef inline void write_rows(
    const RowTile* tile, Rows rows, const Moments* moments, bint is_centred
) noexcept nogil:
    cdef const real* weight = <const real*>tile.weight
    cdef const real* bias = <const real*>tile.bias
    cdef const real* x
    cdef real* y
    cdef vec own[3]
    cdef Py_ssize_t row, at
    for row in range(rows.count):
        x, y, at = source_row(&rows, row), result_row(&rows, row), 0
        own[0], own[1] = splat(moments.centres[row]), splat(moments.corrections[row])
        own[2] = splat(moments.scales[row])
        while at + LANES <= rows.length:
            write_vector(y, x, weight, bias, at, LANES, own, is_centred)
            at += LANES
        if at < rows.length:
            write_vector(y, x, weight, bias, at, rows.length - at, own, is_centred)


cdef inline void write_statistics(const RowTile* tile, const Moments* moments) noexcept nogil:
    cdef Py_ssize_t row, offset
    cdef real mean
    for row in range(tile.rows):
        offset = bytes_of(tile.number + row * tile.problem.rows.number)
        mean = moments.centres[row] + moments.corrections[row]
        if tile.problem.means != NULL:
            memcpy(tile.problem.means + offset, &mean, sizeof(real))
        if tile.problem.scales != NULL:
            memcpy(tile.problem.scales + offset, &moments.scales[row], sizeof(real))


cdef inline void norm_rows(const RowTile* tile, const Rows* rows) noexcept nogil:
    out_of_line()
    cdef Moments moments
    if tile.problem.function == LAYER_NORM:
        find_moments(&moments, rows[0], <real>tile.problem.eps, True)
        write_rows(tile, rows[0], &moments, True)
    else:
        find_moments(&moments, rows[0], <real>tile.problem.eps, False)
        write_rows(tile, rows[0], &moments, False)
    if tile.problem.means != NULL or tile.problem.scales != NULL:
        write_statistics(tile, &moments)
