# bfloat16 operands for `dot_pairs`, which takes two steps of a chain at once. A lane has an even
# k's value in its upper half, and the next in its lower. An odd depth is padded with zeros.

from gemm.block cimport CHAIN, least_exponent
from math.convert cimport loose_16
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from simd cimport (
    LANES, PAIRS_BUILT, bits, dot_pairs, equal, fma, from_bits, has_pairs, ireal, isplat, ivec,
    lane_bits, load, load_bf16, load_first, splat, store, ureal, vec,
)

cdef enum:
    # A bfloat16 whose exponent field is e > 0 is a multiple of 2**(e - 134). If the fields of two
    # factors reach this sum, all products and their sums are multiples of the least normal float32.
    LEAST_EXPONENTS = 2 * 134 - 126


cdef inline bint pairs_agree() noexcept nogil:
    """Whether this CPU has the instruction, and it gives the bits of FMAs on some long chains."""
    cdef ureal seeds[LANES]
    cdef vec by_pairs = splat(0), by_fmas = splat(0)
    cdef ivec state, a, b = isplat(0), upper = isplat(-65536)
    cdef int i, _step
    if not has_pairs():
        return False
    for i in range(LANES):
        seeds[i] = i + 1
    state = bits(load(seeds))
    for _step in range(4 * CHAIN):
        state = state * isplat(1664525) + isplat(1013904223)
        # Any sign and mantissa, between 2**-15 and 2.
        a, b = b, (state ^ state >> 16) & isplat(<ireal>0x87ff87ffu) | isplat(0x38003800)
        by_pairs = dot_pairs(from_bits(a), from_bits(b), by_pairs)
        by_fmas = fma(from_bits(a & upper), from_bits(b & upper), by_fmas)
        by_fmas = fma(from_bits(a << 16), from_bits(b << 16), by_fmas)
        if lane_bits(equal(by_pairs, by_fmas)) != (1u << LANES) - 1:
            return False
    return True


cdef inline bint pairs_are_exact(
    const Matrix* a, Py_ssize_t rows, Py_ssize_t depth, int least_of_b
) noexcept nogil:
    """Whether no subnormal can arise."""
    cdef int needed = max(LEAST_EXPONENTS - least_of_b, 1)
    cdef Py_ssize_t row
    if not PAIRS_BUILT or least_of_b == 0:
        return False
    for row in range(rows):
        if least_exponent(a.data + row * a.row_step, depth) < needed:
            return False
    return True


cdef inline vec swap_halves(vec v) noexcept nogil:
    return from_bits(bits(v) << 16 | bits(v) >> 16)


cdef inline void pair_a(
    const Matrix* to, const Matrix* a, Py_ssize_t rows, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t whole = depth // (2 * LANES), rest = depth // 2 % LANES, row, i
    cdef const char* source
    cdef char* paired
    for row in range(rows if PAIRS_BUILT else 0):
        source, paired = a.data + row * a.row_step, to.data + row * to.row_step
        for i in range(whole):
            store(paired + i * sizeof(vec), swap_halves(load(source + i * sizeof(vec))))
        if rest:
            i = whole * sizeof(vec)
            store(paired + i, swap_halves(load_first(source + i, rest)))
        if depth % 2:
            i = 2 * (depth - 1)
            (<ureal*>(paired + i))[0] = <ureal>(<const loose_16*>(source + i))[0] << 16


cdef inline void pair_b(
    const Panels* to, const char* packed, Py_ssize_t depth, Py_ssize_t columns
) noexcept nogil:
    """From the panels of a `Packed`, which are one vector wide."""
    cdef Py_ssize_t panel, _pair
    cdef char* paired
    cdef ivec lower
    for panel in range((columns + LANES - 1) // LANES if PAIRS_BUILT else 0):
        paired = to.data + panel * to.panel_step
        for _pair in range(depth // 2):
            lower = bits(load_bf16(packed + 2 * LANES)) >> 16
            store(paired, from_bits(bits(load_bf16(packed)) | lower))
            packed += 4 * LANES
            paired += PANEL_BYTES
        if depth % 2:
            store(paired, load_bf16(packed))
            packed += 2 * LANES
