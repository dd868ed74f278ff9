# softmax(x) = exp(x - max) / sum, and log_softmax(x) = (x - max) - log(sum).

from math.arithmetic cimport Sum
from math.convert cimport load_some, real_format, store_some
from math.log cimport logarithm, reduce_for_log
from rows.kernels.sums cimport EXPS, STORED_EXPS, row_maximum, row_totals
from runtime.inlining cimport out_of_line
from simd cimport LANES, bits, equal, load, load_first, real, splat, store, store_first, vec, where
from tiling.rows cimport TILE_ROWS

# At most TILE_ROWS rows of contiguous reals, with steps in bytes. `y` may be `x`.
cdef struct RealRows:
    const char* x
    char* y
    Py_ssize_t x_step, y_step, count, length


cdef inline const real* source_row(const RealRows* rows, Py_ssize_t row) noexcept nogil:
    return <const real*>(rows.x + row * rows.x_step)


cdef inline real* result_row(const RealRows* rows, Py_ssize_t row) noexcept nogil:
    return <real*>(rows.y + row * rows.y_step)


cdef inline vec log_of_sum(vec total) noexcept nogil:
    """Of a sum of exponentials, which is at least 1, or NaN."""
    cdef Sum log = logarithm(reduce_for_log(bits(total), 0), splat(0))
    return where(equal(total, total), log.high + log.low, total)


cdef inline void scale_row(real* y, const real* x, Py_ssize_t length, real factor) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at + LANES <= length:
        store(y + at, load(x + at) * splat(factor))
        at += LANES
    if at < length:
        store_first(y + at, load_first(x + at, length - at) * splat(factor), length - at)


cdef inline void softmax_rows(const RealRows* given) noexcept nogil:
    """Each step is taken for all rows before the next, so that short rows overlap in the CPU."""
    out_of_line()
    cdef RealRows rows = given[0]
    cdef real largest[TILE_ROWS]
    cdef real factors[TILE_ROWS]
    cdef Py_ssize_t row
    for row in range(rows.count):
        largest[row] = row_maximum(source_row(&rows, row), rows.length)
    for row in range(rows.count):
        factors[row] = <real>1 / row_totals(
            STORED_EXPS, source_row(&rows, row), result_row(&rows, row), rows.length, largest[row]
        ).terms
    for row in range(rows.count):
        scale_row(result_row(&rows, row), result_row(&rows, row), rows.length, factors[row])


cdef inline void log_softmax_rows(const RealRows* given) noexcept nogil:
    out_of_line()
    cdef RealRows rows = given[0]
    cdef real largest[TILE_ROWS]
    cdef real logs[TILE_ROWS]
    cdef const real* x
    cdef real* y
    cdef vec shift, log
    cdef Py_ssize_t row, at
    for row from 0 <= row < TILE_ROWS by LANES:
        store(logs + row, splat(1))
    for row in range(rows.count):
        largest[row] = row_maximum(source_row(&rows, row), rows.length)
    for row in range(rows.count):
        x, y = source_row(&rows, row), result_row(&rows, row)
        logs[row] = row_totals(EXPS, x, y, rows.length, largest[row]).terms
    for row from 0 <= row < rows.count by LANES:
        store(logs + row, log_of_sum(load(logs + row)))
    for row in range(rows.count):
        x, y = source_row(&rows, row), result_row(&rows, row)
        shift, log = splat(largest[row]), splat(logs[row])
        for at from 0 <= at < rows.length by LANES:
            store_some(
                real_format(), <char*>(y + at),
                load_some(real_format(), <const char*>(x + at), rows.length - at) - shift - log,
                rows.length - at,
            )
