/* How the C API reports a failure. */
#pragma once

#include "tilewise.h"

/* Keeps the message for tw_last_error, and returns `status`. */
__attribute__((cold, format(printf, 2, 3)))
tw_status fail(tw_status status, const char *format, ...);
