# Writes a tile's sums to out, when the kernels could not store them there themselves.

from conv.epilogue cimport Ending
from conv.job cimport ConvJob
from conv.problem cimport AXES, WIDTH, ConvAxis, channels_at_a_time
from math.matrix cimport Matrix, starting_at, transposed
from tiling.conv cimport PIXELS


cdef inline Py_ssize_t join_rows(const ConvJob* job, Py_ssize_t* counts) noexcept nogil:
    """Takes the axes along which both out and the sums are one run, and returns its length."""
    cdef const ConvAxis* axes = &job.problem.axes[0]
    cdef Py_ssize_t run = 1
    cdef int axis
    for axis in reversed(range(AXES)):
        if counts[axis] > 1 and (
            job.pixel_steps[axis] != run or axes[axis].out_step != run * axes[WIDTH].out_step
        ):
            break
        run *= counts[axis]
        counts[axis] = 1
    return run


cdef inline void write_run(
    const ConvJob* job, Matrix out, Matrix sums, Py_ssize_t pixels, Py_ssize_t channels
) noexcept nogil:
    cdef Matrix turned_out = transposed(out), turned_sums = transposed(sums)
    if out.format == job.real_format:
        if out.row_step == job.real_size:
            job.kernels.copy(&turned_out, &turned_sums, channels, pixels)
        elif out.column_step == job.real_size:
            job.kernels.copy(&out, &sums, pixels, channels)
        else:
            job.kernels.scatter(&turned_out, &turned_sums, channels, pixels)
    elif job.plan.form == PIXELS:
        job.gemm.write(&turned_out, &turned_sums, channels, pixels)
    else:
        job.gemm.write(&out, &sums, pixels, channels)


cdef inline void end_run(
    const ConvJob* job, Ending ending, Matrix out, Py_ssize_t pixels, Py_ssize_t channel,
    Py_ssize_t channels,
) noexcept nogil:
    cdef Matrix column
    cdef Py_ssize_t _pixel
    ending.channel, ending.rows_are_pixels = channel, out.column_step == job.real_size
    if ending.rows_are_pixels:
        job.kernels.end_rows(&ending, &out, 0, pixels, channels)
    elif out.row_step == job.real_size:
        out = transposed(out)
        job.kernels.end_rows(&ending, &out, 0, channels, pixels)
    else:  # a row of one element is contiguous
        for _pixel in range(pixels):
            column = Matrix(out.data, out.column_step, job.real_size, out.format)
            job.kernels.end_rows(&ending, &column, 0, channels, 1)
            out.data += out.row_step


cdef inline void write_tile(
    const ConvJob* job, const Ending* ending, Matrix out, Matrix sums, const Py_ssize_t* counts,
    Py_ssize_t run, Py_ssize_t channel, Py_ssize_t channels,
) noexcept nogil:
    cdef const ConvAxis* axes = &job.problem.axes[0]
    cdef const Py_ssize_t* steps = &job.pixel_steps[0]
    cdef Py_ssize_t most = channels_at_a_time(&job.problem.out, channels)
    cdef Py_ssize_t done = 0, count, i, j, k
    cdef Matrix to
    while done < channels:
        count = min(most, channels - done)
        for i in range(counts[0]):
            for j in range(counts[1]):
                for k in range(counts[2]):
                    to = starting_at(out, 0, done)
                    to.data += i * axes[0].out_step + j * axes[1].out_step + k * axes[2].out_step
                    write_run(
                        job, to,
                        starting_at(sums, i * steps[0] + j * steps[1] + k * steps[2], done), run,
                        count,
                    )
                    if ending.epilogue != NULL:
                        end_run(job, ending[0], to, run, channel + done, count)
        done += most
