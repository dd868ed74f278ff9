# Sums, means and Euclidean norms of a tile: which kernel sums it, and what is made of the sums.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from math.convert cimport bytes_of, real_format, scatter
from math.matrix cimport Matrix, starting_at, transposed
from rows.kernels.norms cimport large_zoom
from rows.kernels.short_sums cimport end_of_loads, sum_short
from rows.kernels.staging cimport is_ready, staggered, unstage
from rows.kernels.sums cimport (
    SQUARES, VALUES, Tree, add_leaf, block_totals, row_totals, start_tree, tree_total,
)
from rows.kernels.sweeps cimport add_level, sweep_room, sweep_sheet
from rows.kernels.terms cimport Terms, copy_terms
from rows.problem cimport CHAINS, NORM, SUM, SUM_BLOCK, RowFunction, RowProblem, is_side_by_side
from rows.tile cimport RowTile
from runtime.formats cimport BFLOAT16, FLOAT16, is_half
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, lane_bits, less, load, magnitude, mask, real, splat, sqrt, store, vec, where,
)
from tiling.rows cimport SHORT_ROW

cdef enum:
    TINY_RUN = 4  # elements, fewer than which do not repay starting a copy


cdef inline Py_ssize_t sums_room(const RowTile* tile) noexcept nogil:
    return staggered(tile.sheets * tile.rows + LANES)


cdef inline size_t reduce_scratch(const RowTile* largest) noexcept nogil:
    """The results, the sums, and then room for the kernel that makes those."""
    cdef Py_ssize_t rows = largest.sheets * largest.rows, room = SUM_BLOCK
    if largest.sweeps:
        room = sweep_room(rows, largest.length)
    elif largest.length <= SHORT_ROW:
        room = (rows + LANES) * largest.length + LANES
    return bytes_of(2 * sums_room(largest) + room)


cdef inline real sum_block(
    const Terms* terms, const char* x, Py_ssize_t count, real* copy
) noexcept nogil:
    cdef bint is_direct = terms.x.column_step == 2 and terms.zoom == 1 and not terms.squares
    if is_direct and terms.x.format == BFLOAT16:
        return block_totals(VALUES, x, BFLOAT16, NULL, count, 0).terms
    if is_direct and terms.x.format == FLOAT16:
        return block_totals(VALUES, x, FLOAT16, NULL, count, 0).terms
    copy_terms(copy, terms, x, terms.x.column_step, count)
    if terms.squares:
        return block_totals(SQUARES, <char*>copy, real_format(), NULL, count, 0).squares
    return block_totals(VALUES, <char*>copy, real_format(), NULL, count, 0).terms


cdef inline void sum_along(const Terms* terms, real* sums, real* scratch) noexcept nogil:
    """One sheet, with vectors that run along each row."""
    out_of_line()
    cdef Matrix x = terms.x
    cdef Tree tree
    cdef Py_ssize_t length = terms.length, row, start
    if terms.zoom != 1 or not is_ready(x.format, x.column_step):
        for row in range(terms.rows):
            start_tree(&tree)
            for start from 0 <= start < length by SUM_BLOCK:
                add_leaf(&tree, sum_block(
                    terms, starting_at(x, row, start).data,
                    min(length - start, <Py_ssize_t>SUM_BLOCK), scratch,
                ))
            sums[row] = tree_total(&tree)
    elif terms.squares:
        for row in range(terms.rows):
            sums[row] = row_totals(SQUARES, <real*>x.data, NULL, length, 0).squares
            x.data += x.row_step
    else:
        for row in range(terms.rows):
            sums[row] = row_totals(VALUES, <real*>x.data, NULL, length, 0).terms
            x.data += x.row_step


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


cdef inline bint shares_vectors(const Terms* terms) noexcept nogil:
    return is_side_by_side(&terms.x) or terms.length <= CHAINS and terms.rows >= LANES


cdef inline bint can_stay(const Terms* terms) noexcept nogil:
    """Whether short rows can be summed where they are, and need no copy."""
    cdef const Matrix* x = &terms.x
    cdef bint side_by_side = is_side_by_side(x)
    if terms.zoom != 1 or x.row_step < 0:
        return False
    if shares_vectors(terms) and end_of_loads(terms, not side_by_side) > terms.x_end:
        return False
    if side_by_side and is_half(x.format):
        return x.row_step == 2 and not terms.squares
    return is_ready(x.format, x.row_step if side_by_side else x.column_step)


