# Sums of short rows of reals, with a row in each lane, in the order of sums.pxd.
#
# Every load is a whole vector or block, so it may reach past the terms: see `end_of_loads`.

from math.convert cimport bytes_of
from rows.kernels.terms cimport Terms
from rows.problem cimport CHAINS
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, fma, load, load_transposed_blocks, real, splat, store, vec,
)
from tiling.arithmetic cimport ceil_div, round_up

cdef enum:
    GROUP = 8  # chains that are held in registers together
    MOST_GROUPS = CHAINS // GROUP


cdef inline vec sum_group(
    const char* x, Py_ssize_t step, Py_ssize_t count, int chains, bint squares
) noexcept nogil:
    """Of `count` vectors, of which number i joins chain i % chains. Only a full GROUP wraps."""
    cdef vec sums[GROUP]
    cdef vec v
    cdef int half = chains // 2, i
    for i in range(chains):
        v = load(x + i * step) if i < half or i < count else splat(0)
        sums[i] = v * v if squares else v
    while chains == GROUP and count > GROUP:
        x, count = x + GROUP * step, count - GROUP
        for i in range(GROUP):
            if i < count:
                v = load(x + i * step)
                sums[i] = fma(v, v, sums[i]) if squares else sums[i] + v
    while half:
        for i in range(half):
            sums[i] = sums[i] + sums[i + half]
        half //= 2
    return sums[0]


cdef inline vec sum_columns(
    const char* x, Py_ssize_t step, Py_ssize_t length, int chains, bint squares
) noexcept nogil:
    """`chains` is a constant power of two: the least that holds `length`, up to CHAINS.

    Folding halves adds the even chains to each other and the odd ones to each other before the two
    meet, and likewise within each kind. So every second or fourth chain can be a group.
    """
    cdef vec sums[MOST_GROUPS]
    cdef int groups = max(chains // GROUP, 1), i
    for i in range(groups):
        sums[i] = sum_group(
            x + i * step, groups * step, <size_t>(length - i + groups - 1) // groups,
            chains // groups, squares,
        )
    if groups == 4:
        sums[0], sums[1] = sums[0] + sums[2], sums[1] + sums[3]
    return (sums[0] + sums[1] if groups > 1 else sums[0]) + splat(0)  # never -0


cdef inline void sum_lanes_of(
    Terms terms, real* sums, int chains, bint squares, bint transposes
) noexcept nogil:
    cdef vec columns[CHAINS]
    cdef Py_ssize_t row_step = terms.x.row_step if transposes else sizeof(real), sheet, row
    cdef const char* x
    cdef vec total
    cdef int i
    for sheet in range(terms.sheets):
        for row from 0 <= row < terms.rows by LANES:
            x = terms.x.data + sheet * terms.sheet_step + row * row_step
            if transposes:
                for i in range(ceil_div(chains, BLOCK_LANES)):
                    if 2 * i * BLOCK_LANES < chains or i * BLOCK_LANES < terms.length:
                        load_transposed_blocks(columns + i * BLOCK_LANES, x + 16 * i, row_step, 1)
                total = sum_columns(
                    <const char*>columns, sizeof(vec), min(terms.length, chains), chains, squares
                )
            else:
                total = sum_columns(x, terms.x.column_step, terms.length, chains, squares)
            store(sums + row, total)
        sums += terms.rows


cdef inline void sum_by_length(
    const Terms* terms, real* sums, bint squares, bint transposes
) noexcept nogil:
    if terms.length <= 2:
        sum_lanes_of(terms[0], sums, 2, squares, transposes)
    elif terms.length <= 4:
        sum_lanes_of(terms[0], sums, 4, squares, transposes)
    elif terms.length <= 8:
        sum_lanes_of(terms[0], sums, 8, squares, transposes)
    elif terms.length <= 16:
        sum_lanes_of(terms[0], sums, 16, squares, transposes)
    else:
        sum_lanes_of(terms[0], sums, CHAINS, squares, transposes)


cdef inline void sum_short(const Terms* terms, real* sums, bint transposes) noexcept nogil:
    """Rows that lie side by side, or else contiguous ones of up to CHAINS. None is empty."""
    out_of_line()
    if transposes and terms.squares:
        sum_by_length(terms, sums, True, True)
    elif transposes:
        sum_by_length(terms, sums, False, True)
    elif terms.squares:
        sum_by_length(terms, sums, True, False)
    else:
        sum_by_length(terms, sums, False, False)


cdef inline const char* end_of_loads(const Terms* terms, bint transposes) noexcept nogil:
    """Just past the last byte that `sum_short` reads, if the step between rows is positive."""
    cdef Py_ssize_t length = round_up(terms.length, BLOCK_LANES) if transposes else terms.length
    return (
        terms.x.data + max((terms.sheets - 1) * terms.sheet_step, 0) + bytes_of(1)
        + (round_up(terms.rows, LANES) - 1) * terms.x.row_step
        + max((length - 1) * terms.x.column_step, 0)
    )
