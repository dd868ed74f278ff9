# Flags and counters that threads share. No result passes through them.

cdef extern from * nogil:
    """
    #define read_flag(flag) __atomic_load_n(flag, __ATOMIC_SEQ_CST)
    #define raise_flag(flag) __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST)
    #define swap_flag(flag, value) __atomic_exchange_n(flag, value, __ATOMIC_SEQ_CST)
    #define add_to_flag(flag, step) __atomic_fetch_add(flag, step, __ATOMIC_SEQ_CST)
    #define change_flag __sync_bool_compare_and_swap
    """
    int read_flag(int* flag)
    void raise_flag(int* flag)
    # These two return what it held before.
    int swap_flag(int* flag, int value)
    int add_to_flag(int* flag, int step)
    bint change_flag(int* flag, int expected, int value)
