# Moves elements between the caller's memory, in any format, stride and alignment, and `real`.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from runtime.formats cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, SWAPPED, UINT16, UINT32,
    UINT64, UINT8, Format, is_half, item_size,
)
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, from_bits, load, load_bf16, load_f16, load_first, real, store, store_bf16, store_f16,
    store_first, truncate, vec,
)

cdef extern from *:
    """
    #define LOOSE __attribute__((aligned(1), may_alias))
    typedef float LOOSE loose_float;
    typedef double LOOSE loose_double;
    typedef uint16_t LOOSE loose_16;
    typedef uint32_t LOOSE loose_32;
    typedef uint64_t LOOSE loose_64;
    """
    # At any alignment.
    ctypedef float loose_float
    ctypedef double loose_double
    ctypedef uint16_t loose_16
    ctypedef uint32_t loose_32
    ctypedef uint64_t loose_64

cdef enum:
    STAGED_ITEMS = 128


cdef inline Format real_format() noexcept nogil:
    return FLOAT32 if sizeof(real) == 4 else FLOAT64


cdef inline Py_ssize_t bytes_of(Py_ssize_t reals) noexcept nogil:
    return reals * <Py_ssize_t>sizeof(real)


cdef inline vec load_as(Format format, const void* source) noexcept nogil:
    """LANES contiguous elements of FLOAT16, BFLOAT16, INT32 or `real_format()`."""
    cdef real lanes[LANES]
    if format == FLOAT16:
        return load_f16(source)
    if format == BFLOAT16:
        return load_bf16(source)
    if format == INT32:
        cast_run(lanes, <const char*>source, 4, LANES, INT32)
        return load(lanes)
    return load(source)


cdef inline void store_as(Format format, void* destination, vec v) noexcept nogil:
    cdef real lanes[LANES]
    if format == FLOAT16:
        store_f16(destination, v)
    elif format == BFLOAT16:
        store_bf16(destination, v)
    elif format != INT32:
        store(destination, v)
    elif sizeof(real) == 4:
        store(destination, from_bits(truncate(v)))
    else:
        store(lanes, v)
        truncate_run(<char*>destination, 4, lanes, LANES)


cdef inline vec load_first_as(Format format, const void* source, Py_ssize_t count) noexcept nogil:
    cdef real staged[LANES]
    cdef Py_ssize_t size = item_size(format), i
    if format == real_format():
        return load_first(source, count)
    memset(staged, 0, LANES * size)
    for i in range(LANES):
        if i < count:
            memcpy(<char*>staged + size * i, <const char*>source + size * i, size)
    return load_as(format, staged)


cdef inline void store_first_as(
    Format format, void* destination, vec v, Py_ssize_t count
) noexcept nogil:
    cdef real staged[LANES]
    cdef Py_ssize_t size = item_size(format), i
    if format == real_format():
        store_first(destination, v, count)
        return
    store_as(format, staged, v)
    for i in range(LANES):
        if i < count:
            memcpy(<char*>destination + size * i, <char*>staged + size * i, size)


cdef inline vec load_some(Format format, const char* source, Py_ssize_t count) noexcept nogil:
    return load_as(format, source) if count >= LANES else load_first_as(format, source, count)


cdef inline void store_some(Format format, char* to, vec v, Py_ssize_t count) noexcept nogil:
    if count >= LANES:
        store_as(format, to, v)
    else:
        store_first_as(format, to, v, count)


