# Copies weights into panels.

from libc.string cimport memcpy

from conv.problem cimport AXES, ConvProblem, Weights, group_columns, patch_size
from gemm.block cimport GemmKernels
from math.matrix cimport PANEL_BYTES, Matrix, Panels
from runtime.formats cimport Format, item_size
from runtime.inlining cimport out_of_line

cdef enum:
    ROWS_TURNED = 128  # at a time, in L1


cdef inline Py_ssize_t tap_place(const ConvProblem* p, Py_ssize_t tap) noexcept nogil:
    cdef Py_ssize_t place = 0
    cdef int axis
    for axis in reversed(range(1, AXES)):
        place += tap % p.axes[axis].taps * p.axes[axis].weight_step
        tap //= p.axes[axis].taps
    return place


cdef inline bint has_taps_innermost(const ConvProblem* p) noexcept nogil:
    """Whether an output's weights are adjacent, as PyTorch keeps them: by channel, then by tap."""
    cdef Py_ssize_t step = item_size(p.weights.format)
    cdef int axis
    for axis in reversed(range(AXES)):
        if p.axes[axis].taps > 1 and p.axes[axis].weight_step != step:
            return False
        step *= p.axes[axis].taps
    return p.inputs == 1 or p.weights.input_step == step


cdef inline void reorder_panel(
    const GemmKernels* gemm, char* panel, Matrix source, Py_ssize_t columns, Py_ssize_t taps,
    Py_ssize_t inputs,
) noexcept nogil:
    """For a source whose rows are by channel and then by tap."""
    cdef char room[(ROWS_TURNED + 1) * PANEL_BYTES]
    cdef Panels turned = Panels(&room[-<size_t>room % PANEL_BYTES], PANEL_BYTES, 0)
    cdef Py_ssize_t left = taps * inputs, tap = 0, rows, row
    while left:
        rows = min(left, <Py_ssize_t>ROWS_TURNED)
        gemm.read(&turned, &source, rows, columns)
        for row in range(rows):
            memcpy(panel + tap * inputs * PANEL_BYTES, turned.data + row * PANEL_BYTES, PANEL_BYTES)
            tap += 1
            if tap == taps:
                tap = 0
                panel += PANEL_BYTES
        source.data += rows * source.row_step
        left -= rows


cdef inline void pack_columns(
    const GemmKernels* gemm, const ConvProblem* p, Panels to, Matrix source, Py_ssize_t columns
) noexcept nogil:
    """`source` has the first tap of each input channel in a row."""
    cdef Py_ssize_t taps = patch_size(p) // p.inputs, width = gemm.shape.panel, tap
    cdef Matrix part = source
    if taps == 1 or not has_taps_innermost(p):
        for tap in range(taps):
            part.data = source.data + tap_place(p, tap)
            gemm.read(&to, &part, p.inputs, columns)
            to.data += p.inputs * PANEL_BYTES
        return
    part.row_step = item_size(source.format)
    if p.inputs == 1:
        gemm.read(&to, &part, taps, columns)
        return
    while columns > 0:
        reorder_panel(gemm, to.data, part, min(columns, width), taps, p.inputs)
        to.data += to.panel_step
        part.data += width * part.column_step
        columns -= width


cdef inline void pack_block(
    const GemmKernels* gemm, const ConvProblem* p, char* panels, Format real_format,
    Py_ssize_t group, Py_ssize_t groups, Py_ssize_t output, Py_ssize_t outputs,
) noexcept nogil:
    """Some outputs of one group, or all the outputs of several."""
    out_of_line()
    cdef const Weights* weights = &p.weights
    cdef Panels to = Panels(panels, PANEL_BYTES, patch_size(p) * PANEL_BYTES)
    cdef Matrix source = Matrix(
        weights.data + group * weights.group_step + output * weights.output_step,
        weights.input_step, weights.output_step, weights.format,
    )
    cdef Py_ssize_t _group
    if p.inputs == 0:
        return
    if p.outputs == 1:
        source.column_step = weights.group_step
        pack_columns(gemm, p, to, source, groups)
        return
    for _group in range(groups):
        pack_columns(gemm, p, to, source, outputs)
        to.data += group_columns(p.outputs, real_format) // gemm.shape.panel * to.panel_step
        source.data += weights.group_step
