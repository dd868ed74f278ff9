/* What the library found when it was loaded. */
#pragma once

#include "os/system.h"

const Caches *tw_private_caches(void);
/* The count in OMP_NUM_THREADS, or 0. */
int requested_threads(void);
