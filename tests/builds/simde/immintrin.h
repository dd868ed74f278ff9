/* Stands in for <immintrin.h>, so that the avx512 target runs on a CPU with only AVX2. */
#pragma once

#include_next <immintrin.h>

#if defined(TW_SIMD_HEADER) && !defined(__AVX512F__) && !defined(EMULATING_AVX512)
#define EMULATING_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks the rest. */
#define HALF(v, i) (((union { __m512i whole; __m256i half[2]; }){(__m512i)(v)}).half[i])
#define JOIN(low, high) \
    (((union { __m256i half[2]; __m512i whole; }){{(__m256i)(low), (__m256i)(high)}}).whole)

static void copy_lanes(void *to, const void *from, unsigned lanes, size_t size) {
    for (size_t at = 0; at < 64; at += size, lanes >>= 1)
        if (lanes & 1) memcpy((char *)to + at, (const char *)from + at, size);
}

#define MASKED_LOAD(type, lanes, from) \
    ({ type loaded = {0}; copy_lanes(&loaded, from, lanes, sizeof loaded[0]); loaded; })
#define MASKED_STORE(to, lanes, v) copy_lanes(to, &(v), lanes, sizeof(v)[0])

/* Its scalef forms the power of two first, which can overflow where the product does not. */
#define SCALED(type, v, power) \
    ({ type scaled = (v), by = (power); \
       for (size_t i = 0; i < 64 / sizeof by[0]; i++) \
           scaled[i] = __builtin_ldexp(scaled[i], __builtin_floor(by[i])); \
       scaled; })
#undef _mm512_scalef_ps
#undef _mm512_scalef_pd
#define _mm512_scalef_ps(v, power) SCALED(__m512, v, power)
#define _mm512_scalef_pd(v, power) SCALED(__m512d, v, power)

#define EXPONENTS(type, v) \
    ({ type found = (v); \
       for (size_t i = 0; i < 64 / sizeof found[0]; i++) found[i] = __builtin_logb(found[i]); \
       found; })
#define _mm512_getexp_ps(v) EXPONENTS(__m512, v)
#define _mm512_getexp_pd(v) EXPONENTS(__m512d, v)

#undef _mm512_madd_epi16 /* whose alias has the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtps_epi32(v) \
    JOIN(_mm256_cvtps_epi32((__m256)HALF(v, 0)), _mm256_cvtps_epi32((__m256)HALF(v, 1)))

typedef uint16_t sixteen_halves __attribute__((vector_size(32)));
typedef uint32_t sixteen_words __attribute__((vector_size(64)));

#define _mm512_maskz_loadu_ps(lanes, from) MASKED_LOAD(__m512, lanes, from)
#define _mm512_maskz_loadu_pd(lanes, from) MASKED_LOAD(__m512d, lanes, from)
#define _mm512_mask_storeu_ps MASKED_STORE
#define _mm512_mask_storeu_pd MASKED_STORE
#define _mm512_cvtepi32_epi16(v) (__m256i) __builtin_convertvector((sixteen_words)(v), sixteen_halves)
#define _mm512_cvtph_ps(v) \
    (__m512) JOIN(_mm256_cvtph_ps(_mm256_castsi256_si128(v)), \
                  _mm256_cvtph_ps(_mm256_extracti128_si256(v, 1)))
#define _mm512_cvtps_ph(v, rounding) \
    _mm256_set_m128i(_mm256_cvtps_ph((__m256)HALF(v, 1), rounding), \
                     _mm256_cvtps_ph((__m256)HALF(v, 0), rounding))
#endif
