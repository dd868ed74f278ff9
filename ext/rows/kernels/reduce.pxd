# Sums, means and Euclidean norms. Vectors run along a row, or across rows that lie side by side.

from math.convert cimport bytes_of, load_some, real_format, scatter
from math.matrix cimport Matrix, starting_at
from rows.kernels.staging cimport as_reals, is_ready, staggered
from rows.kernels.sums cimport (
    CHAINS, SQUARES, VALUES, Tree, add_leaf, block_totals, row_totals, start_tree, tree_total,
)
from rows.problem cimport MEAN, NORM, is_side_by_side
from rows.tile cimport RowTile
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, load_first, real, splat, sqrt, store, vec
from tiling.arithmetic cimport ceil_div
from tiling.rows cimport SUM_BLOCK

cdef enum:
    LINKS = 4  # of a chain, added in one sweep across the rows
    NARROW_VECTORS = 4


cdef inline size_t reduce_scratch(const RowTile* largest) noexcept nogil:
    cdef Py_ssize_t levels = 2, leaves = CHAINS * ceil_div(largest.length, SUM_BLOCK)
    while leaves:
        levels, leaves = levels + 1, leaves // 2
    return bytes_of((LINKS + levels) * staggered(largest.rows) + SUM_BLOCK)


cdef inline void sum_along(const RowTile* tile, real* totals, bint squares) noexcept nogil:
    cdef real* staged = totals + staggered(tile.rows)
    cdef const real* x
    cdef Tree tree
    cdef Py_ssize_t row, start, count
    if is_ready(tile.x.format, tile.x.column_step):
        for row in range(tile.rows):
            x = <const real*>starting_at(tile.x, row, 0).data
            if squares:
                totals[row] = row_totals(SQUARES, x, staged, tile.length, 0).squares
            else:
                totals[row] = row_totals(VALUES, x, staged, tile.length, 0).terms
        return
    for row in range(tile.rows):
        start_tree(&tree)
        for start from 0 <= start < tile.length by SUM_BLOCK:
            count = min(tile.length - start, <Py_ssize_t>SUM_BLOCK)
            x = as_reals(
                staged, starting_at(tile.x, row, start).data, tile.x.column_step, count,
                tile.x.format,
            )
            if squares:
                add_leaf(&tree, block_totals(SQUARES, x, staged, count, 0).squares)
            else:
                add_leaf(&tree, block_totals(VALUES, x, staged, count, 0).terms)
        totals[row] = tree_total(&tree)


cdef inline void add_links(
    real* chain, const real** links, int count, Py_ssize_t rows, bint is_first, bint squares
) noexcept nogil:
    cdef Py_ssize_t row
    cdef vec total, v
    cdef int i
    for row from 0 <= row < rows by LANES:
        total = splat(0) if is_first else load(chain + row)
        for i in range(count):
            v = load_some(real_format(), <const char*>(links[i] + row), rows - row)
            total = fma(v, v, total) if squares else total + v
        store(chain + row, total)


