# Piecewise polynomials with so few pieces that AVX-512 keeps them in registers.
#
# The key of an argument is scale * argument + offset, from 2 up. Its exponent and first
# `piece_bits` of mantissa name a row, modulo SMALL_ROWS, so that no argument reads out of bounds.
# A row holds a centre, a head, and the coefficients of a polynomial in the distance from the
# centre, highest first. The head carries most of the value, so the polynomial's errors are slight.

from math.arithmetic cimport MANTISSA_BITS, Sum, exactly, fma_correcting, times_sign
from simd cimport (
    SMALL_ROWS, bits, fma, ivec, less, look_up_columns, magnitude, minimum, real, splat, vec, where,
)

cdef extern from "math/coefficients.h" nogil:
    ctypedef struct SmallTable:
        const real* cells  # four columns of every row, then the next four
        real scale, offset
        real limit  # the largest argument
        real flat_key  # see odd_function
        int piece_bits, terms


cdef inline vec key_of(SmallTable table, vec a) noexcept nogil:
    return fma(a, splat(table.scale), splat(table.offset))


cdef inline Sum head_and_polynomial(SmallTable table, Sum a) noexcept nogil:
    cdef ivec rows = bits(key_of(table, a.high)) >> (MANTISSA_BITS - table.piece_bits)
    cdef vec[4] c
    cdef int first, k
    look_up_columns(table.cells, rows, c)
    cdef vec t = a.high - c[0] + a.low, head = c[1]
    # A long polynomial runs as two chains, of its odd and its even terms.
    cdef int count = 2 if table.terms > 8 else 1, last = (table.terms - 1) % count
    cdef vec step = t * t if count == 2 else t
    cdef vec[2] chains
    chains[0], chains[1] = c[2] if count == 2 else fma(c[2], t, c[3]), c[3]
    for first in range(4, table.terms + 2, 4):
        look_up_columns(table.cells + first * SMALL_ROWS, rows, c)
        for k in range(4):
            if first + k < table.terms + 2:
                chains[k % count] = fma(chains[k % count], step, c[k])
    return Sum(head, fma(chains[1 - last], t, chains[last]) if count == 2 else chains[0])


cdef inline vec odd_function(SmallTable table, vec x) noexcept nogil:
    """With a = |x|, head * a + polynomial, and the sign of x. It is constant past the limit.

    If the table has a `flat_key`, from there on it is head + polynomial.
    """
    cdef vec a = minimum(splat(table.limit), magnitude(x))
    cdef Sum piece = head_and_polynomial(table, exactly(a))
    if table.flat_key != 0:
        a = where(less(key_of(table, a), splat(table.flat_key)), a, splat(1))
    return times_sign(fma_correcting(piece.high, a, piece.low), x)
