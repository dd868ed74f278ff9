# What the kernels of a reduction sum: the rows of a tile, or their squares.

from libc.stdint cimport uint16_t

from math.convert cimport bytes_of, gather, loose_16, real_format, value_at
from math.matrix cimport Matrix, transposed
from rows.kernels.softmax cimport scale_row
from rows.problem cimport RowProblem, is_side_by_side
from runtime.formats cimport FLOAT16, Format, is_half, item_size
from simd cimport LANES, load, load_bf16, load_f16, real, store, vec

cdef enum:
    TINY_RUN = 4  # elements, fewer than which do not repay starting a copy

# The sums go to an array of reals, [sheet][row], with room for a vector after its end.
cdef struct Terms:
    const RowProblem* problem
    Matrix x  # the first sheet
    const char* x_end  # as in the problem
    Py_ssize_t sheet_step, sheets, rows, length
    bint squares
    bint is_short, sweeps  # for short_sums.pxd or sweeps.pxd; with neither, row by row
    real zoom  # a power of two that multiplies each element first; unless it is 1, they are copied


cdef inline vec load_halves(Format format, const void* source) noexcept nogil:
    return load_f16(source) if format == FLOAT16 else load_bf16(source)


cdef inline vec load_strided(Format format, const char* source, Py_ssize_t step) noexcept nogil:
    """Of reals or 16-bit floats. The compiler puts the lanes together in a register."""
    cdef uint16_t halves[LANES]
    cdef real reals[LANES]
    cdef int i
    if is_half(format):
        for i in range(LANES):
            halves[i] = (<const loose_16*>(source + i * step))[0]
        return load_halves(format, halves)
    for i in range(LANES):
        reals[i] = value_at(source + i * step, real_format())
    return load(reals)


cdef inline void copy_terms(
    real* to, const Terms* terms, const char* source, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    """May write up to a vector too many."""
    cdef Format format = terms.x.format
    cdef Py_ssize_t at, whole = count // LANES * LANES
    if is_half(format) and step == 2 and source + 2 * (count + LANES) <= terms.x_end:
        for at from 0 <= at < count by LANES:  # `gather` is slow to stop within a vector
            store(to + at, load_halves(format, source + 2 * at))
    elif step != item_size(format) and (is_half(format) or format == real_format()):
        for at from 0 <= at < whole by LANES:
            store(to + at, load_strided(format, source + at * step, step))
        if whole < count:
            gather(to + whole, source + whole * step, step, count - whole, format)
    else:
        gather(to, source, step, count, format)
    if terms.zoom != 1:
        scale_row(to, to, count, terms.zoom)


cdef inline void copy_tile(Terms* terms, real* to) noexcept nogil:
    """Makes the terms dense reals, in the order that they have unless its runs would be tiny."""
    cdef bint side_by_side = is_side_by_side(&terms.x)
    if side_by_side and terms.x.column_step != terms.rows * terms.x.row_step:
        side_by_side = terms.rows >= min(terms.length, <Py_ssize_t>TINY_RUN)
    elif not side_by_side and terms.x.row_step != terms.length * terms.x.column_step:
        side_by_side = terms.length < min(terms.rows, <Py_ssize_t>TINY_RUN)
    cdef Matrix x = transposed(terms.x) if side_by_side else terms.x
    cdef Py_ssize_t run = terms.rows if side_by_side else terms.length, sheets = terms.sheets
    cdef Py_ssize_t runs = terms.length if side_by_side else terms.rows, sheet, i
    cdef Matrix copy = Matrix(<char*>to, bytes_of(run), bytes_of(1), real_format())
    if x.row_step == run * x.column_step:
        run, runs = run * runs, 1
        if terms.sheet_step == run * x.column_step:
            run, sheets = run * sheets, 1
    for sheet in range(sheets):
        for i in range(runs):
            copy_terms(
                to + (sheet * runs + i) * run, terms,
                x.data + sheet * terms.sheet_step + i * x.row_step, x.column_step, run,
            )
    terms.x, terms.zoom = transposed(copy) if side_by_side else copy, 1
    terms.sheet_step = bytes_of(terms.rows * terms.length)
