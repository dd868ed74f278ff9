# Argument checks. Each returns TW_OK, which is 0, or a failure, so they chain with `or`.

from libc.stddef cimport ptrdiff_t

from runtime cimport OK, OUT_OF_MEMORY, Status
from runtime.formats cimport Format, item_size
from runtime.settings cimport tw_private_target_error
from runtime.view cimport View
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


cdef enum Use:
    READ
    REPLACEABLE  # read, and the result may be exactly the same array
    WRITTEN

cdef struct Array:
    const char* name
    Use use
    char* end
    View view  # its steps count elements, until `check_arrays` turns them into bytes

# The arrays of one call.
cdef struct Arrays:
    int count
    Array each[5]


cdef inline View* add_array(
    Arrays* arrays, const char* name, Use use, const void* data, Format format, int ndim,
    const ptrdiff_t* shape,
) noexcept nogil:
    """A contiguous one. Its steps are capped, so that they cannot overflow."""
    cdef Array* array = &arrays.each[arrays.count]
    cdef ptrdiff_t step = 1
    cdef int axis
    arrays.count += 1
    array.name, array.use = name, use
    array.view.data, array.view.format, array.view.ndim = <char*>data, format, ndim
    for axis in reversed(range(ndim)):
        array.view.shape[axis], array.view.steps[axis] = shape[axis], step
        step = capped_product(step, shape[axis])
    return &array.view


cdef inline tw_status check_arrays(Arrays* arrays) noexcept nogil:
    """That each has memory that it can span, and that none which is written overlaps another."""
    cdef Array* one
    cdef Array* other
    cdef ptrdiff_t extent
    cdef bint is_empty
    cdef int i, j, axis
    for i in range(arrays.count):
        one, extent, is_empty = &arrays.each[i], 1, False
        for axis in range(one.view.ndim):
            extent += capped_product(one.view.shape[axis] - 1, one.view.steps[axis])
            is_empty |= one.view.shape[axis] == 0
            one.view.steps[axis] *= item_size(one.view.format)
        if not is_empty and check_array(one.name, one.view.data, extent):
            return TW_INVALID_ARGUMENT
        one.end = one.view.data + (0 if is_empty else extent * item_size(one.view.format))
    for i in range(arrays.count):
        for j in range(arrays.count if arrays.each[i].use == WRITTEN else 0):
            one, other = &arrays.each[i], &arrays.each[j]
            if i == j or (other.use == REPLACEABLE and one.view.data == other.view.data):
                continue
            if max(one.view.data, other.view.data) < min(one.end, other.end):
                return fail(TW_INVALID_ARGUMENT, "%s must not overlap %s", one.name, other.name)
    return TW_OK


cdef inline tw_status reported(Status status) noexcept nogil:
    if status == OK:
        return TW_OK
    if status == OUT_OF_MEMORY:
        return fail(TW_OUT_OF_MEMORY, "could not allocate memory")
    return fail(TW_INVALID_ARGUMENT, "a kernel refused its arguments")
