/* Symbols that the program may or may not define. Declare one with MAY_BE_ABSENT, and reach it
 * through ADDRESS_IF_DEFINED, which gives NULL if it is absent. */
#pragma once

#if defined(_WIN32) /* the program must export it */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define MAY_BE_ABSENT
#define ADDRESS_IF_DEFINED(name) \
    ((__typeof__(&name))(void *)GetProcAddress(GetModuleHandleW(NULL), #name))
#elif defined(__APPLE__) /* whose linker wants even a weak symbol to exist */
#include <dlfcn.h>
#define MAY_BE_ABSENT
#define ADDRESS_IF_DEFINED(name) ((__typeof__(&name))dlsym(RTLD_DEFAULT, #name))
#else /* a program exports it only if some library refers to it, so dlsym would not do */
#define MAY_BE_ABSENT __attribute__((weak))
#define ADDRESS_IF_DEFINED(name) (&name)
#endif
