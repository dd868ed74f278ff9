/* The instructions that only the system can tell of, or grant. */
#pragma once

/* Whether an Arm CPU has sdot. */
int has_arm_dot_product(void);
/* For a CPU that has AMX. The first call asks for the whole process, whose signal frames then grow
 * by 8 KB. Linux refuses if a thread's alternate signal stack is too small for that. */
int may_use_amx(void);
