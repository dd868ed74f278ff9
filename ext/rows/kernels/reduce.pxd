# Sums, means and Euclidean norms. Vectors run along a row, or across rows that lie side by side.

from math.convert cimport bytes_of, gather, load_some, real_format, scatter
from math.copy cimport load_square
from math.matrix cimport starting_at
from rows.kernels.staging cimport as_reals, is_ready, staggered
from rows.kernels.sums cimport (
    CHAIN_VECTORS, CHAINS, SQUARES, VALUES, Tree, add_leaf, block_totals, row_totals, start_tree,
    tree_total,
)
from rows.problem cimport MEAN, NORM, is_side_by_side
from rows.tile cimport RowTile
from runtime.formats cimport BFLOAT16, FLOAT16, Format, is_half, item_size
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, fma, load, load_first, load_transposed_blocks, prefetch, real, splat, sqrt,
    store, vec,
)
from tiling.arithmetic cimport ceil_div
from tiling.machine cimport CACHE_LINE
from tiling.rows cimport SUM_BLOCK

cdef enum:
    LINKS = 4  # of a chain, added in one sweep across the rows
    NARROW_ROWS = 64
    SHORT_BYTES_AHEAD = 2048


cdef inline size_t reduce_scratch(const RowTile* largest) noexcept nogil:
    cdef Py_ssize_t levels = 2, leaves = CHAINS * ceil_div(largest.length, SUM_BLOCK)
    while leaves:
        levels, leaves = levels + 1, leaves // 2
    return bytes_of((LINKS + levels) * staggered(largest.rows) + SUM_BLOCK)


cdef inline vec fold_columns(vec* columns, int count, bint squares) noexcept nogil:
    """A row in each lane, with one element in each of `count` chains."""
    cdef int half = count // 2, i
    for i in range(count if squares else 0):
        columns[i] = columns[i] * columns[i]
    while half:
        for i in range(half):
            columns[i] = columns[i] + columns[i + half]
        half //= 2
    return columns[0] + splat(0)  # never -0


