# Sums, means and Euclidean norms of a tile: which kernel sums it, and what is made of the sums.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from math.convert cimport bytes_of, real_format, scatter
from math.matrix cimport Matrix, starting_at
from rows.kernels.norms cimport large_zoom, largest_scale
from rows.kernels.short_sums cimport end_of_loads, sum_short
from rows.kernels.softmax cimport scale_row
from rows.kernels.staging cimport is_ready, staggered, unstage
from rows.kernels.sums cimport (
    SQUARES, VALUES, Tree, add_leaf, block_totals, row_totals, start_tree, tree_total,
)
from rows.kernels.sweeps cimport add_level, sweep_room, sweep_sheet
from rows.kernels.terms cimport Terms, copy_terms, copy_tile
from rows.problem cimport (
    CHAINS, MOST_INNER, NORM, SUM, SUM_BLOCK, RowAxis, RowProblem, distance, is_side_by_side,
)
from rows.tile cimport RowTile
from runtime.formats cimport BFLOAT16, FLOAT16, is_half
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, lane_bits, less, load, magnitude, mask, real, splat, sqrt, store, vec, where,
)
from tiling.rows cimport SHORT_ROW


cdef inline Py_ssize_t sums_room(Py_ssize_t rows) noexcept nogil:
    return staggered(rows + LANES)


cdef inline Py_ssize_t short_room(Py_ssize_t rows, Py_ssize_t length) noexcept nogil:
    """Reals of scratch: for the results, for the sums, and for a copy of the terms."""
    return 2 * sums_room(rows) + (rows + LANES) * length + LANES


