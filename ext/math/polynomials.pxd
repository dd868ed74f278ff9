# Polynomials, whole and piecewise, whose coefficients tools/fit_coefficients.py makes.
#
# A piece is a run of floats, the keys, that share an exponent and `piece_bits` of mantissa, so a
# shift finds its row in the table. A row holds PIECE_TERMS coefficients, of powers of the distance
# from the piece's centre. The last needs few bits, so its low half holds the first one's error.

from math.arithmetic cimport MANTISSA_BITS, WORD_BITS, Sum, bits_of
from simd cimport bits, fma, from_bits, ireal, isplat, ivec, load_columns, real, splat, vec

cdef extern from "math/coefficients.h" nogil:
    enum: PIECE_TERMS


cdef inline vec series(const real* coefficients, int terms, vec t) noexcept nogil:
    """Horner's rule on the odd and even terms apart, which halves the chain of dependence."""
    cdef vec square = t * t
    cdef vec odd = splat(coefficients[terms - 1]), even = splat(coefficients[terms - 2])
    cdef int k
    for k in range(terms - 4, -1, -2):
        odd = fma(odd, square, splat(coefficients[k + 1]))
        even = fma(even, square, splat(coefficients[k]))
    even = fma(odd, t, even)
    return fma(even, t, splat(coefficients[0])) if terms % 2 else even


cdef inline ivec piece_start(vec key, real first_key, int piece_bits, int first_row) noexcept nogil:
    """The index of the key's row, in reals, where `first_row` is that of `first_key`."""
    cdef int shift = MANTISSA_BITS - piece_bits
    cdef ivec row_zero = (bits_of(first_key) >> shift) - isplat(first_row)
    return ((bits(key) >> shift) - row_zero) * isplat(PIECE_TERMS)


cdef inline vec piece_centre(vec key, int piece_bits) noexcept nogil:
    cdef ireal width = <ireal>1 << (MANTISSA_BITS - piece_bits)
    return from_bits((bits(key) & isplat(-width)) | isplat(width // 2))


cdef inline Sum piece_value(const real* table, const ivec* starts, vec t) noexcept nogil:
    """The polynomial of each lane's row at t: its constant term, and all the rest."""
    cdef vec[4] c
    cdef int first = PIECE_TERMS - 4
    load_columns(table + first, starts, c)
    cdef vec c0_error = from_bits(bits(c[3]) << (WORD_BITS // 2))
    cdef vec rest = fma(fma(c[3], t, c[2]), t, c[1])
    for first in range(PIECE_TERMS - 8, -1, -4):
        rest = fma(rest, t, c[0])
        load_columns(table + first, starts, c)
        rest = fma(fma(fma(rest, t, c[3]), t, c[2]), t, c[1])
    return Sum(c[0], fma(rest, t, c0_error))


cdef inline vec horner(const real* coefficients, int terms, vec t) noexcept nogil:
    """One operation fewer than `series`, for polynomials too short to gain from two chains."""
    cdef vec value = splat(coefficients[terms - 1])
    cdef int k
    for k in range(terms - 2, -1, -1):
        value = fma(value, t, splat(coefficients[k]))
    return value
