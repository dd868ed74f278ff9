# What the driver asks of the kernels.

from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from gemm.problem cimport Packed, StackAxis
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from runtime.formats cimport FLOAT64, Format, item_size
from tiling.gemm_paths cimport KernelShape

cdef enum:
    # The length of every chain of FMAs along k. Changing it changes the bits of results.
    CHAIN = 256
    TERMS_AHEAD = 8  # tiles that gather prefetch b this far along k

# Memory that will be wanted soon: `runs` runs of `length` bytes, `step` apart.
cdef struct Ahead:
    const char* start
    Py_ssize_t runs, length, step

# Where one step along k finds its values: this many bytes after a row of a, and a column of b.
cdef struct TermPlaces:
    Py_ssize_t a, b

# out = partial + a @ b, and then, if `finishes`, alpha * out + beta * addend, through `relu`.
#
# All but b hold `real`, in contiguous rows unless it is the tiles' a. partial and addend are left
# out if their data is NULL, and either may be out itself.
cdef struct Block:
    Py_ssize_t rows, columns, depth
    Matrix a, b, partial, addend, out
    Py_ssize_t panel_step  # of b
    bint padded  # b may be read up to the end of its last panel
    bint paired  # for the tiles, a and b are as kernels/pairs.pxd describes
    bint finishes, relu
    double alpha, beta
    Ahead ahead  # to prefetch; with no runs, `tiles` prefetches the block's own a
    # For `stream`, `columns` and `interleaved`:
    bint spread  # each lane takes a run of b's columns, not every LANES-th
    Py_ssize_t group  # columns that advance along k together
    void* chains  # scratch for those of a group
    Matrix totals  # scratch like `partial`, and maybe the same, if the depth exceeds CHAIN
    # For tiles that gather, as a convolution's do. Tables stand for the steps of a and b, and an
    # addend with a column_step of 0 has one value for each row.
    const Py_ssize_t* row_places  # in bytes from the start of a
    const TermPlaces* places  # with TERMS_AHEAD more than the depth
    bint fetches_out  # out is not in the cache

ctypedef void (*Multiply)(const Block* block) noexcept nogil

cdef struct GemmKernels:
    KernelShape shape
    Multiply tiles, stream, columns
    # For `axis.size` small matrices of `real`, with one addend and no partial.
    void (*stack)(const Block* block, const StackAxis* axis) noexcept nogil
    # For `axis.size` pairs of contiguous vectors of `real`. Their results are one row.
    void (*dots)(const Block* block, const StackAxis* axis) noexcept nogil
    # For `items` products, each in a column of every matrix: a row holds one element of them all.
    # The steps of a and b lead from element to element; the other matrices are in row-major order.
    void (*interleaved)(const Block* block, Py_ssize_t items) noexcept nogil
    # Adds each row of chains, in order, to the first column of totals, unless these are the first.
    void (*add_up)(
        const Matrix* totals, const Matrix* chains, Py_ssize_t rows, Py_ssize_t count, bint first
    ) noexcept nogil
    bint (*pairs_are_exact)(
        const Matrix* a, Py_ssize_t rows, Py_ssize_t depth, int least_of_b
    ) noexcept nogil
    void (*pair_a)(
        const Matrix* to, const Matrix* a, Py_ssize_t rows, Py_ssize_t depth
    ) noexcept nogil
    void (*pair_b)(
        const Panels* to, const char* packed, Py_ssize_t depth, Py_ssize_t columns
    ) noexcept nogil
    void (*read)(
        const Panels* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
    ) noexcept nogil
    void (*write)(
        const Matrix* to, const Matrix* source, Py_ssize_t rows, Py_ssize_t columns
    ) noexcept nogil


cdef inline Py_ssize_t panel_width(Format format) noexcept nogil:
    """Of a packed matrix: 16-bit floats keep the columns of the float32 they widen to."""
    return PANEL_BYTES // 8 if format == FLOAT64 else PANEL_BYTES // 4


cdef inline Matrix packed_panel(const Packed* b, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The panel that starts at a multiple of CHAIN rows and of the panel's width."""
    cdef Py_ssize_t width = panel_width(b.format), size = item_size(b.format)
    cdef Py_ssize_t padded_n = (b.n + width - 1) & -width
    cdef Py_ssize_t depth = min(b.k - row, <Py_ssize_t>CHAIN)
    return Matrix(b.panels + (row * padded_n + column * depth) * size, width * size, size, b.format)


cdef inline int least_exponent(const char* bfloat16s, Py_ssize_t count) noexcept nogil:
    """The least exponent field of those that are not zero, or 256."""
    cdef uint16_t below = 0x7fff, value
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&value, bfloat16s + 2 * i, 2)
        value = (value - 1) & 0x7fff  # zero becomes the largest
        below = min(below, value)
    return (below + 1) >> 7
