"""The kernels of sums, statistics, softmax, norms and attention."""

from math.convert cimport gather
from rows.kernels.attention cimport attend_tile
from rows.kernels.batches cimport batch_scratch
from rows.kernels.cumsum cimport cumsum_scratch, cumsum_tile
from rows.kernels.masks cimport find_span
from rows.kernels.normalise cimport normalise_scratch, normalise_tile
from rows.kernels.reduce cimport join_tile, reduce_scratch, reduce_tile, sum_segment
from rows.kernels.statistics cimport statistics_tile
from rows.kernels.workspace cimport attention_scratch
from rows.problem cimport CUMSUM, Vector, is_summed, reduces
from rows.tile cimport RowKernels, RowTile
from simd cimport real

cdef RowKernels table


cdef size_t row_scratch(const RowTile* largest) noexcept nogil:
    if is_summed(largest.problem.function):
        return reduce_scratch(largest)
    if reduces(largest.problem.function):
        return batch_scratch(largest)
    if largest.problem.function == CUMSUM:
        return cumsum_scratch(largest)
    return normalise_scratch(largest)


cdef void read_vector(void* reals, const Vector* source, Py_ssize_t length) noexcept nogil:
    gather(<real*>reals, source.data, source.step, length, source.format)


cdef extern const void* kernel_table() noexcept nogil:
    table.row_scratch = row_scratch
    table.read_vector = read_vector
    table.reduce = reduce_tile
    table.sum_segment = sum_segment
    table.join = join_tile
    table.statistics = statistics_tile
    table.cumsum = cumsum_tile
    table.normalise = normalise_tile
    table.attention_scratch = attention_scratch
    table.find_span = find_span
    table.attend = attend_tile
    return &table
