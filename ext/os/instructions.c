#define _GNU_SOURCE
#include "os/instructions.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

#define DOT_PRODUCT (1 << 20) /* HWCAP_ASIMDDP */

int has_arm_dot_product(void) { return (getauxval(AT_HWCAP) & DOT_PRODUCT) != 0; }
#elif defined(__aarch64__) && defined(__APPLE__)
int has_arm_dot_product(void) { return 1; } /* every Mac with an Arm CPU has it */
#else
int has_arm_dot_product(void) { return 0; }
#endif

#if defined(__x86_64__) && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA */
enum { UNASKED, GRANTED, REFUSED };

/* The first answer stands, since plans are made for it. */
int may_use_amx(void) {
    static int answer;
    if (__atomic_load_n(&answer, __ATOMIC_ACQUIRE) == UNASKED) {
        int granted = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
        __sync_bool_compare_and_swap(&answer, UNASKED, granted ? GRANTED : REFUSED);
    }
    return __atomic_load_n(&answer, __ATOMIC_ACQUIRE) == GRANTED;
}
#else
int may_use_amx(void) { return 0; }
#endif
