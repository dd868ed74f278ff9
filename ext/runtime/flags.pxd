# Flags and counters that the threads of one call share. No result passes through them.

cdef extern from * nogil:
    """
    #define read_flag(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
    #define raise_flag(flag) __atomic_store_n(flag, 1, __ATOMIC_RELEASE)
    #define add_to_flag(flag) __atomic_fetch_add(flag, 1, __ATOMIC_RELAXED)
    """
    int read_flag(int* flag)
    void raise_flag(int* flag)
    void add_to_flag(int* flag)
