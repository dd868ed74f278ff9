# The window: a copy of the cells of x that a tile's patches touch, with zeros for the padding.
#
# Along each axis it holds the runs that the plan's `Cut` describes. One run of every axis makes a
# sheet, and the sheets follow one another. Here a 3 x 3 kernel with a stride of 1 and a padding of
# 1 has a tile of 2 x 4 outputs, at the top of an image. Its one sheet has 4 x 6 cells:
#
#        0 0 0 0 0 0      The patch of every output has the same shape in memory. So one table
#        0 x x x x 0      gives the place of each output's first cell, and another the place of
#        0 x x x x 0      each term of the sum, counted from there.
#        0 x x x x 0

from conv.gate cimport copy_gated
from conv.job cimport ConvJob, ConvTile, Slide, SlideAxis, WindowSteps
from conv.problem cimport AXES, WIDTH, ConvAxis, ConvProblem, Image, channels_at_a_time
from gemm.block cimport Ahead
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at, transposed
from runtime.formats cimport item_size
from runtime.inlining cimport out_of_line
from tiling.arithmetic cimport ceil_div
from tiling.conv cimport CELLS, NONE, PLANES, TIGHT_CELLS, Cut, window_cells

# The cells of a run that lie inside x.
cdef struct Inside:
    Py_ssize_t first, count
    Py_ssize_t place, step  # in bytes of x

# A window, while some of its channels are filled in order of address.
cdef struct Filling:
    Matrix to  # with a row for each cell
    Py_ssize_t channels
    Py_ssize_t done  # in bytes
    bint clears  # the padding; otherwise it is there from the last time


cdef inline void lay_out_window(ConvJob* job) noexcept nogil:
    cdef WindowSteps* steps = &job.window
    cdef Py_ssize_t step = job.real_size
    cdef int axis
    steps.channel = job.plan.window_step
    if job.plan.window == NONE:
        steps.channel = job.problem.x.channel_step
        for axis in range(AXES):
            steps.cell[axis], steps.run[axis] = job.problem.axes[axis].x_step, 0
        return
    if job.plan.window == CELLS or job.plan.window == TIGHT_CELLS:
        steps.channel, step = job.real_size, job.plan.window_step
    for axis in reversed(range(AXES)):
        steps.cell[axis] = step
        step *= job.cuts[axis].length
    for axis in reversed(range(AXES)):
        steps.run[axis] = step
        step *= job.cuts[axis].runs


cdef inline Py_ssize_t tap_in_window(const ConvJob* job, int axis, Py_ssize_t tap) noexcept nogil:
    cdef const Cut* cut = &job.cuts[axis]
    if cut.runs == 1:
        return tap * cut.shift * job.window.cell[axis]
    return (
        tap % cut.runs * job.window.run[axis] + tap // cut.runs * cut.shift * job.window.cell[axis]
    )


cdef inline char* corner_in_x(
    const ConvJob* job, const ConvTile* tile, Py_ssize_t channel
) noexcept nogil:
    """For a convolution that reads no padding."""
    cdef const ConvProblem* p = &job.problem
    cdef char* corner = p.x.data + channel * p.x.channel_step
    cdef int axis
    for axis in range(AXES):
        corner += tile.first[axis] * p.axes[axis].stride * p.axes[axis].x_step
    return corner


cdef inline Inside inside_of(
    const ConvAxis* axis, const Cut* cut, Py_ssize_t output, Py_ssize_t run
) noexcept nogil:
    cdef Py_ssize_t start = output * axis.stride + run * axis.dilation - axis.padding
    cdef Py_ssize_t first = max(-start, 0), stop = max(axis.size - start, 0)
    if cut.step > 1:
        first, stop = ceil_div(first, cut.step), ceil_div(stop, cut.step)
    stop = min(stop, cut.length)
    if stop <= first or run >= axis.taps:
        return Inside(0, 0, 0, 0)
    return Inside(
        first, stop - first, (start + first * cut.step) * axis.x_step,
        axis.x_step * (cut.step if stop - first > 1 else 1),
    )


