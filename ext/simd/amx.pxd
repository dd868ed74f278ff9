# The names for AMX, which multiplies whole matrices of signed bytes. Each is 16 lines of 64 bytes.

cdef extern from "simd/amx.h" nogil:
    enum: USES_AMX  # without it, the rest do nothing

    ctypedef struct MatrixSetup:
        pass

    # Another library on this thread may count on its own setup, so that is put back.
    void enter_matrices "v_enter_matrices"(MatrixSetup* callers)
    void leave_matrices "v_leave_matrices"(const MatrixSetup* callers)
    # `set` is 0 or 1. A line of a is a row, and a line of b has one quad of each column.
    void start_product "v_start_product"(int set, const void* a, const void* b)
    void store_product "v_store_product"(int set, void* sums)  # 16 rows of int32
