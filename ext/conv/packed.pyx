"""Packs a convolution's weights ahead of its calls."""

from libc.string cimport memset

from conv.problem cimport AXES, ConvProblem, PackedConv, group_columns, patch_size
from conv.weights cimport pack_block
from gemm.block cimport GemmKernels
from gemm.problem cimport FAMILY_gemm
from math.matrix cimport PANEL_BYTES
from os.resources cimport ask_for_huge_pages
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, allocate_aligned, free_aligned, interrupted, kernels_of, run_shares,
)
from runtime.formats cimport FLOAT64, Format, SWAPPED, item_size, widened
from tiling.arithmetic cimport ceil_div

cdef enum:
    HEADER_BYTES = 128

cdef struct PanelPacking:
    const ConvProblem* problem
    char* panels
    Py_ssize_t count


cdef void fill_panels(void* context, Py_ssize_t _share, Py_ssize_t _core) noexcept nogil:
    cdef const PanelPacking* job = <const PanelPacking*>context
    cdef const ConvProblem* p = job.problem
    cdef Format format = widened(p.weights.format)
    cdef const GemmKernels* gemm = <const GemmKernels*>kernels_of(FAMILY_gemm, format == FLOAT64)
    cdef Py_ssize_t width = gemm.shape.panel, columns = group_columns(p.outputs, format)
    cdef Py_ssize_t size = patch_size(p) * PANEL_BYTES, i, group, output
    cdef char* panel
    for i in range(job.count):
        if interrupted(p.watch):
            return
        panel, group, output = job.panels + i * size, i * width // columns, i * width % columns
        memset(panel, 0, size)
        pack_block(
            gemm, p, panel, format, group, min(width, p.groups - group) if p.outputs == 1 else 1,
            output, min(width, p.outputs - output),
        )


cdef extern Status tw_private_conv_pack(
    const ConvProblem* p, int rank, PackedConv** result
) noexcept nogil:
    cdef Format format = widened(p.weights.format)
    cdef Py_ssize_t width = PANEL_BYTES // item_size(format), depth = patch_size(p), count = 0
    cdef PackedConv* packed
    cdef PanelPacking job
    cdef Status status
    cdef int axis
    if depth and p.outputs:
        if (<double>p.outputs + width) * p.groups * depth * PANEL_BYTES > 2.0 ** 62:
            return OUT_OF_MEMORY
        count = ceil_div(p.groups * group_columns(p.outputs, format), width)
    packed = <PackedConv*>allocate_aligned(HEADER_BYTES + count * depth * PANEL_BYTES)
    if packed == NULL:
        return OUT_OF_MEMORY
    packed.panels, packed.format = <char*>packed + HEADER_BYTES, p.weights.format & ~SWAPPED
    packed.groups, packed.inputs, packed.outputs = p.groups, p.inputs, p.outputs
    packed.rank, packed.transposed = rank, p.transposed
    for axis in range(rank):
        packed.taps[axis] = p.axes[AXES - rank + axis].taps
    ask_for_huge_pages(packed.panels, count * depth * PANEL_BYTES)
    job = PanelPacking(p, packed.panels, count)
    status = run_shares(1, 1, fill_panels, &job, p.watch)
    if status == OK:
        result[0] = packed
    else:
        free_aligned(packed)
    return status
