/* What an x86 CPU can do, and its system allows. The compilers' own probes need a support library
 * that not every toolchain has. */
#pragma once

typedef struct {
    int avx2;   /* with FMA and F16C */
    int avx512; /* F, DQ, BW and VL */
    int avx512_bf16;
    int is_amd;
} CpuFeatures;

/* Set when the library is loaded. */
extern CpuFeatures cpu_features;

void read_cpu_features(void);
