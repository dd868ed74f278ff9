# Checks the matrices that a C caller describes by strides.

from libc.stddef cimport ptrdiff_t
from libc.stdlib cimport llabs

from capi.checks cimport capped_product, check_array, fail
from tilewise_c cimport TW_INVALID_ARGUMENT, TW_OK, tw_status

cdef struct Strided:  # strides are in elements
    const void* data
    ptrdiff_t item, row, col

cdef struct Dimension:
    ptrdiff_t size, stride

# Where an array lies: its dimensions by rising stride, each made positive.
cdef struct Footprint:
    size_t start, stop
    Dimension dimensions[3]


cdef inline tw_status check_matrix(
    const char* name, const Strided* x, ptrdiff_t count, ptrdiff_t rows, ptrdiff_t columns
) noexcept nogil:
    if count == 0 or rows == 0 or columns == 0:
        return TW_OK
    return check_array(name, x.data, max(
        capped_product(count, capped_product(rows, columns)),
        capped_product(count, x.item) + capped_product(rows, x.row)
        + capped_product(columns, x.col),
    ))


cdef inline Footprint footprint(
    const Strided* x, ptrdiff_t count, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t item_bytes
) noexcept nogil:
    """For a checked array that is not empty."""
    cdef Footprint found
    cdef Dimension* d = found.dimensions
    cdef ptrdiff_t reach
    cdef int i
    found.start, found.stop = <size_t>x.data, <size_t>x.data + item_bytes
    d[0], d[1], d[2] = Dimension(count, x.item), Dimension(columns, x.col), Dimension(rows, x.row)
    for i in range(3):
        reach = (d[i].size - 1) * d[i].stride * item_bytes
        found.start += min(reach, 0)
        found.stop += max(reach, 0)
        d[i] = Dimension(d[i].size, llabs(d[i].stride)) if reach else Dimension(1, 0)
    for i in range(3):
        if d[i % 2].stride > d[i % 2 + 1].stride:
            d[i % 2], d[i % 2 + 1] = d[i % 2 + 1], d[i % 2]
    return found


cdef inline bint has_no_gaps(const Footprint* x) noexcept nogil:
    cdef ptrdiff_t covered = 1
    cdef int i
    for i in range(3):
        if x.dimensions[i].stride > covered:
            return False
        covered += (x.dimensions[i].size - 1) * x.dimensions[i].stride
    return True


cdef inline bint overlaps_itself(const Footprint* x) noexcept nogil:
    """Whether some steps along the two outer dimensions can be undone along the inner one."""
    cdef Dimension inner = x.dimensions[0], middle = x.dimensions[1], outer = x.dimensions[2]
    cdef ptrdiff_t reach = (inner.size - 1) * inner.stride, i, j, offset
    if inner.size == 1:
        inner.stride = 1
    if (middle.size == 1 or middle.stride > reach) and (
        outer.size == 1 or outer.stride > reach + (middle.size - 1) * middle.stride
    ):
        return False
    for i in range(outer.size):
        for j in range(1 - middle.size if i else 1, middle.size):
            offset = llabs(i * outer.stride + j * middle.stride)
            if offset <= reach and offset % inner.stride == 0:
                return True
    return False


cdef inline bint surely_overlap(const Footprint* x, const Footprint* y) noexcept nogil:
    """Blocks of one matrix interleave without overlapping, so arrays with gaps are let through."""
    return x.start < y.stop and y.start < x.stop and has_no_gaps(x) and has_no_gaps(y)


cdef inline tw_status check_result(
    const Strided* c, ptrdiff_t count, ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, const Strided* a,
    const Strided* b, const Strided* bias, ptrdiff_t item_bytes,
) noexcept nogil:
    """a and b have been checked. k is 0 if they are not read, and a packed b has no data.

    For BLAS, `bias` is c itself.
    """
    cdef Footprint written, read
    cdef bint is_one_row = count == 1 and m == 1 and (n == 1 or c.col == 1)
    if count == 0 or m == 0 or n == 0:
        return TW_OK
    if (count > 1 and c.item == 0) or (m > 1 and c.row == 0) or (n > 1 and c.col == 0):
        return fail(TW_INVALID_ARGUMENT, "c must not have a stride of 0")
    if check_matrix("c", c, count, m, n):
        return TW_INVALID_ARGUMENT
    written = footprint(c, count, m, n, item_bytes)
    if overlaps_itself(&written):
        return fail(TW_INVALID_ARGUMENT, "c must not have strides that make its elements overlap")
    if k:
        read = footprint(a, count, m, k, item_bytes)
        if c.data == a.data or surely_overlap(&written, &read):
            return fail(TW_INVALID_ARGUMENT, "c must not overlap a")
    if k and b.data != NULL:
        read = footprint(b, count, k, n, item_bytes)
        if c.data == b.data or surely_overlap(&written, &read):
            return fail(TW_INVALID_ARGUMENT, "c must not overlap b")
    if bias != c and bias.data != NULL and not (is_one_row and c.data == bias.data):
        read = footprint(bias, 1, 1, n, item_bytes)
        if c.data == bias.data or surely_overlap(&written, &read):
            return fail(TW_INVALID_ARGUMENT, "c must not overlap bias")
    return TW_OK