cdef inline void sum_narrow_block(
    const RowTile* tile, real* totals, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """With so few rows, all their chains stay in L1, and memory is read in order."""
    cdef vec chains[CHAINS][NARROW_VECTORS]
    cdef Matrix x = tile.x
    cdef Py_ssize_t rows = tile.rows, vectors = ceil_div(rows, LANES), half = CHAINS // 2, at, i
    cdef const char* source
    cdef vec* chain
    for at in range(CHAINS):
        for i in range(NARROW_VECTORS):
            chains[at][i] = splat(0)
    for at in range(first, end):
        source, chain = starting_at(x, 0, at).data, chains[<size_t>at % CHAINS]
        for i in range(NARROW_VECTORS):
            if i < vectors:
                chain[i] += load_some(real_format(), source + i * sizeof(vec), rows - i * LANES)
    while half:
        for at in range(half):
            for i in range(NARROW_VECTORS):
                chains[at][i] += chains[at + half][i]
        half //= 2
    for i in range(vectors):
        store(totals + i * LANES, chains[0][i])


cdef inline void sum_chain(
    const RowTile* tile, real* chain, real* staged, Py_ssize_t first, Py_ssize_t end, bint squares
) noexcept nogil:
    """Of the elements first, first + CHAINS and so on, for every row."""
    cdef const real* links[LINKS]
    cdef Py_ssize_t at = first
    cdef int count
    while True:
        count = 0
        while count < LINKS and at < end:
            links[count] = as_reals(
                staged + count * staggered(tile.rows), starting_at(tile.x, 0, at).data,
                tile.x.row_step, tile.rows, tile.x.format,
            )
            count, at = count + 1, at + CHAINS
        if count == LINKS and not squares:
            add_links(chain, links, LINKS, tile.rows, at == first + LINKS * CHAINS, False)
        else:
            add_links(chain, links, count, tile.rows, at == first + count * CHAINS, squares)
        if at >= end:
            return


cdef inline void add_level(real* lower, Py_ssize_t pitch, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row
    for row from 0 <= row < rows by LANES:
        store(lower + row, load(lower + row) + load(lower + pitch + row))


cdef inline real* sum_across(const RowTile* tile, bint squares) noexcept nogil:
    """Taken in bit-reversed order, the chains and the blocks form one tree of pairs."""
    out_of_line()
    cdef Py_ssize_t pitch = staggered(tile.rows), chains = CHAINS, leaves = 0
    cdef real* staged = <real*>tile.scratch
    cdef real* totals = staged + LINKS * pitch
    cdef real* free = totals
    cdef Py_ssize_t start, end, chain, bit, carries
    cdef bint is_narrow = (
        tile.rows <= NARROW_VECTORS * LANES and tile.length >= CHAINS and not squares
        and tile.x.format == real_format()
    )
    if is_narrow:  # a whole block is one leaf
        chains = 1
    while chains // 2 >= tile.length:  # the others would be empty
        chains //= 2
    for start from 0 <= start < tile.length by SUM_BLOCK:
        end, chain = min(start + SUM_BLOCK, tile.length), 0
        for _ in range(chains):
            if is_narrow:
                sum_narrow_block(tile, free, start, end)
            else:
                sum_chain(tile, free, staged, start + chain, end, squares)
            carries = leaves
            while carries & 1:
                free, carries = free - pitch, carries >> 1
                add_level(free, pitch, tile.rows)
            free, leaves, bit = free + pitch, leaves + 1, chains // 2
            while chain & bit:
                chain, bit = chain ^ bit, bit // 2
            chain |= bit
    while free > totals + pitch:
        free -= pitch
        add_level(free - pitch, pitch, tile.rows)
    return totals


cdef inline void write_totals(const RowTile* tile, real* totals) noexcept nogil:
    cdef Py_ssize_t row
    cdef vec total
    if not tile.is_partial and tile.problem.function in (MEAN, NORM):
        for row from 0 <= row < tile.rows by LANES:
            total = load_first(totals + row, min(tile.rows - row, <Py_ssize_t>LANES))
            if tile.problem.function == MEAN:
                store(totals + row, total / splat(tile.problem.length))
            else:
                store(totals + row, sqrt(total))
    scatter(tile.out.data, tile.out.row_step, totals, tile.rows, tile.out.format)


cdef inline void reduce_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef real* totals = <real*>tile.scratch
    cdef bint squares = tile.problem.function == NORM
    if is_side_by_side(&tile.x) and tile.length:
        totals = sum_across(tile, squares)
    else:
        sum_along(tile, totals, squares)
    write_totals(tile, totals)


cdef inline void join_tile(const RowTile* tile) noexcept nogil:
    out_of_line()
    cdef real* totals = <real*>tile.scratch
    cdef Tree tree
    cdef Py_ssize_t row, segment
    for row in range(tile.rows):
        start_tree(&tree)
        for segment in range(tile.length):
            add_leaf(&tree, (<real*>starting_at(tile.x, row, segment).data)[0])
        totals[row] = tree_total(&tree)
    write_totals(tile, totals)
