/* Prints one core's float32 FLOP/s on independent multiply-adds in its widest registers. */
#include <stdio.h>
#include <time.h>

/* Enough chains to cover the latency of every FMA pipe, and few enough to stay in registers. */
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 100000, ROUNDS = 60 };

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));

/* Volatile, so that the compiler can neither merge the chains nor drop them. */
static volatile vec unknown;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void multiply_add(void) {
    vec factor = unknown + 0.5f, term = unknown + 1.0f, chain[CHAINS];
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) chain[i] = unknown;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) chain[i] = chain[i] * factor + term;
    }
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) unknown = chain[i] * 0.0f;
}

int main(void) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        multiply_add();
        double seconds = now() - start;
        if (seconds < best) best = seconds;
    }
    printf("%g\n", 2.0 * LANES * CHAINS * STEPS / best);
    return 0;
}
