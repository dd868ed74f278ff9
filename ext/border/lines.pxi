# Blends the cells along one border into lines. This is the forward pass's only reader of the map.

cdef extern from *:
    """
    /* Each of these vectors keeps its own maximum, so that none waits for another. */
    #define GROUP (128 / VECTOR_BYTES)
    """
    enum: GROUP

# A slab, packed or in place, as the borders of one side see it.
cdef struct Side:
    const char* data
    Format format
    Py_ssize_t along, across, channel  # strides
    Py_ssize_t last_along, last_across  # cells


cdef void describe_sides(Side* sides, const Tile* tile) noexcept nogil:
    cdef const BorderProblem* problem = tile.problem
    cdef FeatureMap source = problem.features
    cdef Py_ssize_t side, side_stride = problem.channels * source.channel
    if tile.slab == NULL:
        source.data += tile.image * source.image + tile.channel * source.channel
    else:
        source.data, source.format, source.channel = tile.slab, real_format(), sizeof(real)
        source.column = tile.channel_block * sizeof(real)
        source.row = tile.row_pixels * source.column
        side_stride = slab_side(tile) * sizeof(real)
    if tile.channels == 1:
        source.channel = item_size(source.format)
    for side in range(4):
        sides[side] = Side(
            source.data + side * side_stride, source.format,
            source.row if side & 1 else source.column, source.column if side & 1 else source.row,
            source.channel,
            (problem.height if side & 1 else problem.width) - 1,
            (problem.width if side & 1 else problem.height) - 1,
        )


cdef inline vec blend(vec near_weight, vec near, vec far_weight, vec far) noexcept nogil:
    """The one formula. Unlike near + t * (far - near), it cannot overflow."""
    return fma(far_weight, far, near_weight * near)


cdef inline void blend_line(
    real* line, const char* near, const char* far, vec far_weight, Py_ssize_t channels,
    Format format,
) noexcept nogil:
    cdef vec near_weight = splat(1) - far_weight
    cdef Py_ssize_t size = item_size(format), c = 0, _vector
    while c + GROUP * LANES <= channels:
        for _vector in range(GROUP):
            store(line + c, blend(
                near_weight, load_as(format, near + c * size),
                far_weight, load_as(format, far + c * size),
            ))
            c += LANES
    while c + LANES <= channels:
        store(line + c, blend(
            near_weight, load_as(format, near + c * size),
            far_weight, load_as(format, far + c * size),
        ))
        c += LANES
    if c < channels:
        store(line + c, blend(
            near_weight, load_first_as(format, near + c * size, channels - c),
            far_weight, load_first_as(format, far + c * size, channels - c),
        ))


cdef void blend_converted_line(
    real* line, const char* near, const char* far, real far_weight, Py_ssize_t channels,
    const Side* side, const Workspace* work,
) noexcept nogil:
    cdef real* far_cell = work.cells + work.pitch
    if side.format == FLOAT16 and side.channel == 2:
        blend_line(line, near, far, splat(far_weight), channels, FLOAT16)
    elif side.format == BFLOAT16 and side.channel == 2:
        blend_line(line, near, far, splat(far_weight), channels, BFLOAT16)
    else:
        gather(work.cells, near, side.channel, channels, side.format)
        gather(far_cell, far, side.channel, channels, side.format)
        blend_line(
            line, <char*>work.cells, <char*>far_cell, splat(far_weight), channels, real_format()
        )


cdef inline void blend_cells(
    real* line, Py_ssize_t cell, Py_ssize_t count, const Workspace* work, const Side* side,
    Py_ssize_t lane, Py_ssize_t channels, Py_ssize_t pitch, bint plain,
) noexcept nogil:
    """Past the edge of the map, where the weight is 0, the last cell stands for the next."""
    cdef Py_ssize_t fixed = <Py_ssize_t>work.spans.fixed_cell[lane], along = side.along, i
    cdef Py_ssize_t across = side.across if fixed < side.last_across else 0
    cdef Py_ssize_t steps = side.last_along - cell
    cdef const char* near = side.data + fixed * side.across + cell * along
    cdef real far_weight = work.spans.fixed_far[lane]
    for i in range(count):
        if plain:
            blend_line(line, near, near + across, splat(far_weight), channels, real_format())
        else:
            blend_converted_line(line, near, near + across, far_weight, channels, side, work)
        line += pitch
        near += along if i < steps else 0


cdef inline void blend_border(
    const Workspace* work, const Side* side, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t channels, Py_ssize_t pitch, bint plain,
) noexcept nogil:
    """`plain` says that the channels are adjacent reals."""
    cdef Py_ssize_t i
    if not work.spans.sparse >> lane & 1:
        blend_cells(
            work.lines + ZERO_LINES * pitch, <Py_ssize_t>work.spans.first[lane],
            <Py_ssize_t>work.spans.cells[lane], work, side, lane, channels, pitch, plain,
        )
        return
    for i in range(pool_size + 1):
        if work.taps[i].line[lane]:
            blend_cells(
                work.lines + work.taps[i].line[lane] * pitch, <Py_ssize_t>work.taps[i].cell[lane],
                2, work, side, lane, channels, pitch, plain,
            )


cdef void blend_any_border(
    const Workspace* work, const Side* side, Py_ssize_t lane, const Tile* tile
) noexcept nogil:
    if side.format == real_format() and side.channel == sizeof(real):
        blend_border(work, side, lane, tile.problem.pool_size, tile.channels, work.pitch, True)
    else:
        blend_border(work, side, lane, tile.problem.pool_size, tile.channels, work.pitch, False)
