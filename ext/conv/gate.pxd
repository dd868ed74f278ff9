# A gate has a factor for each channel of each image of x, as in squeeze-and-excitation. The
# products are rounded as they are copied to the window, so the bits are those of multiplying first.

from conv.job cimport ConvJob
from conv.problem cimport Gate
from math.matrix cimport Matrix, starting_at
from tiling.arithmetic cimport ceil_div


cdef inline void copy_gated(
    const ConvJob* job, Matrix to, Matrix source, Py_ssize_t cells
) noexcept nogil:
    """A run of cells may go on from one image to the next."""
    cdef const Gate* gate = &job.problem.gate
    cdef Py_ssize_t place, image, count
    while cells:
        place = source.data - job.problem.x.data
        image, count = place // gate.image_bytes, 1
        if cells > 1:
            count = min(cells, ceil_div((image + 1) * gate.image_bytes - place, source.row_step))
        job.kernels.scale(&to, &source, gate.data + image * gate.step, count, job.problem.inputs)
        to, source = starting_at(to, count, 0), starting_at(source, count, 0)
        cells -= count
