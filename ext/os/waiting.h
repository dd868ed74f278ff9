/* Clocks, and the ways for a thread to wait. */
#pragma once

#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t microseconds(void) { return read_clock(CLOCK_MONOTONIC) / 1000; }
static inline int64_t milliseconds(void) { return read_clock(CLOCK_MONOTONIC_COARSE) / 1000000; }

static inline void pause_briefly(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static inline void sleep_while(int *word, int value, int milliseconds) {
    struct timespec patience = {0, milliseconds * 1000000};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, milliseconds ? &patience : NULL);
}

static inline void wake(int *word, int threads) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
}
