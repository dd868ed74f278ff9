# Argument checks. Each returns TW_OK, which is 0, or a failure, so they chain with `or`.

from libc.stddef cimport ptrdiff_t

from runtime cimport OK, OUT_OF_MEMORY, Status
from runtime.settings cimport tw_private_target_error
from tilewise_c cimport TW_BAD_TARGET, TW_INVALID_ARGUMENT, TW_OK, TW_OUT_OF_MEMORY, tw_status

cdef extern from "capi/errors.h" nogil:
    tw_status fail(tw_status status, const char* format, ...)

cdef extern from "untyped.h":
    pass

cdef extern from * nogil:
    """
    #define MAX_EXTENT ((ptrdiff_t)1 << 56)
    """
    # In elements: beyond any address space, and small enough that byte offsets cannot overflow.
    const ptrdiff_t MAX_EXTENT
    bint product_overflows "__builtin_mul_overflow"(ptrdiff_t a, ptrdiff_t b, ptrdiff_t* product)


cdef inline ptrdiff_t capped_product(ptrdiff_t a, ptrdiff_t b) noexcept nogil:
    """|a * b|, or just over MAX_EXTENT if it is more."""
    cdef ptrdiff_t product = 0
    if product_overflows(a, b, &product) or not -MAX_EXTENT <= product <= MAX_EXTENT:
        return MAX_EXTENT + 1
    return max(product, -product)


cdef inline tw_status check_target() noexcept nogil:
    cdef const char* error = tw_private_target_error()
    return TW_OK if error == NULL else fail(TW_BAD_TARGET, "%s", error)


cdef inline tw_status check_range(
    const char* name, ptrdiff_t value, ptrdiff_t low, ptrdiff_t high
) noexcept nogil:
    if low <= value <= high:
        return TW_OK
    return fail(TW_INVALID_ARGUMENT, "%s must be from %td to %td, got %td", name, low, high, value)


cdef inline tw_status check_size(const char* name, ptrdiff_t size) noexcept nogil:
    return check_range(name, size, 0, MAX_EXTENT)


cdef inline tw_status check_array(
    const char* name, const void* data, ptrdiff_t extent
) noexcept nogil:
    if extent > MAX_EXTENT:
        return fail(TW_INVALID_ARGUMENT, "%s must span at most 2^56 elements", name)
    if extent > 0 and data == NULL:
        return fail(TW_INVALID_ARGUMENT, "%s must not be NULL", name)
    return TW_OK


cdef inline tw_status check_apart(
    const char* name, const void* output, ptrdiff_t output_bytes,
    const char* input_name, const void* input, ptrdiff_t input_bytes,
) noexcept nogil:
    cdef size_t start = max(<size_t>output, <size_t>input)
    if start < min(<size_t>output + output_bytes, <size_t>input + input_bytes):
        return fail(TW_INVALID_ARGUMENT, "%s must not overlap %s", name, input_name)
    return TW_OK


cdef struct Buffer:
    const char* name
    const void* data
    ptrdiff_t size  # in bytes
    bint is_written


cdef inline tw_status check_all_apart(const Buffer* buffers, int count) noexcept nogil:
    """That no buffer which is written overlaps another."""
    cdef const Buffer* one
    cdef const Buffer* other
    cdef int i, j
    for i in range(count):
        for j in range(count if buffers[i].is_written else 0):
            one, other = &buffers[i], &buffers[j]
            if i != j and check_apart(
                one.name, one.data, one.size, other.name, other.data, other.size
            ):
                return TW_INVALID_ARGUMENT
    return TW_OK


cdef inline tw_status reported(Status status) noexcept nogil:
    if status == OK:
        return TW_OK
    if status == OUT_OF_MEMORY:
        return fail(TW_OUT_OF_MEMORY, "could not allocate memory")
    return fail(TW_INVALID_ARGUMENT, "a kernel refused its arguments")