cdef inline void sum_short(const RowTile* tile, real* totals, bint squares) noexcept nogil:
    """Rows of reals that fit in a vector are transposed, and summed LANES at a time."""
    out_of_line()
    cdef vec columns[LANES]
    cdef const char* x = tile.x.data
    cdef Py_ssize_t step = tile.x.row_step, rows = tile.rows, length = tile.length, row = 0
    cdef int i
    # A block reaches into the rows that follow, so they must exist.
    if length <= BLOCK_LANES and step == bytes_of(length):
        while row + LANES + BLOCK_LANES <= rows:
            for i in range(LANES * 16 // CACHE_LINE):
                prefetch(x + row * step + SHORT_BYTES_AHEAD + i * CACHE_LINE)
            load_transposed_blocks(columns, x + row * step, step, 1)
            for i in range(BLOCK_LANES):
                columns[i] = columns[i] if i < length else splat(0)
            store(totals + row, fold_columns(columns, BLOCK_LANES, squares))
            row += LANES
    while row < rows:
        load_square(columns, x + row * step, step, rows - row, length, real_format())
        store(totals + row, fold_columns(columns, LANES, squares))
        row += LANES


cdef inline real sum_block(
    const char* x, Py_ssize_t step, Py_ssize_t count, Format format, real* staged, bint squares
) noexcept nogil:
    if step == 2 and format == BFLOAT16 and not squares:
        return block_totals(VALUES, x, BFLOAT16, NULL, count, 0).terms
    if step == 2 and format == FLOAT16 and not squares:
        return block_totals(VALUES, x, FLOAT16, NULL, count, 0).terms
    gather(staged, x, step, count, format)
    if squares:
        return block_totals(SQUARES, <char*>staged, real_format(), NULL, count, 0).squares
    return block_totals(VALUES, <char*>staged, real_format(), NULL, count, 0).terms


cdef inline void sum_along(const RowTile* tile, real* totals, bint squares) noexcept nogil:
    cdef real* staged = totals + staggered(tile.rows)
    cdef const real* x
    cdef Tree tree
    cdef Py_ssize_t row, start, count
    if not is_ready(tile.x.format, tile.x.column_step):
        for row in range(tile.rows):
            start_tree(&tree)
            for start from 0 <= start < tile.length by SUM_BLOCK:
                count = min(tile.length - start, <Py_ssize_t>SUM_BLOCK)
                add_leaf(&tree, sum_block(
                    starting_at(tile.x, row, start).data, tile.x.column_step, count, tile.x.format,
                    staged, squares,
                ))
            totals[row] = tree_total(&tree)
    elif 0 < tile.length <= LANES <= tile.rows:
        sum_short(tile, totals, squares)
    else:
        for row in range(tile.rows):
            x = <const real*>starting_at(tile.x, row, 0).data
            if squares:
                totals[row] = row_totals(SQUARES, x, staged, tile.length, 0).squares
            else:
                totals[row] = row_totals(VALUES, x, staged, tile.length, 0).terms


cdef inline void add_link_vectors(
    real* chain, const char** links, int count, Format format, Py_ssize_t row, Py_ssize_t rows,
    bint is_first, bint squares,
) noexcept nogil:
    cdef vec total = splat(0) if is_first else load(chain + row), v
    cdef int i
    for i in range(count):
        v = load_some(format, links[i] + row * item_size(format), rows)
        total = fma(v, v, total) if squares else total + v
    store(chain + row, total)


cdef inline void sweep_links(
    real* chain, const char** given, int count, Format format, Py_ssize_t rows, bint is_first,
    bint squares,
) noexcept nogil:
    cdef const char* links[LINKS]  # a copy, which no store can alter, stays in registers
    cdef Py_ssize_t row = 0
    cdef int i
    for i in range(count):
        links[i] = given[i]
    while row + LANES <= rows:
        add_link_vectors(chain, links, count, format, row, LANES, is_first, squares)
        row += LANES
    if row < rows:
        add_link_vectors(chain, links, count, format, row, rows - row, is_first, squares)


cdef inline void add_links(
    real* chain, const char** links, int count, Format format, Py_ssize_t rows, bint is_first,
    bint squares,
) noexcept nogil:
    """Each link is a run of reals or of 16-bit floats."""
    out_of_line()
    if count < LINKS or squares:
        if format == BFLOAT16:
            sweep_links(chain, links, count, BFLOAT16, rows, is_first, squares)
        elif format == FLOAT16:
            sweep_links(chain, links, count, FLOAT16, rows, is_first, squares)
        else:
            sweep_links(chain, links, count, real_format(), rows, is_first, squares)
    elif format == BFLOAT16:
        sweep_links(chain, links, LINKS, BFLOAT16, rows, is_first, False)
    elif format == FLOAT16:
        sweep_links(chain, links, LINKS, FLOAT16, rows, is_first, False)
    else:
        sweep_links(chain, links, LINKS, real_format(), rows, is_first, False)


cdef inline void add_level(real* lower, Py_ssize_t pitch, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t row
    for row from 0 <= row < rows by LANES:
        store(lower + row, load(lower + row) + load(lower + pitch + row))


cdef inline bint is_loadable(Format format) noexcept nogil:
    return format == real_format() or is_half(format)


cdef inline void sum_narrow_block(
    const RowTile* tile, real* totals, Py_ssize_t first, Py_ssize_t end, bint squares
) noexcept nogil:
    """A few rows with no gap between them: one link of all their chains is one run of memory."""
    cdef vec room[NARROW_ROWS + 1][CHAIN_VECTORS]
    cdef real* chains = <real*>room
    cdef const char* links[LINKS]
    cdef Py_ssize_t rows = tile.rows, at = first, half = CHAINS // 2, row
    cdef int count
    store(chains + CHAINS * rows, splat(0))
    while at + CHAINS <= end:
        count = 0
        while count < LINKS and at + CHAINS <= end:
            links[count] = starting_at(tile.x, 0, at).data
            count, at = count + 1, at + CHAINS
        add_links(
            chains, links, count, tile.x.format, CHAINS * rows, at == first + count * CHAINS,
            squares,
        )
    for row from 0 <= row < (CHAINS * rows if at == first else 0) by LANES:
        store(chains + row, splat(0))
    links[0] = starting_at(tile.x, 0, at).data
    add_links(chains, links, 1, tile.x.format, (end - at) * rows, False, squares)
    while half:
        add_level(chains, half * rows, half * rows)
        half //= 2
    for row from 0 <= row < rows by LANES:
        store(totals + row, load_first(chains + row, min(rows - row, <Py_ssize_t>LANES)))


cdef inline void sum_chain(
    const RowTile* tile, real* chain, real* staged, Py_ssize_t first, Py_ssize_t end, bint squares
) noexcept nogil:
    """Of the elements first, first + CHAINS and so on, for every row."""
    cdef const char* links[LINKS]
    cdef Format format = tile.x.format if is_loadable(tile.x.format) else real_format()
    cdef Py_ssize_t at = first
    cdef int count
    while True:
        count = 0
        while count < LINKS and at < end:
            links[count] = starting_at(tile.x, 0, at).data
            if format != tile.x.format:
                links[count] = <const char*>as_reals(
                    staged + count * staggered(tile.rows), links[count], tile.x.row_step, tile.rows,
                    tile.x.format,
                )
            count, at = count + 1, at + CHAINS
        add_links(chain, links, count, format, tile.rows, at == first + count * CHAINS, squares)
        if at >= end:
            return


cdef inline real* sum_across(const RowTile* tile, bint squares) noexcept nogil:
    """Taken in bit-reversed order, the chains and the blocks form one tree of pairs."""
    out_of_line()
    cdef Py_ssize_t pitch = staggered(tile.rows), chains = CHAINS, leaves = 0
    cdef real* staged = <real*>tile.scratch
    cdef real* totals = staged + LINKS * pitch
    cdef real* free = totals
    cdef Py_ssize_t start, end, chain, bit, carries
    cdef bint is_narrow = (
        tile.rows <= NARROW_ROWS and tile.length >= CHAINS and is_loadable(tile.x.format)
        and tile.x.column_step == tile.rows * tile.x.row_step
    )
    if is_narrow:  # a whole block is one leaf
        chains = 1
    while chains // 2 >= tile.length:  # the others would be empty
        chains //= 2
    for start from 0 <= start < tile.length by SUM_BLOCK:
        end, chain = min(start + SUM_BLOCK, tile.length), 0
        for _ in range(chains):
            if is_narrow:
                sum_narrow_block(tile, free, start, end, squares)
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
