# system.h describes these.

from libc.stdint cimport int64_t

cdef extern from "os/system.h" nogil:
    int64_t microseconds()
    int64_t milliseconds()
    void pause_briefly()
    void sleep_while(int* word, int value, int milliseconds)
    void wake(int* word, int threads)