cdef inline void widen_halves(
    real* destination, const char* source, Py_ssize_t count, Format format
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + LANES <= count:
        store(destination + i, load_as(format, source + 2 * i))
        i += LANES
    if i < count:
        store_first(destination + i, load_first_as(format, source + 2 * i, count - i), count - i)


cdef inline void narrow_to_halves(
    char* destination, const real* source, Py_ssize_t count, Format format
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + LANES <= count:
        store_as(format, destination + 2 * i, load(source + i))
        i += LANES
    if i < count:
        store_first_as(format, destination + 2 * i, load_first(source + i, count - i), count - i)


cdef inline real value_at(const char* source, Format format) noexcept nogil:
    """One element of any format but the 16-bit floats, in this machine's byte order."""
    if format == FLOAT32:
        return (<const loose_float*>source)[0]
    if format == FLOAT64:
        return <real>(<const loose_double*>source)[0]
    if format == BOOL:
        return source[0] != 0
    if format == INT8:
        return (<const int8_t*>source)[0]
    if format == UINT8:
        return (<const uint8_t*>source)[0]
    if format == INT16:
        return <int16_t>(<const loose_16*>source)[0]
    if format == UINT16:
        return (<const loose_16*>source)[0]
    if format == INT32:
        return <int32_t>(<const loose_32*>source)[0]
    if format == UINT32:
        return (<const loose_32*>source)[0]
    if format == INT64:
        return <int64_t>(<const loose_64*>source)[0]
    return (<const loose_64*>source)[0]


cdef inline void cast_run(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """The contiguous loop is apart so that it vectorises."""
    cdef Py_ssize_t i
    if stride == item_size(format):
        for i in range(count):
            destination[i] = value_at(source + i * item_size(format), format)
    else:
        for i in range(count):
            destination[i] = value_at(source + i * stride, format)


cdef inline void truncate_run(
    char* destination, Py_ssize_t stride, const real* source, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        (<loose_32*>(destination + i * stride))[0] = <int32_t>source[i]


cdef inline void gather_staged(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """Makes swapped or strided 16-bit elements native and contiguous, a few at a time."""
    out_of_line()
    cdef char staged[STAGED_ITEMS * 8]
    cdef Py_ssize_t size = item_size(format), part, i, byte
    while count > 0:
        part = min(count, <Py_ssize_t>STAGED_ITEMS)
        if format & SWAPPED:
            for i in range(part):
                for byte in range(size):
                    staged[i * size + byte] = source[i * stride + size - 1 - byte]
        else:
            for i in range(part):
                memcpy(staged + 2 * i, source + i * stride, 2)
        gather(destination, staged, size, part, format & ~SWAPPED)
        destination += part
        source += part * stride
        count -= part


cdef inline void gather(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """Reads `count` elements of any format, `stride` bytes apart."""
    out_of_line()
    if format & SWAPPED or (is_half(format) and stride != 2):
        gather_staged(destination, source, stride, count, format)
    elif format == FLOAT16:
        widen_halves(destination, source, count, FLOAT16)
    elif format == BFLOAT16:
        widen_halves(destination, source, count, BFLOAT16)
    elif format == FLOAT32:
        cast_run(destination, source, stride, count, FLOAT32)
    elif format == FLOAT64:
        cast_run(destination, source, stride, count, FLOAT64)
    elif format == BOOL:
        cast_run(destination, source, stride, count, BOOL)
    elif format == INT8:
        cast_run(destination, source, stride, count, INT8)
    elif format == INT16:
        cast_run(destination, source, stride, count, INT16)
    elif format == INT32:
        cast_run(destination, source, stride, count, INT32)
    elif format == INT64:
        cast_run(destination, source, stride, count, INT64)
    elif format == UINT8:
        cast_run(destination, source, stride, count, UINT8)
    elif format == UINT16:
        cast_run(destination, source, stride, count, UINT16)
    elif format == UINT32:
        cast_run(destination, source, stride, count, UINT32)
    else:
        cast_run(destination, source, stride, count, UINT64)


cdef inline void scatter(
    char* destination, Py_ssize_t stride, const real* source, Py_ssize_t count, Format format
) noexcept nogil:
    """Writes `count` elements of a format that `store_as` takes, `stride` bytes apart."""
    out_of_line()
    cdef uint16_t staged[STAGED_ITEMS]
    cdef Py_ssize_t part, i
    if format == INT32:
        if stride == 4:
            truncate_run(destination, 4, source, count)
        else:
            truncate_run(destination, stride, source, count)
    elif not is_half(format):
        if stride == sizeof(real):
            memcpy(destination, source, count * sizeof(real))
        else:
            for i in range(count):
                memcpy(destination + i * stride, source + i, sizeof(real))
    elif stride == 2 and format == FLOAT16:
        narrow_to_halves(destination, source, count, FLOAT16)
    elif stride == 2:
        narrow_to_halves(destination, source, count, BFLOAT16)
    else:
        while count > 0:
            part = min(count, <Py_ssize_t>STAGED_ITEMS)
            scatter(<char*>staged, 2, source, part, format)
            for i in range(part):
                memcpy(destination + i * stride, &staged[i], 2)
            destination += part * stride
            source += part
            count -= part


cdef inline bint is_whole_vectors(
    Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    return format == real_format() and stride == sizeof(real) and count % LANES == 0


cdef inline void copy_vectors(char* to, const char* source, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // LANES):
        store(to + i * sizeof(vec), load(source + i * sizeof(vec)))


cdef inline void read_run(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """`gather`, for runs so short that a call would show."""
    if is_whole_vectors(stride, count, format):
        copy_vectors(<char*>destination, source, count)
    else:
        gather(destination, source, stride, count, format)


cdef inline void write_run(
    char* destination, Py_ssize_t stride, const real* source, Py_ssize_t count, Format format
) noexcept nogil:
    if is_whole_vectors(stride, count, format):
        copy_vectors(destination, <const char*>source, count)
    else:
        scatter(destination, stride, source, count, format)
