"""Packs a matrix ahead of its products, and unpacks it."""

from libc.string cimport memcpy, memset

from gemm.block cimport CHAIN, GemmKernels, least_exponent, packed_panel, panel_width
from gemm.problem cimport FAMILY_gemm, Packed
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at
from os.resources cimport ask_for_huge_pages
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, Watch, allocate_aligned, free_aligned, interrupted, kernels_of,
    run_shares,
)
from runtime.formats cimport BFLOAT16, FLOAT32, FLOAT64, SWAPPED, Format, item_size

cdef enum:
    HEADER_BYTES = 64

cdef struct Packing:
    const Matrix* source
    Packed* packed
    Watch* watch


cdef void fill_panels(void* context, Py_ssize_t _share, Py_ssize_t _core) noexcept nogil:
    cdef const Packing* job = <const Packing*>context
    cdef Packed* packed = job.packed
    cdef bint is_double = packed.format == FLOAT64
    cdef const GemmKernels* kernels = <const GemmKernels*>kernels_of(FAMILY_gemm, is_double)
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
            if packed.format == BFLOAT16:
                packed.least_exponent = min(
                    packed.least_exponent, least_exponent(part.data, depth * width)
                )
            column += width
        row += depth


cdef extern Status tw_private_gemm_pack(
    const Matrix* b, Py_ssize_t k, Py_ssize_t n, Watch* watch, Packed** result
) noexcept nogil:
    cdef Format format = b.format & ~SWAPPED
    cdef Py_ssize_t width = panel_width(format), size
    cdef Packed* packed
    cdef Packing job
    cdef Status status
    if (<double>n + width) * (<double>k + 1) * item_size(format) > 2.0 ** 62:
        return OUT_OF_MEMORY
    size = k * ((n + width - 1) & -width) * item_size(format)
    packed = <Packed*>allocate_aligned(HEADER_BYTES + size)
    if packed == NULL:
        return OUT_OF_MEMORY
    packed[0] = Packed(k, n, format, <char*>packed + HEADER_BYTES, 256)
    ask_for_huge_pages(packed.panels, size)
    job = Packing(b, packed, watch)
    status = run_shares(1, 1, fill_panels, &job, watch)
    if status == OK:
        result[0] = packed
    else:
        free_aligned(packed)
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
