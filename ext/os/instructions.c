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
