# Sums of short rows, with a row in each lane, in the order of sums.pxd.
#
# Every load is a whole vector or block, so it may reach past the terms: see `end_of_loads`.

from math.convert cimport load_as, real_format
from rows.kernels.sums cimport CHAIN_VECTORS
from rows.kernels.terms cimport Terms
from rows.problem cimport CHAINS
from runtime.formats cimport BFLOAT16, FLOAT16, Format, item_size
from runtime.inlining cimport out_of_line
from simd cimport (
    BLOCK_LANES, LANES, first_lanes, fma, load, load_transposed_blocks, opaque, real, splat, store,
    transpose, vec, where,
)
from tiling.arithmetic cimport ceil_div, round_up

cdef enum:
    GROUP = 8  # chains that are held in registers together
    MOST_GROUPS = CHAINS // GROUP

# Constants, for which the loops are specialised.
cdef struct Variant:
    Format format
    bint squares
    bint transposes  # the rows are contiguous reals; otherwise they lie side by side
    int chains  # the least power of two that holds a row, from 2 to CHAINS


cdef inline vec fold_halves(vec* sums, int count) noexcept nogil:
    cdef int half = count // 2, i
    while half:
        for i in range(half):
            sums[i] = sums[i] + sums[i + half]
        half //= 2
    return sums[0]


cdef inline vec sum_group(
    const char* x, Py_ssize_t step, Py_ssize_t count, int chains, Variant variant
) noexcept nogil:
    """Of `count` vectors, of which number i joins chain i % chains. At least half are there."""
    cdef vec sums[GROUP]
    cdef vec v
    cdef int half = chains // 2, i
    for i in range(chains):
        v = load_as(variant.format, x) if i < half or i < count else splat(0)
        sums[i] = v * v if variant.squares else v
        x = x + step if variant.transposes else opaque(x + step)
    while variant.chains == CHAINS and not variant.transposes and count > GROUP:
        count -= GROUP
        for i in range(GROUP):
            if i < count:
                v, x = load_as(variant.format, x), opaque(x + step)
                sums[i] = fma(v, v, sums[i]) if variant.squares else sums[i] + v
    return fold_halves(sums, chains)


cdef inline vec sum_columns(
    const char* x, Py_ssize_t step, Py_ssize_t length, Variant variant
) noexcept nogil:
    """Folding halves adds the even chains to each other, and the odd ones, before the two kinds
    meet, and likewise within each kind. So every second or fourth chain can form a group."""
    cdef vec sums[MOST_GROUPS]
    cdef int groups = max(variant.chains // GROUP, 1), i
    for i in range(groups):
        sums[i] = sum_group(
            x + i * step, groups * step, <size_t>(length - i + groups - 1) // groups,
            variant.chains // groups, variant,
        )
    if groups == 4:
        sums[0], sums[1] = sums[0] + sums[2], sums[1] + sums[3]
    return (sums[0] + sums[1] if groups > 1 else sums[0]) + splat(0)  # never -0


cdef inline vec fold_row(const char* x, Py_ssize_t length, Variant variant) noexcept nogil:
    """Folds the chains of a row that is longer than a vector, until one vector holds them."""
    cdef vec chains[CHAIN_VECTORS]
    cdef vec v
    cdef int vectors = variant.chains // LANES, i
    for i in range(vectors):
        v = splat(0)
        if 2 * i < vectors:
            v = load(x + i * sizeof(vec))
        elif 2 * i == vectors or i * LANES < length:
            v = where(first_lanes(length - i * LANES), load(x + i * sizeof(vec)), v)
        chains[i] = v * v if variant.squares else v
    return fold_halves(chains, vectors)


cdef inline vec sum_vector(const Terms* terms, const char* x, Variant variant) noexcept nogil:
    """The sums of LANES rows."""
    cdef vec columns[CHAINS]
    cdef int i
    if not variant.transposes:
        return sum_columns(x, terms.x.column_step, terms.length, variant)
    if variant.chains > LANES:  # folding first leaves less to transpose
        for i in range(LANES):
            columns[i], x = fold_row(x, terms.length, variant), opaque(x + terms.x.row_step)
        transpose(columns)
        return fold_halves(columns, LANES) + splat(0)
    for i in range(ceil_div(variant.chains, BLOCK_LANES)):
        if 2 * i * BLOCK_LANES < variant.chains or i * BLOCK_LANES < terms.length:
            load_transposed_blocks(columns + i * BLOCK_LANES, x + 16 * i, terms.x.row_step, 1)
    return sum_columns(<const char*>columns, sizeof(vec), terms.length, variant)


cdef inline void sum_sheets(Terms terms, real* sums, Variant variant, int chains) noexcept nogil:
    """A sheet's last vector may run over, into sums that are stored after it."""
    cdef Py_ssize_t vectors = ceil_div(terms.rows, LANES), sheet, i
    cdef Py_ssize_t x_step = LANES * terms.x.row_step, sum_step = LANES
    cdef const char* x
    variant.chains = chains
    if vectors == 1:  # the inner loop might as well go through the sheets
        vectors, x_step, sum_step, terms.sheets = terms.sheets, terms.sheet_step, terms.rows, 1
    for sheet in range(terms.sheets):
        x = terms.x.data + sheet * terms.sheet_step
        for i in range(vectors):
            store(sums + i * sum_step, sum_vector(&terms, x + i * x_step, variant))
        sums += terms.rows


cdef inline void sum_variant(const Terms* terms, real* sums, Variant variant) noexcept nogil:
    if terms.length <= 2:
        sum_sheets(terms[0], sums, variant, 2)
    elif terms.length <= 4:
        sum_sheets(terms[0], sums, variant, 4)
    elif terms.length <= 8:
        sum_sheets(terms[0], sums, variant, 8)
    elif terms.length <= 16:
        sum_sheets(terms[0], sums, variant, 16)
    else:
        sum_sheets(terms[0], sums, variant, CHAINS)


cdef inline void sum_short(const Terms* terms, real* sums, bint transposes) noexcept nogil:
    """Contiguous rows of 1 to CHAINS reals, or rows of at least 1 that lie side by side. Those may
    also be of 16-bit floats, unless they are squared."""
    out_of_line()
    if transposes and terms.squares:
        sum_variant(terms, sums, Variant(real_format(), True, True, 0))
    elif transposes:
        sum_variant(terms, sums, Variant(real_format(), False, True, 0))
    elif terms.squares:
        sum_variant(terms, sums, Variant(real_format(), True, False, 0))
    elif terms.x.format == FLOAT16:
        sum_variant(terms, sums, Variant(FLOAT16, False, False, 0))
    elif terms.x.format == BFLOAT16:
        sum_variant(terms, sums, Variant(BFLOAT16, False, False, 0))
    else:
        sum_variant(terms, sums, Variant(real_format(), False, False, 0))


cdef inline const char* end_of_loads(const Terms* terms, bint transposes) noexcept nogil:
    """Just past the last byte that `sum_short` reads, if the step between rows is positive."""
    cdef Py_ssize_t length = terms.length
    if transposes:
        length = round_up(length, LANES if length > LANES else BLOCK_LANES)
    return (
        terms.x.data + max((terms.sheets - 1) * terms.sheet_step, 0) + item_size(terms.x.format)
        + (round_up(terms.rows, LANES) - 1) * terms.x.row_step
        + max((length - 1) * terms.x.column_step, 0)
    )
