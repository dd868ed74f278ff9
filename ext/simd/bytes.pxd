# The SIMD names for bytes. `real` is float, so a lane of an `ivec` holds four: a quad.

from simd cimport ivec, vec

cdef extern from "simd/bytes.h" nogil:
    enum:
        # What the first operand of `dot_quads` may hold, which is one of the three below.
        LEFT_BYTES
        SIGNED_BYTES  # -127 to 127
        UNSIGNED_BYTES  # 0 to 255
        SEVEN_BITS  # 0 to 127

    # Adds to each lane, exactly, the four products of its bytes in a and b. b's are -127 to 127.
    ivec dot_quads "v_dot_quads"(ivec a, ivec b, ivec sums)
    ivec multiply_short "v_multiply_short"(ivec a, ivec b)  # 0 <= a < 2**15, and |b| < 2**15
    vec exact_fma "v_exact_fma"(vec a, vec b, vec c)  # rounded once, even without HAS_FMA
    vec to_reals "v_to_reals"(ivec v)  # of signed integers
    ivec signed_maximum "v_signed_max"(ivec a, ivec b)
    # The lanes of four vectors, each rounded to the nearest even integer, from -127 to 127.
    ivec round_to_bytes "v_round_to_bytes"(const vec* four)
    ivec minimum_bytes "v_min_bytes"(ivec a, ivec b)  # signed
    ivec add_bytes "v_add_bytes"(ivec a, ivec b)  # they wrap
