/* Windows, from version 8. It has no fork, and takes none of the hints. */
#include "os/system.h"

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <psapi.h> /* which needs windows.h */

Caches reported_caches(void) {
    ptrdiff_t sizes[4] = {0}; /* by level */
    DWORD bytes = 0;
    GetLogicalProcessorInformation(NULL, &bytes);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *records = malloc(bytes);
    if (!records || !GetLogicalProcessorInformation(records, &bytes)) bytes = 0;
    for (size_t i = 0; i < bytes / sizeof *records; i++) {
        CACHE_DESCRIPTOR cache = records[i].Cache;
        if (records[i].Relationship != RelationCache || cache.Type == CacheInstruction) continue;
        if (cache.Level <= 3 && !sizes[cache.Level]) sizes[cache.Level] = cache.Size;
    }
    free(records);
    return (Caches){sizes[1], sizes[2], sizes[3]};
}

/* A process that spans several groups of 64 CPUs has no mask. */
int affinity_cpus(void) {
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return __builtin_popcountll(allowed);
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int quota_cpus(void) { return 0; }
int address_space_is_limited(void) { return 0; }

void *allocate_lines(size_t size) { return _aligned_malloc(size, HARDWARE_LINE); }
void free_lines(void *memory) { _aligned_free(memory); }
void ask_for_huge_pages(char *memory, ptrdiff_t size) {}
void fault_in(char *memory, ptrdiff_t size) {}

int find_private_mapping(const void *address, char path[PATH_BYTES]) {
    static const char root[] = "\\\\?\\GLOBALROOT"; /* the name starts at a device, not a drive */
    MEMORY_BASIC_INFORMATION region;
    WCHAR name[PATH_BYTES];
    if (!VirtualQuery(address, &region, sizeof region) || region.Type != MEM_MAPPED ||
        region.AllocationProtect != PAGE_WRITECOPY ||
        !K32GetMappedFileNameW(GetCurrentProcess(), (void *)address, name, PATH_BYTES))
        return 0;
    char *rest = strcpy(path, root) + strlen(root);
    return WideCharToMultiByte(CP_UTF8, 0, name, -1, rest, PATH_BYTES - sizeof root, NULL, NULL) > 0;
}

uintptr_t this_thread(void) { return GetCurrentThreadId(); }

typedef struct {
    void *(*run)(void *);
    void *argument;
} Start;

static DWORD WINAPI run_thread(void *allocated) {
    Start start = *(Start *)allocated;
    free(allocated);
    start.run(start.argument);
    return 0;
}

int start_thread(void *(*run)(void *), void *argument) {
    HMODULE library; /* pinned, since sleeping workers would outlive a FreeLibrary */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (LPCWSTR)run_thread, &library);
    Start *start = malloc(sizeof *start);
    if (!start) return 0;
    *start = (Start){run, argument};
    HANDLE thread = CreateThread(NULL, LEAST_STACK_BYTES, run_thread, start,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread)
        CloseHandle(thread);
    else
        free(start);
    return thread != NULL;
}

/* Windows sets no limit but memory. */
int startable_threads(int wanted) { return wanted; }
int this_cpu(void) { return 0; }
void leave_cpu(int cpu) {}

void watch_forks(void (*before)(void), void (*in_child)(void)) {}
int was_forked(void) { return 0; }

int64_t microseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    int64_t seconds = now.QuadPart / rate.QuadPart, ticks = now.QuadPart % rate.QuadPart;
    return seconds * 1000000 + ticks * 1000000 / rate.QuadPart;
}

int64_t milliseconds(void) { return GetTickCount64(); }

void sleep_while(int *word, int value, int milliseconds) {
    WaitOnAddress(word, &value, sizeof value, milliseconds ? milliseconds : INFINITE);
}

void wake(int *word, int threads) {
    while (threads-- > 0) WakeByAddressSingle(word);
}

void *symbol_of_loaded(const char *library, const char *name) {
    HMODULE loaded = GetModuleHandleA(library);
    return loaded ? (void *)GetProcAddress(loaded, name) : NULL;
}

void release_openmp_workers(void *function) {}

#endif