cdef inline real* sum_tile(const RowTile* tile, real zoom) noexcept nogil:
    out_of_line()
    cdef const RowProblem* problem = tile.problem
    cdef real* sums = <real*>tile.scratch + sums_room(tile)
    cdef real* scratch = sums + sums_room(tile)
    cdef Terms terms = Terms(
        tile.x, problem.x_end, problem.sheets.x, tile.sheets, tile.rows, tile.length,
        problem.function == NORM, zoom,
    )
    cdef Py_ssize_t sheet
    if terms.sheet_step == terms.rows * terms.x.row_step:
        terms.sheets, terms.rows = 1, terms.sheets * terms.rows
    if 0 < problem.length <= SHORT_ROW and not tile.sweeps:
        if not can_stay(&terms):
            copy_tile(&terms, scratch)
        if shares_vectors(&terms):
            sum_short(&terms, sums, not is_side_by_side(&terms.x))
            return sums
    for sheet in range(terms.sheets):
        if tile.sweeps:
            memcpy(sums + sheet * terms.rows, sweep_sheet(&terms, scratch), bytes_of(terms.rows))
        else:
            sum_along(&terms, sums + sheet * terms.rows, scratch)
        terms.x.data += terms.sheet_step
    return sums


cdef inline mask overflowed(vec result) noexcept nogil:
    return ~less(magnitude(result), splat(INFINITY))


cdef inline mask underflowed(vec norm) noexcept nogil:
    """Whether the bits that subnormal squares lost could matter."""
    return less(norm, splat(2.0 ** -50 if sizeof(real) == 4 else 2.0 ** -400))


cdef inline vec result_of(RowFunction function, Py_ssize_t length, vec total) noexcept nogil:
    if function == NORM:
        return sqrt(total)
    if length & (length - 1) == 0:  # the reciprocal is exact, and division is slow
        return total * splat(<real>1 / length)
    return total / splat(length)


cdef inline void redo_with_zoom(const RowTile* tile, real* results, real zoom) noexcept nogil:
    """Replaces the results that left the range of `real` on the side that `zoom` cures."""
    cdef const real* sums = sum_tile(tile, zoom)
    cdef Py_ssize_t row
    cdef vec old, new
    for row from 0 <= row < tile.sheets * tile.rows by LANES:
        old = load(results + row)
        new = result_of(tile.problem.function, tile.length, load(sums + row)) * splat(1 / zoom)
        store(results + row, where(overflowed(old) if zoom < 1 else underflowed(old), new, old))


cdef inline void finish_tile(const RowTile* tile, real* sums) noexcept nogil:
    out_of_line()
    cdef const RowProblem* problem = tile.problem
    cdef real* results = sums if problem.function == SUM else <real*>tile.scratch
    cdef Py_ssize_t count = tile.sheets * tile.rows, length = tile.length, row
    cdef RowFunction function = problem.function
    cdef Matrix out = Matrix(tile.out.data, problem.sheets.out, tile.out.row_step, tile.out.format)
    cdef vec result
    cdef mask too_large = overflowed(splat(1)), too_small = too_large
    if function != SUM:
        store(sums + count, splat(1))
        for row from 0 <= row < count by LANES:
            result = result_of(function, length, load(sums + row))
            too_large, too_small = too_large | overflowed(result), too_small | underflowed(result)
            store(results + row, result)
        if lane_bits(too_large):
            redo_with_zoom(tile, results, 1 / large_zoom())
        if lane_bits(too_small) and function == NORM:
            redo_with_zoom(tile, results, large_zoom())
    if tile.sheets == 1 or out.row_step == tile.rows * out.column_step:
        scatter(out.data, out.column_step, results, count, out.format)
    else:
        unstage(out, results, tile.rows, tile.sheets, tile.rows)


cdef inline void reduce_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    finish_tile(tile, sum_tile(tile, 1))


cdef inline void sum_segment(const RowTile* segment, char* sums) noexcept nogil:
    out_of_line()
    memcpy(sums, sum_tile(segment, 1), bytes_of(segment.sheets * segment.rows))


cdef inline void join_tile(
    const RowTile* tile, char* sums, Py_ssize_t segments, size_t step
) noexcept nogil:
    """Adds the segments' sums in pairs, the pairs in pairs, and so on."""
    out_of_line()
    cdef Py_ssize_t count = tile.sheets * tile.rows, apart = 1, segment
    while apart < segments:
        for segment from 0 <= segment < segments - apart by 2 * apart:
            add_level(<real*>(sums + segment * step), apart * step // sizeof(real), count)
        apart *= 2
    finish_tile(tile, <real*>memcpy(tile.scratch, sums, bytes_of(count)))
