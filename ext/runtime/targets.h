/* The instruction sets that this CPU runs, and the kernels of the one in use. */
#pragma once

#include "families.h"

#define FAMILY_NUMBER(family, unused) FAMILY_##family,
enum { FOR_EACH_FAMILY(FAMILY_NUMBER, ) FAMILY_COUNT };

/* The index-th runnable target, best first, or NULL past the last. */
const char *tw_private_runnable_target(int index);
const char *tw_private_target(void);
/* NULL, or why no kernel can run: TILEWISE_TARGET, or the targets that were built. */
const char *tw_private_target_error(void);
/* For tests and benchmarks, between calls. Returns 0 if the target is not runnable. */
int tw_private_use_target(const char *name);
const void *tw_private_kernels(int family, int is_double);
