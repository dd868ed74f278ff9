/* Any CPU: the compiler's 16-byte vectors, without a fused multiply-add. */
#define VECTOR_BYTES 16
#define REGISTERS 16
#define HAS_FMA 0
#define TRANSPOSE_BY_ZIPS

#include "types.h"
#include "vector_masks.h"

SIMD_FUNCTION vec v_fma(vec a, vec b, vec c) { return a * b + c; }

SIMD_FUNCTION vec v_sqrt(vec v) {
    for (int i = 0; i < LANES; i++) v[i] = BY_PRECISION(__builtin_sqrtf, __builtin_sqrt)(v[i]);
    return v;
}

SIMD_FUNCTION vec v_where(mask m, vec yes, vec no) {
    return (vec)((m & (ivec)yes) | (~m & (ivec)no));
}

SIMD_FUNCTION vec v_max(vec a, vec b) { return v_where(v_less(b, a), a, b); }
SIMD_FUNCTION vec v_min(vec a, vec b) { return v_where(v_less(a, b), a, b); }

SIMD_FUNCTION unsigned v_lane_bits(mask m) {
    m &= BY_PRECISION(((mask){1, 2, 4, 8}), ((mask){1, 2}));
    return BY_PRECISION(m[0] | m[1] | m[2] | m[3], m[0] | m[1]);
}

SIMD_FUNCTION vec v_zip_low(vec a, vec b) {
    return BY_PRECISION(((vec){a[0], b[0], a[1], b[1]}), ((vec){a[0], b[0]}));
}

SIMD_FUNCTION vec v_zip_high(vec a, vec b) {
    return BY_PRECISION(((vec){a[2], b[2], a[3], b[3]}), ((vec){a[1], b[1]}));
}
