/* Masks as vectors of 0 and -1, for the targets that have no mask registers. */
#pragma once

typedef ivec mask;

SIMD_FUNCTION mask v_less(vec a, vec b) { return (mask)(a < b); }
SIMD_FUNCTION mask v_less_equal(vec a, vec b) { return (mask)(a <= b); }
SIMD_FUNCTION mask v_equal(vec a, vec b) { return (mask)(a == b); }
SIMD_FUNCTION mask v_iequal(ivec a, ivec b) { return (mask)(a == b); }
