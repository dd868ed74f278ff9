/* float16 and bfloat16 to and from `vec`. Narrowing rounds once, to nearest even. */
#pragma once

SIMD_FUNCTION words pick_words(signed_words condition, words yes, words no) {
    return ((words)condition & yes) | (~(words)condition & no);
}

#ifndef HAS_HALF_CONVERSIONS
SIMD_FUNCTION words load_halves(const void *from) {
    halves h;
    memcpy(&h, from, sizeof h);
    return __builtin_convertvector(h, words);
}

SIMD_FUNCTION void store_halves(void *to, words w) {
    halves h = __builtin_convertvector(w, halves);
    memcpy(to, &h, sizeof h);
}

SIMD_FUNCTION singles load_f16_singles(const void *from) {
    words h = load_halves(from), shifted = (h & 0x7fff) << 13;
    words finite = (words)((singles)shifted * 0x1p112f);
    words size = pick_words((signed_words)shifted >= 0x0f800000, shifted | 0x7f800000, finite);
    return (singles)(size | (h & 0x8000) << 16);
}

SIMD_FUNCTION void store_f16_singles(void *to, singles s) {
    words size = (words)s & 0x7fffffff;
    words normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    /* Adding 0.5 leaves a last place of 2^-24, float16's smallest. */
    words subnormal = (words)((singles)size + 0.5f) - 0x3f000000;
    words h = pick_words((signed_words)size < 0x38800000, subnormal, normal);
    h = pick_words((signed_words)size >= 0x47800000, (words){0} + 0x7c00, h);
    h |= (words)((signed_words)size > 0x7f800000) & 0x200;
    store_halves(to, h | ((words)s >> 16 & 0x8000));
}
#endif

#ifndef HAS_BF16_LOAD
SIMD_FUNCTION singles load_bf16_singles(const void *from) {
    return (singles)(load_halves(from) << 16);
}
#endif

/* Rounding a double to odd keeps the second rounding, to 16 bits, correct. */
SIMD_FUNCTION singles narrow_to_odd(vec v) {
    singles nearest = __builtin_convertvector(v, singles);
#if TW_REAL_BYTES == 8
    vec size = v_magnitude(v), rounded = v_magnitude(__builtin_convertvector(nearest, vec));
    words went_up = __builtin_convertvector(rounded > size, words);
    words went_down = __builtin_convertvector(rounded < size, words);
    return (singles)(((words)nearest + went_up) | ((went_up | went_down) & 1));
#else
    return nearest;
#endif
}

SIMD_FUNCTION vec v_load_f16(const void *from) {
    return __builtin_convertvector(load_f16_singles(from), vec);
}

SIMD_FUNCTION vec v_load_bf16(const void *from) {
    return __builtin_convertvector(load_bf16_singles(from), vec);
}

SIMD_FUNCTION void v_store_f16(void *to, vec v) { store_f16_singles(to, narrow_to_odd(v)); }

SIMD_FUNCTION void v_store_bf16(void *to, vec v) {
    singles s = narrow_to_odd(v);
    words w = (words)s;
    store_halves(to, pick_words(s == s, w + 0x7fff + (w >> 16 & 1), w | 0x400000) >> 16);
}
