# How an element is stored: one of the formats below, plus SWAPPED for the other byte order.
# Whatever depends on the format is in this table, but for the loads and stores of math/convert.pxd.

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
    COMPLEX64  # kernels read a complex array as two real ones
    COMPLEX128
    NO_FORMAT
    SWAPPED = 16

cdef extern from * nogil:
    """
    typedef struct {
        const char *name;
        int size, widened_size, fraction_bits, dlpack_code;
    } FormatTraits;

    static const FormatTraits FORMATS[] = {
        {"float16",     2, 4, 10, 2},
        {"bfloat16",    2, 4,  7, 4},
        {"float32",     4, 4, 23, 2},
        {"float64",     8, 8, 52, 2},
        {"bool",        1, 4,  0, 6},
        {"int8",        1, 4,  0, 0},
        {"int16",       2, 4,  0, 0},
        {"int32",       4, 8,  0, 0},
        {"int64",       8, 8,  0, 0},
        {"uint8",       1, 4,  0, 1},
        {"uint16",      2, 4,  0, 1},
        {"uint32",      4, 8,  0, 1},
        {"uint64",      8, 8,  0, 1},
        {"complex64",   8, 0,  0, 5},
        {"complex128", 16, 0,  0, 5},
        {"",            0, 0,  0, -1},
    };
    """
    ctypedef struct FormatTraits:
        const char* name  # NumPy's and PyTorch's
        int size  # in bytes
        int widened_size  # of the float, 32 or 64 bits wide, that NumPy promotes it to
        int fraction_bits  # of a float
        int dlpack_code

    const FormatTraits FORMATS[16]


cdef inline Py_ssize_t item_size(Format format) noexcept nogil:
    return FORMATS[format & ~SWAPPED].size


cdef inline Format widened(Format format) noexcept nogil:
    """FLOAT32 if that holds every value of the format, and otherwise FLOAT64."""
    return FLOAT32 if FORMATS[format & ~SWAPPED].widened_size == 4 else FLOAT64


cdef inline bint is_half(Format format) noexcept nogil:
    """Whether it is a 16-bit float in this machine's byte order."""
    return format == FLOAT16 or format == BFLOAT16


cdef inline bint is_float(Format format) noexcept nogil:
    return format & ~SWAPPED <= FLOAT64


cdef inline bint is_real(Format format) noexcept nogil:
    """Whether kernels can read it: a float, an integer or a boolean."""
    return format & ~SWAPPED <= UINT64


cdef inline Format float_for(Format format) noexcept nogil:
    """The format of a function's result: floats keep theirs, and integers become FLOAT64."""
    return format & ~SWAPPED if is_float(format) else FLOAT64
