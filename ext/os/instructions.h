/* The instructions that only the system can tell of, or grant. */
#pragma once

/* Whether an Arm CPU has sdot. */
int has_arm_dot_product(void);
