# Sums of rows that lie side by side, too many or too long for short_sums.pxd.
#
# A link is one element of every row, and so a run of memory. A sweep adds a few links to the chain
# that they belong to, which is an array in scratch with a sum for each row.

from math.convert cimport load_some, real_format
from math.matrix cimport starting_at
from rows.kernels.staging cimport staggered
from rows.kernels.sums cimport CHAIN_VECTORS
from rows.kernels.terms cimport Terms, copy_terms
from rows.problem cimport CHAINS, SUM_BLOCK
from runtime.formats cimport BFLOAT16, FLOAT16, Format, is_half, item_size
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, load, load_first, real, splat, store, vec
from tiling.arithmetic cimport ceil_div

cdef enum:
    LINKS = 4  # in one sweep
    NARROW_ROWS = 64


cdef inline Py_ssize_t sweep_room(Py_ssize_t rows, Py_ssize_t length) noexcept nogil:
    """Reals of scratch: for copies of the links, and for each level of the tree of chains."""
    cdef Py_ssize_t levels = 2, leaves = CHAINS * ceil_div(length, SUM_BLOCK)
    while leaves:
        levels, leaves = levels + 1, leaves // 2
    return (LINKS + levels) * staggered(rows)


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
    cdef real* end = lower + rows
    cdef int _vector
    while end - lower >= 4 * LANES:  # with one vector to a turn, the loop's own cost would show
        for _vector in range(4):
            store(lower, load(lower) + load(lower + pitch))
            lower += LANES
    while lower < end:
        store(lower, load(lower) + load(lower + pitch))
        lower += LANES


cdef inline bint is_loadable(const Terms* terms) noexcept nogil:
    cdef Format format = terms.x.format
    if terms.zoom != 1 or terms.x.row_step != item_size(format):
        return False
    return format == real_format() or is_half(format)


cdef inline void sum_narrow_block(
    const Terms* terms, real* totals, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """A few rows with no gap between them: one link of all their chains is one run of memory."""
    cdef vec room[NARROW_ROWS + 1][CHAIN_VECTORS]
    cdef real* chains = <real*>room
    cdef const char* links[LINKS]
    cdef Py_ssize_t rows = terms.rows, at = first, half = CHAINS // 2, row
    cdef int count
    store(chains + CHAINS * rows, splat(0))
    while at + CHAINS <= end:
        count = 0
        while count < LINKS and at + CHAINS <= end:
            links[count] = starting_at(terms.x, 0, at).data
            count, at = count + 1, at + CHAINS
        add_links(
            chains, links, count, terms.x.format, CHAINS * rows, at == first + count * CHAINS,
            terms.squares,
        )
    for row from 0 <= row < (CHAINS * rows if at == first else 0) by LANES:
        store(chains + row, splat(0))
    links[0] = starting_at(terms.x, 0, at).data
    add_links(chains, links, 1, terms.x.format, (end - at) * rows, False, terms.squares)
    while half:
        add_level(chains, half * rows, half * rows)
        half //= 2
    for row from 0 <= row < rows by LANES:
        store(totals + row, load_first(chains + row, min(rows - row, <Py_ssize_t>LANES)))


cdef inline void sum_chain(
    const Terms* terms, real* chain, real* staged, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Of the elements first, first + CHAINS and so on, for every row."""
    cdef const char* links[LINKS]
    cdef bint copies = not is_loadable(terms)
    cdef Format format = real_format() if copies else terms.x.format
    cdef real* copy
    cdef Py_ssize_t at = first
    cdef int count
    while True:
        count = 0
        while count < LINKS and at < end:
            links[count] = starting_at(terms.x, 0, at).data
            if copies:
                copy = staged + count * staggered(terms.rows)
                copy_terms(copy, terms, links[count], terms.x.row_step, terms.rows)
                links[count] = <const char*>copy
            count, at = count + 1, at + CHAINS
        add_links(
            chain, links, count, format, terms.rows, at == first + count * CHAINS, terms.squares
        )
        if at >= end:
            return


cdef inline real* sweep_sheet(const Terms* terms, real* scratch) noexcept nogil:
    """Returns the sums, which are in `scratch`.

    Taken in the order 0, 16, 8, 24, 4 and so on, the chains fold as a tree of neighbouring pairs,
    which is also how the blocks add up. So one stack holds all the sums that wait for a partner.
    """
    out_of_line()
    cdef Py_ssize_t pitch = staggered(terms.rows), chains = CHAINS, leaves = 0
    cdef real* staged = scratch
    cdef real* totals = staged + LINKS * pitch
    cdef real* free = totals
    cdef Py_ssize_t start, end, chain, bit, carries
    cdef bint is_narrow = (
        terms.rows <= NARROW_ROWS and terms.length >= CHAINS and is_loadable(terms)
        and terms.x.column_step == terms.rows * terms.x.row_step
    )
    if is_narrow:  # a whole block is one leaf
        chains = 1
    while chains // 2 >= terms.length:  # the others would be empty
        chains //= 2
    for start from 0 <= start < terms.length by SUM_BLOCK:
        end, chain = min(start + SUM_BLOCK, terms.length), 0
        for _ in range(chains):
            if is_narrow:
                sum_narrow_block(terms, free, start, end)
            else:
                sum_chain(terms, free, staged, start + chain, end)
            carries = leaves
            while carries & 1:
                free, carries = free - pitch, carries >> 1
                add_level(free, pitch, terms.rows)
            free, leaves, bit = free + pitch, leaves + 1, chains // 2
            while chain & bit:  # counts on, with the bits reversed
                chain, bit = chain ^ bit, bit // 2
            chain |= bit
    while free > totals + pitch:
        free -= pitch
        add_level(free - pitch, pitch, terms.rows)
    return totals
