# Depthwise convolution for the usual kernels, whose taps are adjacent along the width.
#
# A few neighbouring outputs share most of their inputs. So each input of a row is loaded once, and
# goes to every output that has a tap on it. An output still takes its taps in order.

from conv.epilogue cimport Ending
from conv.job cimport Slide, SlideAxis
from conv.kernels.ending cimport end_rows
from gemm.block cimport Block
from gemm.kernels.finish cimport finish_vector
from math.convert cimport bytes_of, real_format
from math.copy cimport panel_offset
from math.matrix cimport PANEL_BYTES
from runtime.inlining cimport out_of_line
from simd cimport LANES, fma, keep_order, load, load_first, opaque, splat, vec
from tiling.conv cimport MOST_SLIDING_TAPS, SLIDING_OUTPUTS

# One row of taps, as it passes over the cells of a strip.
cdef struct TapRow:
    vec weights[MOST_SLIDING_TAPS]
    const char* cell
    Py_ssize_t step, channels
    unsigned inside  # bit j says whether cell j exists; the others are zeros


cdef inline void add_cell(vec* sums, TapRow* row, int j, int taps, int stride) noexcept nogil:
    cdef vec value = splat(0)
    cdef int i
    if j >= (SLIDING_OUTPUTS - 1) * stride + taps:
        return
    if row.inside >> j & 1:
        value = load_first(row.cell, row.channels) if sizeof(vec) == 64 else load(row.cell)
    for i in range(SLIDING_OUTPUTS):
        if 0 <= j - i * stride < taps:
            sums[i] = fma(value, row.weights[j - i * stride], sums[i])
    row.cell = opaque(row.cell + row.step)


cdef inline void add_cells(vec* sums, TapRow* row, int j, int taps, int stride) noexcept nogil:
    """Five. The compiler would not unroll a loop this long."""
    add_cell(sums, row, j, taps, stride)
    add_cell(sums, row, j + 1, taps, stride)
    add_cell(sums, row, j + 2, taps, stride)
    add_cell(sums, row, j + 3, taps, stride)
    add_cell(sums, row, j + 4, taps, stride)


cdef inline void add_row(
    vec* sums, const char* cell, Py_ssize_t step, const char* weights, unsigned inside,
    Py_ssize_t channels, int taps, int stride,
) noexcept nogil:
    cdef TapRow row
    cdef int i
    row.cell, row.step, row.channels, row.inside = cell, step, channels, inside
    for i in range(taps):
        row.weights[i] = load(weights + i * PANEL_BYTES)
        keep_order()  # or this may become a memcpy
    add_cells(sums, &row, 0, taps, stride)
    add_cells(sums, &row, 5, taps, stride)
    add_cells(sums, &row, 10, taps, stride)
    add_cells(sums, &row, 15, taps, stride)


cdef inline void finish_some(
    const Block* block, const vec* sums, Py_ssize_t count, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    out_of_line()
    cdef vec sum
    cdef Py_ssize_t i
    for i in range(count):
        sum = sums[i]
        finish_vector(block, &sum, 1, row + i, column)


cdef inline void slide_strip(
    const Block* block, const Slide* slide, Py_ssize_t y, Py_ssize_t x, int taps, int stride
) noexcept nogil:
    cdef const SlideAxis* down = &slide.down
    cdef const SlideAxis* across = &slide.across
    cdef Py_ssize_t cells = (SLIDING_OUTPUTS - 1) * stride + taps, first = across.first + x * stride
    cdef Py_ssize_t start = min(max(-first, 0), cells)
    cdef Py_ssize_t stop = min(max(across.size - first, start), cells)
    cdef Py_ssize_t column = 0, row, tap, channels
    cdef unsigned inside = (1 << stop) - (1 << start), every = (1 << cells) - 1
    cdef const char* corner = block.a.data + (first * across.step if inside else 0)
    cdef const char* weights
    cdef const char* cell
    cdef vec sums[SLIDING_OUTPUTS]
    cdef vec last[SLIDING_OUTPUTS]
    cdef int i
    while column < block.columns:
        weights = block.b.data + panel_offset(column, block.panel_step, real_format())
        channels = min(block.columns - column, <Py_ssize_t>LANES)
        for i in range(SLIDING_OUTPUTS):
            sums[i] = splat(0)
            keep_order()  # or this may become a memset, and the sums then stay in memory
        for tap in range(down.taps):
            row = down.first + y * down.stride + tap * down.dilation
            if <size_t>row >= <size_t>down.size:
                add_row(sums, corner, 0, weights, 0, channels, taps, stride)
            else:
                cell = corner + row * down.step + bytes_of(column)
                if inside == every:
                    add_row(sums, cell, across.step, weights, every, channels, taps, stride)
                else:
                    add_row(sums, cell, across.step, weights, inside, channels, taps, stride)
            weights += taps * PANEL_BYTES
        if across.outputs - x >= SLIDING_OUTPUTS:
            finish_vector(block, sums, SLIDING_OUTPUTS, y * across.outputs + x, column)
        else:
            for i in range(SLIDING_OUTPUTS):
                last[i] = sums[i]
            finish_some(block, last, across.outputs - x, y * across.outputs + x, column)
        column += LANES


cdef inline void slide_rows(
    const Block* block, const Slide* slide, const Ending* ending, int taps, int stride
) noexcept nogil:
    cdef Py_ssize_t y, x
    for y in range(slide.down.outputs):
        x = 0
        while x < slide.across.outputs:
            slide_strip(block, slide, y, x, taps, stride)
            if ending != NULL:
                end_rows(
                    ending, &block.out, y * slide.across.outputs + x,
                    min(slide.across.outputs - x, <Py_ssize_t>SLIDING_OUTPUTS), block.columns,
                )
            x += SLIDING_OUTPUTS


cdef inline void multiply_sliding(
    const Block* block, const Slide* slide, const Ending* ending
) noexcept nogil:
    cdef Py_ssize_t taps = slide.across.taps, stride = slide.across.stride
    if taps == 3 and stride == 1:
        slide_rows(block, slide, ending, 3, 1)
    elif taps == 3:
        slide_rows(block, slide, ending, 3, 2)
    elif taps == 5 and stride == 1:
        slide_rows(block, slide, ending, 5, 1)
    elif taps == 5:
        slide_rows(block, slide, ending, 5, 2)
    else:
        slide_rows(block, slide, ending, 7, 1)
