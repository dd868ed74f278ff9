# Applies an epilogue to outputs that have just been stored.

from conv.epilogue cimport CLAMP, HARDSIGMOID, HARDSWISH, NO_RAMP, Ending, Ramp
from gemm.job cimport activate
from maps.kernels.affine cimport Affine, affine_in, from_channel, normalised
from math.convert cimport bytes_of, load_some, real_format, store_some
from math.matrix cimport Matrix, starting_at
from runtime.inlining cimport out_of_line
from simd cimport LANES, load, maximum, minimum, prefetch_far, splat, vec

# The steps of an epilogue, for vectors that have the same channels in their lanes.
cdef struct Steps:
    bint normalises, adds
    vec centre, scale, shift, low, high
    Py_ssize_t to_residual
    Py_ssize_t to_later  # the strip after the next, which a shallow layer would wait for


cdef inline vec clamp(vec v, vec low, vec high) noexcept nogil:
    """As in PyTorch, NaN stays, and so does a zero that meets a limit of the other sign."""
    return minimum(high, maximum(low, v))


cdef inline vec ramped(Ramp ramp, vec v, const Steps* steps) noexcept nogil:
    cdef vec gate = clamp(v + splat(3), splat(0), splat(6))
    if ramp == HARDSWISH:
        return v * gate / splat(6)
    if ramp == HARDSIGMOID:
        return gate / splat(6)
    return clamp(v, steps.low, steps.high) if ramp == CLAMP else v


cdef inline void end_vectors(
    Ramp ramp, const Steps* steps, char* out, Py_ssize_t step, Py_ssize_t count, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t _i
    cdef vec v
    for _i in range(count):
        prefetch_far(out + steps.to_later)
        v = load_some(real_format(), out, lanes)
        if steps.normalises:
            v = normalised(v, splat(1), steps.centre, steps.scale, steps.shift)
        if steps.adds:
            prefetch_far(out + steps.to_later + steps.to_residual)
            v = v + load_some(real_format(), out + steps.to_residual, lanes)
        store_some(real_format(), out, ramped(ramp, v, steps), lanes)
        out += step


cdef inline void end_matrix(
    Ramp ramp, const Ending* ending, Matrix out, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    cdef Affine a = Affine(NULL, NULL, NULL, NULL)
    cdef Py_ssize_t whole = columns // LANES, tail = columns % LANES, at
    cdef char* run
    cdef Steps steps
    steps.normalises, steps.adds = ending.affine != NULL, ending.epilogue.residual != NULL
    steps.centre = steps.scale = steps.shift = splat(0)
    steps.low, steps.high = splat(ending.epilogue.low), splat(ending.epilogue.high)
    steps.to_residual, steps.to_later = ending.to_residual, 2 * rows * out.row_step
    if steps.normalises:
        a = from_channel(affine_in(ending.affine, ending.channels), ending.channel)
    if ending.rows_are_pixels:
        for at from 0 <= at < columns by LANES:
            if steps.normalises:
                steps.centre, steps.scale = load(a.centres + at), load(a.scales + at)
                steps.shift = load(a.shifts + at)
            if at + LANES <= columns:
                end_vectors(ramp, &steps, out.data + bytes_of(at), out.row_step, rows, LANES)
            else:
                end_vectors(ramp, &steps, out.data + bytes_of(at), out.row_step, rows, tail)
        return
    for at in range(row, row + rows):
        if steps.normalises:
            steps.centre, steps.scale = splat(a.centres[at]), splat(a.scales[at])
            steps.shift = splat(a.shifts[at])
        run = out.data + (at - row) * out.row_step
        end_vectors(ramp, &steps, run, sizeof(vec), whole, LANES)
        end_vectors(ramp, &steps, run + whole * sizeof(vec), 0, tail > 0, tail)


cdef inline void end_rows(
    const Ending* ending, const Matrix* block, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """Some contiguous rows of a block of outputs."""
    out_of_line()
    cdef Matrix out = starting_at(block[0], row, 0)
    cdef Ramp ramp = ending.epilogue.ramp
    if sizeof(float) * LANES != sizeof(vec):  # only float32 has epilogues
        return
    if ramp == CLAMP:
        end_matrix(CLAMP, ending, out, row, rows, columns)
    elif ramp == HARDSIGMOID:
        end_matrix(HARDSIGMOID, ending, out, row, rows, columns)
    elif ramp == HARDSWISH:
        end_matrix(HARDSWISH, ending, out, row, rows, columns)
    elif ending.affine != NULL or ending.epilogue.residual != NULL:
        end_matrix(NO_RAMP, ending, out, row, rows, columns)
    if ending.function != NULL:
        activate(ending.function, &out, rows, columns)
