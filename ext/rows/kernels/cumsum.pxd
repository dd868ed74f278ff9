# Cumulative sums. Each is one chain in float64, whatever the dtype, and every step is rounded to
# the dtype for the result alone. So a result depends only on the elements up to it, and terms that
# are not negative never lower it. The driver uses only the kernels whose `real` is double.

from math.convert cimport (
    STAGED_ITEMS, bytes_of, gather, loose_double, loose_float, scatter, value_at,
)
from math.matrix cimport Matrix, starting_at, transposed
from rows.problem cimport is_side_by_side
from rows.tile cimport RowTile
from runtime.formats cimport FLOAT32, FLOAT64, NO_FORMAT, Format, is_half, item_size
from runtime.inlining cimport out_of_line
from simd cimport real

cdef enum:
    LEAST_ACROSS = 6  # fewer rows than this are quicker one by one, though they lie side by side


cdef inline size_t cumsum_scratch(const RowTile* largest) noexcept nogil:
    return bytes_of(largest.rows)


cdef inline void put_total(char* to, real total, Format format) noexcept nogil:
    if format == FLOAT32:
        (<loose_float*>to)[0] = <float>total
    else:
        (<loose_double*>to)[0] = total


cdef inline void accumulate(
    real* totals, const char* x, Py_ssize_t x_step, char* out, Py_ssize_t out_step,
    Py_ssize_t count, Format format, bint is_across,
) noexcept nogil:
    """Across rows, each element has a total of its own. Along a row they share the first."""
    cdef real total = totals[0]
    cdef Py_ssize_t size = item_size(format), i
    if not is_across:
        for i in range(count):
            total += value_at(x + i * x_step, format)
            put_total(out + i * out_step, total, format)
        totals[0] = total
    elif x_step == size and out_step == size:  # apart, so that it vectorises
        for i in range(count):
            totals[i] = total = totals[i] + value_at(x + i * size, format)
            put_total(out + i * size, total, format)
    else:
        for i in range(count):
            totals[i] = total = totals[i] + value_at(x + i * x_step, format)
            put_total(out + i * out_step, total, format)


cdef inline void accumulate_staged(
    real* totals, Matrix x, Matrix out, Py_ssize_t count, bint is_across
) noexcept nogil:
    """For the first rows of matrices in any format."""
    out_of_line()
    cdef real staged[STAGED_ITEMS]
    cdef char* to
    cdef Py_ssize_t start, part, i
    for start from 0 <= start < count by STAGED_ITEMS:
        part, to = min(count - start, <Py_ssize_t>STAGED_ITEMS), out.data + start * out.column_step
        gather(staged, x.data + start * x.column_step, x.column_step, part, x.format)
        accumulate(
            totals + start * is_across, <char*>staged, 8, <char*>staged, 8, part, FLOAT64, is_across
        )
        if is_half(out.format):
            scatter(to, out.column_step, staged, part, out.format)
        else:
            for i in range(part):
                put_total(to + i * out.column_step, staged[i], out.format)


cdef inline void accumulate_runs(
    real* totals, Matrix x, Matrix out, Py_ssize_t runs, Py_ssize_t count, Format format,
    bint is_across,
) noexcept nogil:
    """Each of these matrices' rows is a run: one element of every sum, or else all of one."""
    cdef Py_ssize_t _run, i
    cdef real alone
    for i in range(count if is_across else 0):
        totals[i] = -0.0  # adding it changes nothing
    for _run in range(runs):
        alone = -0.0
        if format == NO_FORMAT:
            accumulate_staged(totals if is_across else &alone, x, out, count, is_across)
        else:
            accumulate(
                totals if is_across else &alone, x.data, x.column_step, out.data, out.column_step,
                count, format, is_across,
            )
        x, out = starting_at(x, 1, 0), starting_at(out, 1, 0)


cdef inline void cumsum_sheets(const RowTile* tile, Format format) noexcept nogil:
    """`format` is that of both x and the result, or NO_FORMAT if they need converting."""
    cdef real* totals = <real*>tile.scratch
    cdef Matrix x = tile.x, out = tile.out
    cdef Py_ssize_t _sheet, rows = tile.rows, length = tile.length
    for _sheet in range(tile.sheets):
        if rows >= LEAST_ACROSS and is_side_by_side(&x):
            accumulate_runs(totals, transposed(x), transposed(out), length, rows, format, True)
        else:
            accumulate_runs(totals, x, out, rows, length, format, False)
        x.data += tile.problem.sheets.x
        out.data += tile.problem.sheets.out


cdef inline void cumsum_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    if sizeof(real) == 4:
        return
    if tile.x.format == tile.out.format == FLOAT32:
        cumsum_sheets(tile, FLOAT32)
    elif tile.x.format == tile.out.format == FLOAT64:
        cumsum_sheets(tile, FLOAT64)
    else:
        cumsum_sheets(tile, NO_FORMAT)
