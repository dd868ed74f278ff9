#include "capi/errors.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[256];

tw_status fail(tw_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return status;
}

const char *tw_last_error(void) { return message; }
