/* Operations on bytes, for quantised products; bytes.pxd describes each.
 *
 * The build defines TW_BYTES_<name> for the instructions to use: `plain` for the target's own, and
 * otherwise those of an extension. These are written in assembly, so that the compiler is not free
 * to use the rest of an extension, and needs no flag for it.
 */
#pragma once

#include "simd/simd.h"

typedef int8_t byte_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t short_vec __attribute__((vector_size(VECTOR_BYTES)));

enum { SIGNED_BYTES, UNSIGNED_BYTES, SEVEN_BITS };

SIMD_FUNCTION vec v_to_reals(ivec v) { return __builtin_convertvector((signed_vec)v, vec); }
SIMD_FUNCTION ivec v_add_bytes(ivec a, ivec b) {
    typedef uint8_t wrapping __attribute__((vector_size(VECTOR_BYTES)));
    return (ivec)((wrapping)a + (wrapping)b);
}

#if HAS_FMA
#define v_exact_fma v_fma
#else
/* The product is exact in double. Rounding the sum to odd keeps the second rounding correct. */
SIMD_FUNCTION vec v_exact_fma(vec a, vec b, vec c) {
    typedef double wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef int64_t wide_bits __attribute__((vector_size(2 * VECTOR_BYTES)));
    wide product = __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
    wide addend = __builtin_convertvector(c, wide), sum = product + addend, part = sum - product;
    wide signed_error = ((product - (sum - part)) + (addend - part)) * sum;
    wide_bits went_out = (wide_bits)(signed_error < 0), went_in = (wide_bits)(signed_error > 0);
    wide_bits odd = ((wide_bits)sum + went_out) | ((went_out | went_in) & 1);
    return __builtin_convertvector((wide)odd, vec);
}
#endif

#if VECTOR_BYTES > 16 /* ---- x86 ---- */

#if VECTOR_BYTES == 64
#define X86(name) _mm512_##name
#define VNNI "vpdpbusd %2, %1, %0"
#define REGISTER "v"
typedef __m512i x86_integers;
#else
#define X86(name) _mm256_##name
#define VNNI "%{vex%} vpdpbusd %2, %1, %0"
#define REGISTER "x"
typedef __m256i x86_integers;
#endif
#define ON_PAIR(name, a, b) ((ivec)X86(name)((x86_integers)(a), (x86_integers)(b)))

SIMD_FUNCTION ivec v_signed_max(ivec a, ivec b) { return ON_PAIR(max_epi32, a, b); }
SIMD_FUNCTION ivec v_min_bytes(ivec a, ivec b) { return ON_PAIR(min_epi8, a, b); }
SIMD_FUNCTION ivec v_multiply_short(ivec a, ivec b) { return ON_PAIR(madd_epi16, a, b); }

/* Packing works within each 16 bytes, so a last shuffle puts the lanes back in order. */
SIMD_FUNCTION ivec v_round_to_bytes(const vec *four) {
    ivec first = ON_PAIR(packs_epi32, X86(cvtps_epi32)(four[0]), X86(cvtps_epi32)(four[1]));
    ivec second = ON_PAIR(packs_epi32, X86(cvtps_epi32)(four[2]), X86(cvtps_epi32)(four[3]));
    ivec bytes = ON_PAIR(packs_epi16, first, second);
#if VECTOR_BYTES == 64
    ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return ON_PAIR(permutexvar_epi32, order, bytes);
#else
    ivec order = {0, 4, 1, 5, 2, 6, 3, 7};
    return ON_PAIR(permutevar8x32_epi32, bytes, order);
#endif
}

#ifdef TW_BYTES_plain
#define LEFT_BYTES SEVEN_BITS /* with eight, the 16-bit sum of two products could saturate */

SIMD_FUNCTION ivec v_dot_quads(ivec a, ivec b, ivec sums) {
    sums += v_multiply_short(ON_PAIR(maddubs_epi16, a, b), v_isplat(0x10001));
#if VECTOR_BYTES == 32 || defined(__AVX512F__) /* and so not under SIMDe */
    __asm__ volatile("" : "+" REGISTER(sums)); /* or all the products come first, and spill */
#endif
    return sums;
}
#else
#ifdef TW_BYTES_amx /* which has amx.h in place of v_dot_quads */
#define LEFT_BYTES SIGNED_BYTES
#else
#define LEFT_BYTES UNSIGNED_BYTES
#endif

SIMD_FUNCTION ivec v_dot_quads(ivec a, ivec b, ivec sums) {
#if VECTOR_BYTES == 32 || defined(__AVX512F__)
    __asm__ volatile(VNNI : "+" REGISTER(sums) : REGISTER(a), REGISTER(b));
#else /* under SIMDe */
    sums = (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#endif
    return sums;
}
#endif

#else /* ---- neon and portable ---- */

#define LEFT_BYTES SIGNED_BYTES

SIMD_FUNCTION ivec v_multiply_short(ivec a, ivec b) { return a * b; }

SIMD_FUNCTION ivec v_signed_max(ivec a, ivec b) {
    return (ivec)v_where((mask)((signed_vec)a > (signed_vec)b), (vec)a, (vec)b);
}

SIMD_FUNCTION ivec v_min_bytes(ivec a, ivec b) {
    return (ivec)v_where((mask)((byte_vec)a < (byte_vec)b), (vec)a, (vec)b);
}

#if HAS_FMA /* neon */
SIMD_FUNCTION ivec v_round_to_bytes(const vec *four) {
    int16x8_t halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = vuzp1q_s16((int16x8_t)vcvtnq_s32_f32((float32x4_t)four[2 * i]),
                               (int16x8_t)vcvtnq_s32_f32((float32x4_t)four[2 * i + 1]));
    return (ivec)vuzp1q_s8((int8x16_t)halves[0], (int8x16_t)halves[1]);
}

#ifdef __ARM_FEATURE_DOTPROD
#define ALLOW_SDOT
#else
#define ALLOW_SDOT ".arch armv8.4-a+crc\n" /* clang 14 heeds no plainer way to say it */
#endif

SIMD_FUNCTION ivec v_dot_quads(ivec a, ivec b, ivec sums) {
#ifdef TW_BYTES_plain
    int8x16_t left = (int8x16_t)a, right = (int8x16_t)b;
    int16x8_t low = vmull_s8(vget_low_s8(left), vget_low_s8(right));
    return (ivec)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, vmull_high_s8(left, right)));
#else
    __asm__ volatile(ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
#endif
}

#else /* portable */
/* Adding 1.5 * 2**23 leaves the nearest integer in the last bits. */
SIMD_FUNCTION ivec v_round_to_bytes(const vec *four) {
    byte_vec bytes = {0};
    for (int i = 0; i < 4; i++) {
        ivec rounded = (ivec)(four[i] + 0x1.8p23f);
        for (int lane = 0; lane < LANES; lane++) bytes[i * LANES + lane] = (int8_t)rounded[lane];
    }
    return (ivec)bytes;
}

SIMD_FUNCTION ivec v_dot_quads(ivec a, ivec b, ivec sums) {
    typedef uint16_t wrapping __attribute__((vector_size(VECTOR_BYTES)));
    short_vec even = ((short_vec)((wrapping)a << 8) >> 8) * ((short_vec)((wrapping)b << 8) >> 8);
    ivec pairs = (ivec)((wrapping)even + (wrapping)(((short_vec)a >> 8) * ((short_vec)b >> 8)));
    return sums + (ivec)((signed_vec)(pairs << 16) >> 16) + (ivec)((signed_vec)pairs >> 16);
}
#endif

#endif
