/* All that the library's Cython uses of Python.h and of Cython's own preamble. */
#pragma once
#define _GNU_SOURCE

#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef ptrdiff_t Py_ssize_t;
#define PY_LONG_LONG long long

#define __PYX_EXTERN_C extern
#define DL_IMPORT(type) type
#define CYTHON_UNUSED __attribute__((unused))
#define CYTHON_FALLTHROUGH __attribute__((fallthrough))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define __Pyx_pretend_to_initialize(pointer) ((void)(pointer))

/* Kernels specialise by calling inline functions with constant arguments, and planners would
 * otherwise spend their time copying records. */
#define CYTHON_INLINE inline __attribute__((always_inline))
#define out_of_line() /* see inlining.pxd */

/* `prange` releases the GIL, in case its thread holds it. */
typedef int __Pyx_UnknownThreadState;
#define __Pyx_SaveUnknownThread() 0
#define __Pyx_RestoreUnknownThread(state) ((void)(state))
#define __Pyx_FastGIL_Remember()
#define __Pyx_FastGIL_Forget()