cdef inline Py_ssize_t inner_room() noexcept nogil:
    """Enough for any inner axis of a block."""
    return short_room(MOST_INNER // 2 * SUM_BLOCK, 2) + MOST_INNER * LANES


cdef inline size_t reduce_scratch(const RowTile* largest) noexcept nogil:
    cdef Py_ssize_t rows = largest.sheets * largest.rows, room = SUM_BLOCK + LANES
    if largest.sweeps:
        room = sweep_room(rows, largest.length)
    elif largest.length <= SHORT_ROW:
        return bytes_of(short_room(rows, largest.length))
    room += largest.problem.inner_axes * inner_room()
    return bytes_of(2 * sums_room(rows) + room)


cdef inline const real* reduce_inner_axes(
    const Terms* outer, const char* x, Py_ssize_t count, real* scratch
) noexcept nogil:
    """Makes `count` terms of a row, each by reducing one or two tiny axes."""
    cdef const RowAxis* inner = &outer.problem.inner[0]
    cdef Terms terms = outer[0]
    cdef Py_ssize_t step = outer.x.column_step, between
    terms.x = Matrix(<char*>x, step, inner[0].x, outer.x.format)
    terms.sheets, terms.rows, terms.length = 1, count, inner[0].extent
    terms.is_short, terms.zoom = True, 1
    if outer.problem.inner_axes == 1:
        return finish(&terms, sum_terms(terms, scratch), scratch)
    # The first results keep the order that their two axes have in x.
    if distance(inner[1].x) < distance(step):
        terms.sheets, terms.sheet_step = count, step
        terms.rows, terms.x.row_step = inner[1].extent, inner[1].x
        step, between = inner[1].extent, 1
    else:
        terms.sheets, terms.sheet_step = inner[1].extent, inner[1].x
        step, between = 1, count
    x = <char*>finish(&terms, sum_terms(terms, scratch), scratch)
    scratch += inner_room()
    terms.x = Matrix(<char*>x, bytes_of(step), bytes_of(between), real_format())
    terms.x_end, terms.sheets, terms.rows, terms.length = <char*>scratch, 1, count, inner[1].extent
    return finish(&terms, sum_terms(terms, scratch), scratch)


cdef inline real sum_block(
    const Terms* terms, const char* x, Py_ssize_t count, real* copy
) noexcept nogil:
    cdef bint is_direct = terms.x.column_step == 2 and terms.zoom == 1 and not terms.squares
    cdef const real* reals = copy
    if terms.problem.inner_axes:
        reals = reduce_inner_axes(terms, x, count, copy + SUM_BLOCK + LANES)
        if terms.zoom != 1:
            scale_row(<real*>reals, reals, count, terms.zoom)
    elif is_direct and terms.x.format == BFLOAT16:
        return block_totals(VALUES, x, BFLOAT16, NULL, count, 0).terms
    elif is_direct and terms.x.format == FLOAT16:
        return block_totals(VALUES, x, FLOAT16, NULL, count, 0).terms
    else:
        copy_terms(copy, terms, x, terms.x.column_step, count)
    if terms.squares:
        return block_totals(SQUARES, <char*>reals, real_format(), NULL, count, 0).squares
    return block_totals(VALUES, <char*>reals, real_format(), NULL, count, 0).terms


cdef inline void sum_along(const Terms* terms, real* sums, real* scratch) noexcept nogil:
    """One sheet, with vectors that run along each row."""
    out_of_line()
    cdef Matrix x = terms.x
    cdef Tree tree
    cdef Py_ssize_t length = terms.length, row, start
    cdef bint has_inner_axes = terms.problem.inner_axes and not terms.is_short
    if has_inner_axes or terms.zoom != 1 or not is_ready(x.format, x.column_step):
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


cdef inline real* sum_terms(Terms terms, real* scratch) noexcept nogil:
    """Leaves the start of `scratch` alone, for the results."""
    out_of_line()
    cdef real* sums = scratch + sums_room(terms.sheets * terms.rows)
    cdef Py_ssize_t sheet
    scratch = sums + (sums - scratch)
    if terms.sheet_step == terms.rows * terms.x.row_step:
        terms.sheets, terms.rows = 1, terms.sheets * terms.rows
    if terms.is_short and not can_stay(&terms):
        copy_tile(&terms, scratch)
    if terms.is_short and shares_vectors(&terms):
        sum_short(&terms, sums, not is_side_by_side(&terms.x))
        return sums
    for sheet in range(terms.sheets):
        if terms.sweeps:
            memcpy(sums + sheet * terms.rows, sweep_sheet(&terms, scratch), bytes_of(terms.rows))
        else:
            sum_along(&terms, sums + sheet * terms.rows, scratch)
        terms.x.data += terms.sheet_step
    return sums


cdef inline mask overflowed(vec result) noexcept nogil:
    return ~less(magnitude(result), splat(INFINITY))


cdef inline mask underflowed(vec norm) noexcept nogil:
    return less(norm, splat(1 / largest_scale()))


cdef inline vec result_of(vec total, Py_ssize_t length, bint is_norm) noexcept nogil:
    if is_norm:
        return sqrt(total)
    if length & (length - 1) == 0:  # the reciprocal is exact, and division is slow
        return total * splat(<real>1 / length)
    return total / splat(length)


cdef inline void redo_with_zoom(Terms terms, real* results, real zoom) noexcept nogil:
    """Replaces the results that left the range of `real` on the side that `zoom` cures."""
    cdef Py_ssize_t row
    cdef vec old, new
    terms.zoom = zoom
    cdef const real* sums = sum_terms(terms, results)
    for row from 0 <= row < terms.sheets * terms.rows by LANES:
        old = load(results + row)
        new = result_of(load(sums + row), terms.length, terms.squares) * splat(1 / zoom)
        store(results + row, where(overflowed(old) if zoom < 1 else underflowed(old), new, old))


cdef inline real* finish(const Terms* terms, real* sums, real* scratch) noexcept nogil:
    """Returns the results: the sums themselves, or means or norms at the start of `scratch`."""
    out_of_line()
    cdef Py_ssize_t count = terms.sheets * terms.rows, length = terms.length, row
    cdef bint is_norm = terms.squares
    cdef mask too_large = overflowed(splat(1)), too_small = too_large
    cdef vec result
    if terms.problem.function == SUM:
        return sums
    store(sums + count, splat(1))
    for row from 0 <= row < count by LANES:
        result = result_of(load(sums + row), length, is_norm)
        too_large |= overflowed(result)
        if is_norm:
            too_small |= underflowed(result)
        store(scratch + row, result)
    if lane_bits(too_large):
        redo_with_zoom(terms[0], scratch, 1 / large_zoom())
    if lane_bits(too_small):
        redo_with_zoom(terms[0], scratch, large_zoom())
    return scratch


cdef inline Terms terms_of(const RowTile* tile) noexcept nogil:
    cdef const RowProblem* problem = tile.problem
    cdef bint is_short = 0 < problem.length <= SHORT_ROW and not tile.sweeps
    return Terms(
        problem, tile.x, problem.x_end, problem.sheets.x, tile.sheets, tile.rows, tile.length,
        problem.function == NORM, is_short, tile.sweeps, 1,
    )


cdef inline void write_results(const RowTile* tile, const real* results) noexcept nogil:
    cdef Matrix out = tile.out
    out.row_step, out.column_step = tile.problem.sheets.out, tile.out.row_step
    if tile.sheets == 1 or out.row_step == tile.rows * out.column_step:
        scatter(out.data, out.column_step, results, tile.sheets * tile.rows, out.format)
    else:
        unstage(out, results, tile.rows, tile.sheets, tile.rows)


cdef inline void reduce_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef Terms terms = terms_of(tile)
    cdef real* scratch = <real*>tile.scratch
    write_results(tile, finish(&terms, sum_terms(terms, scratch), scratch))


cdef inline void sum_segment(const RowTile* segment, char* sums) noexcept nogil:
    out_of_line()
    cdef const real* own = sum_terms(terms_of(segment), <real*>segment.scratch)
    memcpy(sums, own, bytes_of(segment.sheets * segment.rows))


cdef inline void join_tile(
    const RowTile* tile, char* sums, Py_ssize_t segments, size_t step
) noexcept nogil:
    """Adds the segments' sums in pairs, the pairs in pairs, and so on."""
    out_of_line()
    cdef Py_ssize_t count = tile.sheets * tile.rows, apart = 1, segment
    cdef Terms terms = terms_of(tile)
    cdef real* scratch = <real*>tile.scratch
    while apart < segments:
        for segment from 0 <= segment < segments - apart by 2 * apart:
            add_level(<real*>(sums + segment * step), apart * step // sizeof(real), count)
        apart *= 2
    memcpy(scratch, sums, bytes_of(count))
    write_results(tile, finish(&terms, scratch, scratch))
