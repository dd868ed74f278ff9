from libc.stdint cimport int64_t

cdef extern from "os/waiting.h" nogil:
    int64_t microseconds()
    int64_t milliseconds()  # good to a few, and several times cheaper
    void pause_briefly()
    # Until woken, or for at most `milliseconds` (under 1000) if that is not 0. It may end early.
    void sleep_while(int* word, int value, int milliseconds)
    void wake(int* word, int threads)