cdef inline void clear_up_to(const ConvJob* job, Filling* filling, Py_ssize_t stop) noexcept nogil:
    cdef Matrix to = filling.to
    cdef Py_ssize_t size = stop - filling.done
    if not filling.clears or size == 0:
        return
    to.data += filling.done
    if job.plan.window == PLANES:
        to = transposed(to)
        job.kernels.clear(&to, filling.channels, size // job.real_size)
    else:
        job.kernels.clear(&to, size // to.row_step, filling.channels)


cdef inline void copy_in(
    const ConvJob* job, Matrix to, Matrix source, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """May put zeros up to the end of a vector, where there is padding or a later row."""
    cdef Panels panels = Panels(to.data, to.row_step, PANEL_BYTES)
    if not job.kernels.copy(&to, &source, rows, columns):
        job.gemm.read(&panels, &source, rows, columns)


cdef inline void fill_row(
    const ConvJob* job, Filling* filling, Py_ssize_t place, Matrix source, Py_ssize_t cells
) noexcept nogil:
    cdef Matrix to = filling.to
    clear_up_to(job, filling, place)
    filling.done = place + cells * to.row_step
    to.data += place
    if job.plan.window == PLANES:
        copy_in(job, transposed(to), transposed(source), filling.channels, cells)
    elif job.problem.gate.data != NULL:
        copy_gated(job, to, source, cells)
    else:
        copy_in(job, to, source, cells, filling.channels)


cdef inline void fill_sheet(
    const ConvJob* job, Filling* filling, Py_ssize_t sheet, const Inside* inside, char* x
) noexcept nogil:
    cdef const Py_ssize_t* steps = &job.window.cell[0]
    cdef Matrix source = Matrix(
        x, inside[WIDTH].step, job.problem.x.channel_step, job.problem.x.format
    )
    cdef Py_ssize_t i, j, k
    cdef int axis
    for axis in range(AXES):
        x += inside[axis].place
        sheet += inside[axis].first * steps[axis]
    for i in range(inside[0].count if inside[WIDTH].count else 0):
        for j in range(inside[1].count):
            for k in range(inside[2].count):
                source.data = x + i * inside[0].step + j * inside[1].step + k * inside[2].step
                fill_row(
                    job, filling, sheet + i * steps[0] + j * steps[1] + k * steps[2], source,
                    inside[WIDTH].count,
                )


cdef inline void fill_channels(
    const ConvJob* job, Filling* filling, const ConvTile* tile, char* x
) noexcept nogil:
    cdef const ConvAxis* axes = &job.problem.axes[0]
    cdef const Cut* cuts = job.cuts
    cdef Inside inside[AXES]
    cdef Py_ssize_t sheet = 0, i, j, k
    inside[0] = inside_of(&axes[0], &cuts[0], tile.first[0], 0)
    for i in range(cuts[1].runs):
        inside[1] = inside_of(&axes[1], &cuts[1], tile.first[1], i)
        for j in range(cuts[2].runs):
            inside[2] = inside_of(&axes[2], &cuts[2], tile.first[2], j)
            for k in range(cuts[WIDTH].runs):
                inside[WIDTH] = inside_of(&axes[WIDTH], &cuts[WIDTH], tile.first[WIDTH], k)
                fill_sheet(job, filling, sheet, inside, x)
                sheet += job.window.run[WIDTH]
    # The last vector of a plane runs past its cells, and stale subnormals there would be slow.
    clear_up_to(job, filling, job.window.channel if job.plan.window == PLANES else sheet)


cdef inline SlideAxis slide_along(const ConvJob* job, const ConvTile* tile, int i) noexcept nogil:
    """The tile's outputs along an axis of x."""
    cdef const ConvAxis* axis = &job.problem.axes[i]
    return SlideAxis(
        tile.count[i], axis.taps, axis.stride, axis.dilation,
        tile.first[i] * axis.stride - axis.padding, axis.size, axis.x_step,
    )


cdef inline Py_ssize_t narrow_to_reach(SlideAxis* axis, const Cut* cut) noexcept nogil:
    """Keeps only the cells that a tile reads, and returns the place in x of the first."""
    cdef Py_ssize_t start = min(max(axis.first, 0), axis.size)
    axis.size = max(min(axis.first + cut.length, axis.size) - start, 0)
    axis.first -= start
    return start * axis.step


cdef inline void copy_plane(
    const ConvJob* job, char* window, char* x, Slide* slide, Py_ssize_t channels
) noexcept nogil:
    """The sliding kernel needs no zeros in its window, so whole rows of x are copied as one run.

    `slide` then describes the copy.
    """
    cdef const Image* image = &job.problem.x
    cdef Matrix to = Matrix(window, job.plan.window_step, job.real_size, job.real_format)
    cdef Matrix source = Matrix(x, slide.across.step, image.channel_step, image.format)
    cdef Py_ssize_t most = channels_at_a_time(image, channels), done = 0, rows, cells, row
    cdef Matrix run
    source.data += narrow_to_reach(&slide.down, &job.cuts[WIDTH - 1])
    source.data += narrow_to_reach(&slide.across, &job.cuts[WIDTH])
    rows, cells = slide.down.size, slide.across.size
    if slide.down.step == cells * slide.across.step:
        rows, cells = 1, rows * cells
    while done < channels and cells:
        for row in range(rows):
            run = starting_at(source, 0, done)
            run.data += row * slide.down.step
            copy_in(job, starting_at(to, row * cells, done), run, cells, min(most, channels - done))
        done += most
    slide.down.step, slide.across.step = slide.across.size * to.row_step, to.row_step


cdef inline void fill_window(
    const ConvJob* job, char* window, const ConvTile* tile, Py_ssize_t channel, Py_ssize_t channels,
    bint clears,
) noexcept nogil:
    out_of_line()
    cdef const ConvProblem* p = &job.problem
    cdef Py_ssize_t step = p.x.channel_step, done = 0
    cdef Py_ssize_t most = channels_at_a_time(&p.x, channels)
    cdef Matrix to = Matrix(window, job.window.cell[WIDTH], job.window.channel, job.real_format)
    cdef Filling filling
    while done < channels:
        filling = Filling(to, min(most, channels - done), 0, clears)
        filling.to.data += done * to.column_step
        fill_channels(job, &filling, tile, p.x.data + (channel + done) * step)
        done += most


cdef inline void clear_spare_lanes(
    const ConvJob* job, char* window, Py_ssize_t channels
) noexcept nogil:
    """The depthwise kernel multiplies those past the last channel too."""
    cdef Matrix to = Matrix(
        window + channels * job.real_size, job.plan.window_step, job.real_size, job.real_format
    )
    job.kernels.clear(&to, window_cells(job.plan.cuts), -channels & (job.gemm.shape.lanes - 1))


cdef inline Ahead source_of(
    const ConvJob* job, const ConvTile* tile, Py_ssize_t channel, Py_ssize_t channels
) noexcept nogil:
    """The memory that a tile will read, if that is in long runs with few gaps."""
    cdef const ConvProblem* p = &job.problem
    cdef Py_ssize_t size = item_size(p.x.format), first, last
    cdef Ahead ahead = Ahead(p.x.data + channel * p.x.channel_step, 1, channels * size, 0)
    cdef const ConvAxis* axis
    cdef int i
    if p.x.channel_step != size:
        ahead.runs, ahead.length, ahead.step = channels, size, p.x.channel_step
    for i in range(AXES):
        axis = &p.axes[i]
        first = tile.first[i] * axis.stride - axis.padding
        last = first + (tile.count[i] - 1) * axis.stride + (axis.taps - 1) * axis.dilation
        first, last = max(first, 0), min(last, axis.size - 1)
        if last < first or axis.x_step < 0:
            return Ahead(NULL, 0, 0, 0)
        ahead.start += first * axis.x_step
        ahead.length += (last - first) * axis.x_step
    if <double>ahead.runs * ahead.length > 4.0 * window_cells(job.plan.cuts) * channels * size:
        ahead.runs = 0
    return ahead
