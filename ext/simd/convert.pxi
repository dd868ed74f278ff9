# Moves elements between the caller's memory, in any format, stride and alignment, and `real`.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from runtime.formats cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, SWAPPED, UINT8, UINT16,
    UINT32, Format, is_half, item_size,
)
from simd cimport (
    LANES, load, load_bf16, load_f16, load_first, real, store, store_bf16, store_f16, store_first,
    vec,
)

ctypedef fused stored:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    STAGED_ITEMS = 128


cdef inline Format real_format() noexcept nogil:
    return FLOAT32 if sizeof(real) == 4 else FLOAT64


cdef inline vec load_as(Format format, const void* source) noexcept nogil:
    """LANES contiguous elements of FLOAT16, BFLOAT16 or `real_format()`."""
    if format == FLOAT16:
        return load_f16(source)
    if format == BFLOAT16:
        return load_bf16(source)
    return load(source)


cdef inline void store_as(Format format, void* destination, vec v) noexcept nogil:
    if format == FLOAT16:
        store_f16(destination, v)
    elif format == BFLOAT16:
        store_bf16(destination, v)
    else:
        store(destination, v)


cdef inline vec load_first_as(Format format, const void* source, Py_ssize_t count) noexcept nogil:
    cdef uint16_t staged[LANES]
    cdef Py_ssize_t i
    if not is_half(format):
        return load_first(source, count)
    for i in range(LANES):
        staged[i] = 0
        if i < count:
            memcpy(&staged[i], <const char*>source + 2 * i, 2)
    return load_as(format, staged)


cdef inline void store_first_as(
    Format format, void* destination, vec v, Py_ssize_t count
) noexcept nogil:
    cdef uint16_t staged[LANES]
    cdef Py_ssize_t i
    if not is_half(format):
        store_first(destination, v, count)
        return
    store_as(format, staged, v)
    for i in range(LANES):
        if i < count:
            memcpy(<char*>destination + 2 * i, &staged[i], 2)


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


cdef inline void cast_run(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, stored item
) noexcept nogil:
    """`item` only names the source's type. The contiguous loop is apart so that it vectorises."""
    cdef Py_ssize_t i
    if stride == sizeof(item):
        for i in range(count):
            memcpy(&item, source + i * sizeof(item), sizeof(item))
            destination[i] = <real>item
    else:
        for i in range(count):
            memcpy(&item, source + i * stride, sizeof(item))
            destination[i] = <real>item


cdef void gather_staged(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """Makes swapped or strided 16-bit elements native and contiguous, a few at a time."""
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


cdef void gather(
    real* destination, const char* source, Py_ssize_t stride, Py_ssize_t count, Format format
) noexcept nogil:
    """Reads `count` elements of any format, `stride` bytes apart."""
    cdef Py_ssize_t i
    if format & SWAPPED or (is_half(format) and stride != 2):
        gather_staged(destination, source, stride, count, format)
    elif format == FLOAT16:
        widen_halves(destination, source, count, FLOAT16)
    elif format == BFLOAT16:
        widen_halves(destination, source, count, BFLOAT16)
    elif format == FLOAT32:
        cast_run[float](destination, source, stride, count, 0)
    elif format == FLOAT64:
        cast_run[double](destination, source, stride, count, 0)
    elif format == BOOL:
        for i in range(count):
            destination[i] = source[i * stride] != 0
    elif format == INT8:
        cast_run[int8_t](destination, source, stride, count, 0)
    elif format == INT16:
        cast_run[int16_t](destination, source, stride, count, 0)
    elif format == INT32:
        cast_run[int32_t](destination, source, stride, count, 0)
    elif format == INT64:
        cast_run[int64_t](destination, source, stride, count, 0)
    elif format == UINT8:
        cast_run[uint8_t](destination, source, stride, count, 0)
    elif format == UINT16:
        cast_run[uint16_t](destination, source, stride, count, 0)
    elif format == UINT32:
        cast_run[uint32_t](destination, source, stride, count, 0)
    else:
        cast_run[uint64_t](destination, source, stride, count, 0)


cdef void scatter(
    char* destination, Py_ssize_t stride, const real* source, Py_ssize_t count, Format format
) noexcept nogil:
    """Writes `count` elements of FLOAT16, BFLOAT16 or `real_format()`, `stride` bytes apart."""
    cdef uint16_t staged[STAGED_ITEMS]
    cdef Py_ssize_t part, i
    if not is_half(format):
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
