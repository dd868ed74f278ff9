# The one order in which a row is summed.
#
# The row is cut into blocks of SUM_BLOCK. In each, element i joins chain i % CHAINS, which starts
# at +0. The upper half of the chains is added to the lower until one is left, and then the blocks
# are added in pairs, the pairs in pairs, and so on. Zeros at the end therefore change nothing.

from libc.math cimport INFINITY

from math.convert cimport load_as, load_first_as, real_format
from math.exp_nonpositive cimport exp_nonpositive
from rows.problem cimport CHAINS, SUM_BLOCK
from runtime.formats cimport Format, item_size
from simd cimport (
    LANES, first_lanes, fma, largest_lane, load, load_first, maximum, real, splat, store,
    store_first, sum_lanes, vec, where,
)

cdef enum:
    CHAIN_VECTORS = CHAINS // LANES
    TREE_LEVELS = 64

# What is summed.
cdef enum Term:
    VALUES
    SQUARES
    DEVIATIONS  # x - shift, and their squares
    EXPS  # exp(x - shift), where the shift is the largest x
    STORED_EXPS  # the same, and each is also written out

cdef struct Totals:
    real terms, squares

# The sums that still wait for a partner, largest first.
cdef struct Tree:
    real waiting[TREE_LEVELS]
    int height
    size_t leaves


cdef inline void start_tree(Tree* tree) noexcept nogil:
    tree.height, tree.leaves = 0, 0


cdef inline void add_leaf(Tree* tree, real leaf) noexcept nogil:
    cdef size_t carries = tree.leaves  # each trailing 1 is a waiting sum as large as this one
    while carries & 1:
        tree.height -= 1
        leaf = tree.waiting[tree.height] + leaf
        carries >>= 1
    tree.waiting[tree.height] = leaf
    tree.height += 1
    tree.leaves += 1


cdef inline real tree_total(const Tree* tree) noexcept nogil:
    cdef real total = 0
    cdef int level
    for level in range(tree.height - 1, -1, -1):
        total = tree.waiting[level] + total
    return total


cdef inline real fold_chains(vec* chains) noexcept nogil:
    cdef int half = CHAIN_VECTORS // 2, i
    while half:
        for i in range(half):
            chains[i] = chains[i] + chains[i + half]
        half //= 2
    return sum_lanes(chains[0])


cdef inline vec fold_lanes(vec* chains, Py_ssize_t used) noexcept nogil:
    """The same fold for a row in each lane, whose first `used` chains are in these vectors."""
    cdef Py_ssize_t half = CHAINS // 2, i
    while used > 1:
        for i in range(used - half):
            chains[i] = chains[i] + chains[i + half]
        used, half = min(used, half), half // 2
    return chains[0] if used else splat(0)


cdef inline void add_terms(
    Term term, vec* terms, vec* squares, const char* x, Format format, real* to, vec shift,
    Py_ssize_t count, bint is_tail,
) noexcept nogil:
    cdef vec v = load_first_as(format, x, count) if is_tail else load_as(format, x)
    if term >= DEVIATIONS:
        v = v - shift if term == DEVIATIONS else exp_nonpositive(v - shift)
        if is_tail:
            v = where(first_lanes(count), v, splat(0))
    if term == STORED_EXPS and is_tail:
        store_first(to, v, count)
    elif term == STORED_EXPS:
        store(to, v)
    if term != SQUARES:
        terms[0] = terms[0] + v
    if term == SQUARES or term == DEVIATIONS:
        squares[0] = fma(v, v, squares[0])


cdef inline Totals block_totals(
    Term term, const char* x, Format format, real* to, Py_ssize_t count, real shift
) noexcept nogil:
    cdef vec terms[CHAIN_VECTORS]
    cdef vec squares[CHAIN_VECTORS]
    cdef Py_ssize_t size = item_size(format), start = 0, at
    cdef int i
    for i in range(CHAIN_VECTORS):
        terms[i] = squares[i] = splat(0)
    while start + CHAINS <= count:
        for i in range(CHAIN_VECTORS):
            at = start + i * LANES
            add_terms(
                term, &terms[i], &squares[i], x + at * size, format, to + at, splat(shift), LANES,
                False,
            )
        start += CHAINS
    if start < count:
        for i in range(CHAIN_VECTORS):
            at = start + i * LANES
            if at < count:
                add_terms(
                    term, &terms[i], &squares[i], x + at * size, format, to + at, splat(shift),
                    min(count - at, <Py_ssize_t>LANES), True,
                )
    return Totals(fold_chains(terms), fold_chains(squares))


cdef inline Totals row_totals(
    Term term, const real* x, real* to, Py_ssize_t length, real shift
) noexcept nogil:
    """`to` takes STORED_EXPS, and may be `x`."""
    cdef Tree terms, squares
    cdef Totals block
    cdef Py_ssize_t start = 0
    start_tree(&terms)
    start_tree(&squares)
    while True:
        block = block_totals(
            term, <const char*>(x + start), real_format(), to + start,
            min(length - start, <Py_ssize_t>SUM_BLOCK), shift,
        )
        if length <= SUM_BLOCK:
            return block
        add_leaf(&terms, block.terms)
        add_leaf(&squares, block.squares)
        start += SUM_BLOCK
        if start >= length:
            return Totals(tree_total(&terms), tree_total(&squares))


cdef inline real row_maximum(const real* x, Py_ssize_t length) noexcept nogil:
    """Passes over NaN, and is never -0."""
    cdef vec largest[4]
    cdef Py_ssize_t at = 0
    cdef int i
    for i in range(4):
        largest[i] = splat(-INFINITY)
    while at + 4 * LANES <= length:
        for i in range(4):
            largest[i] = maximum(load(x + at + i * LANES), largest[i])
        at += 4 * LANES
    while at + LANES <= length:
        largest[0] = maximum(load(x + at), largest[0])
        at += LANES
    if at < length:
        largest[1] = maximum(
            where(first_lanes(length - at), load_first(x + at, length - at), largest[1]), largest[1]
        )
    largest[0] = maximum(maximum(largest[0], largest[1]), maximum(largest[2], largest[3]))
    return largest_lane(largest[0]) + <real>0
