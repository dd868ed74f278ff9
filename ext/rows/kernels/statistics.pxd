# Variances and log-sum-exps, which read a row twice. Each lane holds one row's statistics.
#
# The variance is taken from the deviations about a rounded mean, as in norms.pxd, and log-sum-exp
# is log(sum(exp(x - max))) + max, with the library's own exp, sum and log.

from libc.math cimport INFINITY

from elementwise.kernels.log cimport log_vector
from math.arithmetic cimport two_to
from math.convert cimport bytes_of, load_some, real_format, scatter
from math.exp cimport exponential
from rows.kernels.batches cimport SHORT_BATCH, Batch, batch_rows, read_batch
from rows.kernels.norms cimport large_zoom, largest_scale
from rows.kernels.softmax cimport scale_row
from rows.kernels.sums cimport DEVIATIONS, VALUES, Totals, fold_lanes, row_maximum, row_totals
from rows.problem cimport CHAINS, LOGSUMEXP, STD, RowProblem
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, first_lanes, fma, lane_bits, less, load_first, magnitude, mask, maximum, real,
    splat, sqrt, store, vec, where,
)

cdef struct Spread:
    vec centre
    vec deviations, squares  # their sums


cdef inline vec element(const Batch* batch, Py_ssize_t i) noexcept nogil:
    """Of rows that lie across the lanes."""
    return load_some(real_format(), batch.x + i * batch.x_step, batch.rows)


cdef inline Spread spread_across(const Batch* batch, vec zoom) noexcept nogil:
    cdef vec terms[CHAINS]
    cdef vec squares[CHAINS]
    cdef Py_ssize_t length = batch.length, i
    for i in range(length):
        terms[i] = squares[i] = element(batch, i) * zoom
    cdef vec centre = fold_lanes(squares, length) / splat(length)
    for i in range(length):
        terms[i] = terms[i] - centre
        squares[i] = terms[i] * terms[i]
    return Spread(centre, fold_lanes(terms, length), fold_lanes(squares, length))


cdef inline Spread spread_along(const Batch* batch, vec zoom) noexcept nogil:
    out_of_line()
    cdef real[LANES] zooms, centres, deviations, squares
    cdef const real* x
    cdef Totals totals
    cdef Py_ssize_t row
    store(zooms, zoom)
    for row in range(batch.rows):
        x = <const real*>(batch.x + row * batch.x_step)
        if zooms[row] != 1:
            scale_row(<real*>(batch.room + row * batch.room_step), x, batch.length, zooms[row])
            x = <const real*>(batch.room + row * batch.room_step)
        centres[row] = row_totals(VALUES, x, NULL, batch.length, 0).terms / batch.length
        totals = row_totals(DEVIATIONS, x, NULL, batch.length, centres[row])
        deviations[row], squares[row] = totals.terms, totals.squares
    return Spread(
        load_first(centres, batch.rows), load_first(deviations, batch.rows),
        load_first(squares, batch.rows),
    )


cdef inline Spread spread_of(const Batch* batch, vec zoom) noexcept nogil:
    return spread_across(batch, zoom) if batch.is_across else spread_along(batch, zoom)


cdef inline vec variances(const RowProblem* problem, const Batch* batch) noexcept nogil:
    """Rows whose squares overflow or underflow are measured again, times a power of two."""
    cdef vec one = splat(1), length = splat(batch.length), unzoom = one
    cdef vec up = splat(large_zoom()), down = splat(1 / large_zoom())
    cdef Spread spread = spread_of(batch, one)
    cdef mask is_huge = ~less(spread.squares, splat(INFINITY))
    cdef mask is_tiny = less(spread.squares, length * splat(1 / largest_scale() / largest_scale()))
    is_tiny &= less(magnitude(spread.centre), splat(1 / two_to(20)))  # or else none was lost
    if lane_bits((is_huge | is_tiny) & first_lanes(batch.rows)):
        spread = spread_of(batch, where(is_huge, down, where(is_tiny, up, one)))
        unzoom = where(is_huge, up, where(is_tiny, down, one))
    cdef vec total = fma(-spread.deviations / length, spread.deviations, spread.squares)
    cdef vec variance = maximum(splat(0), total) / splat(max(batch.length - problem.ddof, 0.0))
    return sqrt(variance) * unzoom if problem.function == STD else variance * unzoom * unzoom


cdef inline vec shift_for(vec largest) noexcept nogil:
    return where(less(magnitude(largest), splat(INFINITY)), largest, splat(0))


cdef inline vec log_sums_across(const RowProblem* problem, const Batch* batch) noexcept nogil:
    cdef vec terms[CHAINS]
    cdef vec shift = splat(-INFINITY)
    cdef Py_ssize_t count = batch.length, extent, i
    cdef int axis
    for i in range(count):
        shift = maximum(element(batch, i), shift)
    shift = shift_for(shift)
    for i in range(count):
        terms[i] = exponential(element(batch, i) - shift)
    for axis in range(problem.inner_axes if count else 0):
        extent = problem.inner[axis].extent
        count //= extent
        for i in range(count):
            terms[i] = fold_lanes(terms + i * extent, extent)
    return log_vector(fold_lanes(terms, count)) + shift


cdef inline vec log_sums_along(const RowProblem* problem, const Batch* batch) noexcept nogil:
    out_of_line()
    cdef real[LANES] maxima, totals
    cdef const char* x
    cdef real* terms
    cdef vec shift
    cdef Py_ssize_t row, count, extent, i
    cdef int axis
    for row in range(batch.rows):
        x, terms = batch.x + row * batch.x_step, <real*>(batch.room + row * batch.room_step)
        count, maxima[row] = batch.length, row_maximum(<const real*>x, batch.length)
        shift = shift_for(splat(maxima[row]))
        for i from 0 <= i < count by LANES:
            store(
                terms + i, exponential(load_some(real_format(), x + bytes_of(i), count - i) - shift)
            )
        for axis in range(problem.inner_axes):
            extent = problem.inner[axis].extent
            count //= extent
            for i in range(count):
                terms[i] = row_totals(VALUES, terms + i * extent, NULL, extent, 0).terms
        totals[row] = row_totals(VALUES, terms, NULL, count, 0).terms
    return log_vector(load_first(totals, batch.rows)) + shift_for(load_first(maxima, batch.rows))


cdef inline void measure_batch(
    const RowProblem* problem, Batch batch, real* results
) noexcept nogil:
    cdef Py_ssize_t rows = batch.rows, row
    for row from 0 <= row < rows by LANES:
        batch.rows = min(rows - row, <Py_ssize_t>LANES)
        if problem.function != LOGSUMEXP:
            store(results + row, variances(problem, &batch))
        elif batch.is_across:
            store(results + row, log_sums_across(problem, &batch))
        else:
            store(results + row, log_sums_along(problem, &batch))
        batch.x += bytes_of(LANES) if batch.is_across else LANES * batch.x_step
        batch.room += 0 if batch.is_across else LANES * batch.room_step


cdef inline void statistics_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef const RowProblem* problem = tile.problem
    cdef real results[SHORT_BATCH]
    cdef Py_ssize_t height = batch_rows(problem), sheet, row, rows
    cdef const char* x
    cdef char* out
    for sheet in range(tile.sheets):
        for row from 0 <= row < tile.rows by height:
            x = tile.x.data + sheet * problem.sheets.x + row * problem.rows.x
            out = tile.out.data + sheet * problem.sheets.out + row * problem.rows.out
            rows = min(tile.rows - row, height)
            measure_batch(problem, read_batch(tile, x, rows), results)
            scatter(out, problem.rows.out, results, rows, tile.out.format)
