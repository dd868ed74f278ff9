/* Kernels round to nearest, keep subnormals and never trap, whatever mode their caller is in. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
typedef uint32_t FloatMode;
#define DEFAULT_FLOAT_MODE 0x1f80
#define STICKY_FLAGS 0x3f
#define READ_FLOAT_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory")
#define WRITE_FLOAT_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#elif defined(__aarch64__)
typedef uint64_t FloatMode;
#define DEFAULT_FLOAT_MODE 0
#define STICKY_FLAGS 0
#define READ_FLOAT_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory")
#define WRITE_FLOAT_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#else
#error "tilewise builds for x86-64 and aarch64"
#endif

/* Writing the mode stalls the core, and it is nearly always the default already. */
static inline int is_default_float_mode(FloatMode mode) {
    return (mode & ~STICKY_FLAGS) == DEFAULT_FLOAT_MODE;
}

static inline FloatMode enter_float_mode(void) {
    FloatMode callers, ours = DEFAULT_FLOAT_MODE;
    READ_FLOAT_MODE(callers);
    if (!is_default_float_mode(callers)) WRITE_FLOAT_MODE(ours);
    return callers;
}

static inline void leave_float_mode(FloatMode callers) {
    if (!is_default_float_mode(callers)) WRITE_FLOAT_MODE(callers);
}
