# How an element is stored: one of the types below, plus SWAPPED for the other byte order.

ctypedef int Format

cdef enum:
    FLOAT16
    BFLOAT16
    FLOAT32
    FLOAT64
    BOOL
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64
    SWAPPED = 16


cdef inline bint is_half(Format format) noexcept nogil:
    return format == FLOAT16 or format == BFLOAT16


cdef inline Py_ssize_t item_size(Format format) noexcept nogil:
    format &= ~SWAPPED
    if format in (FLOAT32, INT32, UINT32):
        return 4
    if format in (FLOAT64, INT64, UINT64):
        return 8
    return 1 if format in (BOOL, INT8, UINT8) else 2
