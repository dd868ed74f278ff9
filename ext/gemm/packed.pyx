"""Packs a matrix ahead of its products, and unpacks it."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from posix.mman cimport MADV_HUGEPAGE, madvise

from gemm.block cimport CHAIN, PANEL_BYTES, Kernels, Panels, packed_panel, panel_width, starting_at
from gemm.problem cimport Matrix, Packed
from runtime cimport (
    GEMM, OK, OUT_OF_MEMORY, Status, Watch, allocate_aligned, interrupted, kernels_of, run_shares,
)
from runtime.formats cimport FLOAT32, FLOAT64, SWAPPED, Format, item_size

cdef enum:
    HEADER_BYTES = 64
    HUGE_PAGE = 1 << 21

cdef struct Packing:
    const Matrix* source
    const Packed* packed
    Watch* watch


cdef void fill_panels(void* context, Py_ssize_t _share) noexcept nogil:
    cdef const Packing* job = <const Packing*>context
    cdef const Packed* packed = job.packed
    cdef bint is_double = packed.format == FLOAT64
    cdef const Kernels* kernels = <const Kernels*>kernels_of(GEMM, is_double)
    cdef double staged[CHAIN][8]  # one panel
    cdef Panels to = Panels(<char*>staged, PANEL_BYTES, 0)
    cdef Matrix reals = Matrix(to.data, 0, 0, FLOAT64 if is_double else FLOAT32), part
    cdef Py_ssize_t width = panel_width(packed.format), row = 0, column, depth
    while row < packed.k and packed.n:
        depth = min(packed.k - row, <Py_ssize_t>CHAIN)
        column = 0
        while column < packed.n:
            if interrupted(job.watch):
                return
            if packed.n - column < width:
                memset(staged, 0, sizeof(staged))
            part = starting_at(job.source[0], row, column)
            kernels.read(&to, &part, depth, min(width, packed.n - column))
            part = packed_panel(packed, row, column)
            kernels.write(&part, &reals, 1, depth * width)
            column += width
        row += depth


cdef void ask_for_huge_pages(char* memory, Py_ssize_t size) noexcept nogil:
    """Every product reads all of it, and in small pages would miss the TLB every 4 KB."""
    cdef Py_ssize_t skipped = -<Py_ssize_t>memory & (HUGE_PAGE - 1)
    if size - skipped >= HUGE_PAGE:
        madvise(memory + skipped, (size - skipped) & -HUGE_PAGE, MADV_HUGEPAGE)


cdef extern Status tw_private_gemm_pack(
    const Matrix* b, Py_ssize_t k, Py_ssize_t n, Watch* watch, Packed** result
) noexcept nogil:
    cdef Format format = b.format & ~SWAPPED
    cdef Py_ssize_t width = panel_width(format), size
    cdef Packed* packed
    cdef Packing job
    cdef Status status
    if (<double>n + width) * (<double>k + 1) * item_size(format) > <double>(PY_SSIZE_T_MAX // 2):
        return OUT_OF_MEMORY
    size = k * ((n + width - 1) & -width) * item_size(format)
    packed = <Packed*>allocate_aligned(HEADER_BYTES + size)
    if packed == NULL:
        return OUT_OF_MEMORY
    packed[0] = Packed(k, n, format, <char*>packed + HEADER_BYTES)
    ask_for_huge_pages(packed.panels, size)
    job = Packing(b, packed, watch)
    status = run_shares(1, fill_panels, &job, watch)
    if status == OK:
        result[0] = packed
    else:
        free(packed)
    return status


cdef extern void tw_private_gemm_unpack(const Packed* packed, char* out) noexcept nogil:
    cdef Py_ssize_t width = panel_width(packed.format), size = item_size(packed.format), row, column
    cdef Matrix panel
    for row in range(packed.k if packed.n else 0):
        column = 0
        while column < packed.n:
            panel = packed_panel(packed, row - row % CHAIN, column)
            memcpy(
                out + (row * packed.n + column) * size, starting_at(panel, row % CHAIN, 0).data,
                min(width, packed.n - column) * size,
            )
            column += width
