/* Stands in for <cpuid.h>, so that ext/runtime/cpu.c finds AVX-512 wherever it finds AVX2. */
#include_next <cpuid.h>

#undef bit_AVX512F
#undef bit_AVX512DQ
#undef bit_AVX512BW
#undef bit_AVX512VL
enum { bit_AVX512F = 0, bit_AVX512DQ = 0, bit_AVX512BW = 0, bit_AVX512VL = 0 };

#define __asm__(...) (saved = ~0u) /* in place of asking which registers the system saves */
