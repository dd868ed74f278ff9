# The forward pass. For each border: blend its cells into lines, then take samples from the lines.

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


cdef inline vec sample_of(
    const real* lines, Py_ssize_t pitch, const Tap* tap, Py_ssize_t lane
) noexcept nogil:
    cdef const real* line = lines + tap.line[lane] * pitch
    return blend(splat(tap.near[lane]), load(line), splat(tap.far[lane]), load(line + pitch))


cdef inline void pool_vectors(
    char* values, real* argmax, const real* lines, Py_ssize_t pitch, const Tap* taps,
    Py_ssize_t lane, Py_ssize_t pool_size, int vectors, bint keep_argmax,
) noexcept nogil:
    cdef vec best[GROUP]
    cdef vec winner[GROUP]
    cdef vec sample, index = splat(0)
    cdef Py_ssize_t i
    cdef int v
    for v in range(vectors):
        best[v] = sample_of(lines + v * LANES, pitch, taps, lane)
        winner[v] = index
    for i in range(1, pool_size + 1):
        index = index + splat(1)
        for v in range(vectors):
            sample = sample_of(lines + v * LANES, pitch, taps + i, lane)
            if keep_argmax:
                winner[v] = where(less(best[v], sample), index, winner[v])
            best[v] = maximum(sample, best[v])
    for v in range(vectors):
        store(values + v * sizeof(vec), best[v])
        if keep_argmax:
            store(argmax + v * LANES, winner[v])


cdef inline void pool_border(
    char* values, real* argmax, const Workspace* work, Py_ssize_t lane, Py_ssize_t pool_size,
    Py_ssize_t channels, Py_ssize_t pitch, bint keep_argmax,
) noexcept nogil:
    """Writes whole vectors."""
    cdef Py_ssize_t c = 0
    while c + (GROUP - 1) * LANES < channels:
        pool_vectors(
            values + c * sizeof(real), argmax + c, work.lines + c, pitch, work.taps, lane,
            pool_size, GROUP, keep_argmax,
        )
        c += GROUP * LANES
    while c < channels:
        pool_vectors(
            values + c * sizeof(real), argmax + c, work.lines + c, pitch, work.taps, lane,
            pool_size, 1, keep_argmax,
        )
        c += LANES


cdef void pool_any_border(
    char* values, real* argmax, const Workspace* work, Py_ssize_t lane, const Tile* tile
) noexcept nogil:
    cdef Py_ssize_t pool_size = tile.problem.pool_size
    if tile.problem.argmax.data == NULL:
        pool_border(values, argmax, work, lane, pool_size, tile.channels, work.pitch, False)
    else:
        pool_border(values, argmax, work, lane, pool_size, tile.channels, work.pitch, True)


cdef void start_tile(Workspace* work, Side* sides, const Tile* tile) noexcept nogil:
    lay_out(work, tile)
    describe_sides(sides, tile)
    load_boxes(work, tile, tile.first, tile.count)
    memset(work.lines, 0, ZERO_LINES * work.pitch * sizeof(real))


cdef void pool_batch(
    Workspace* work, const Side* sides, const Tile* tile, Py_ssize_t first, Py_ssize_t borders
) noexcept nogil:
    cdef Py_ssize_t pool_size = tile.problem.pool_size, full = GROUP * LANES, i, lane
    cdef char* values
    cdef real* argmax
    for i in range(borders):
        lane = <size_t>i % LANES
        if lane == 0:
            find_consecutive_taps(work, tile, first + i, first + borders)
        values, argmax = <char*>(work.values + i * work.pitch), work.argmax + i * work.pitch
        if tile.channels != full or work.pitch != full:
            blend_any_border(work, &sides[i & 3], lane, tile)
            pool_any_border(values, argmax, work, lane, tile)
            continue
        # The usual width, as a constant.
        blend_border(work, &sides[i & 3], lane, pool_size, full, full, True)
        if tile.problem.argmax.data == NULL:
            pool_border(values, argmax, work, lane, pool_size, full, full, False)
        else:
            pool_border(values, argmax, work, lane, pool_size, full, full, True)


cdef bint pool_packed_tile(const Tile* tile) noexcept nogil:
    """Takes the four sides of consecutive boxes together, as a planar output holds them."""
    cdef const BorderProblem* problem = tile.problem
    cdef Workspace work
    cdef Side sides[4]
    cdef Py_ssize_t batch, box, count
    start_tile(&work, sides, tile)
    cdef const uint64_t* order = batches_by_strip(&work, tile.count)
    for batch in range((tile.count + BATCH - 1) // BATCH):
        box = index_of(order[batch]) * BATCH
        count = min(tile.count - box, <Py_ssize_t>BATCH)
        pool_batch(&work, sides, tile, 4 * box, 4 * count)
        box += tile.first
        copy_boxes(write_block, tile, &problem.values, box, count, work.values, work.pitch)
        if problem.argmax.data != NULL:
            copy_boxes(write_block, tile, &problem.argmax, box, count, work.argmax, work.pitch)
        if interrupted(problem.watch):
            return False
    return True


cdef void write_border(
    const Tile* tile, const BorderValues* values, Py_ssize_t border, real* row
) noexcept nogil:
    cdef Block block = Block(NULL, values.format, 0, values.channel)
    copy_row(block, border_address(tile, values, border), row, tile.channels, True)


cdef void write_maxima(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t border
) noexcept nogil:
    cdef const BorderValues* values = &tile.problem.values
    if (
        values.format == real_format() and values.channel == sizeof(real)
        and tile.channels % LANES == 0
    ):
        pool_any_border(border_address(tile, values, border), work.argmax, work, lane, tile)
    else:
        pool_any_border(<char*>work.values, work.argmax, work, lane, tile)
        write_border(tile, values, border, work.values)
    if tile.problem.argmax.data != NULL:
        write_border(tile, &tile.problem.argmax, border, work.argmax)


cdef void write_samples(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t border
) noexcept nogil:
    cdef const BorderValues* values = &tile.problem.values
    cdef Block block = Block(
        border_address(tile, values, border), values.format, values.sample, values.channel
    )
    cdef Py_ssize_t samples = tile.problem.pool_size + 1, pitch = work.pitch, first = 0, rows, i, c
    while first < samples:
        rows = min(samples - first, <Py_ssize_t>BATCH_BORDERS)
        for i in range(rows):
            for c in range((tile.channels + LANES - 1) // LANES):
                store(
                    work.values + i * pitch + c * LANES,
                    sample_of(work.lines + c * LANES, pitch, work.taps + first + i, lane),
                )
        write_block(block, work.values, pitch, rows, tile.channels)
        block.data += rows * values.sample
        first += rows


cdef bint walk_borders(const Tile* tile, bint keep_samples) noexcept nogil:
    """Takes one border at a time. In a map read in place, those on one row or column are adjacent."""
    cdef Workspace work
    cdef Side sides[4]
    cdef ireal borders[LANES]
    cdef Py_ssize_t count = 4 * tile.count, i, lane
    start_tile(&work, sides, tile)
    cdef const uint64_t* order = borders_by_line(&work, count) if tile.slab == NULL else NULL
    for i in range(count):
        if i % LANES == 0:
            for lane in range(LANES):
                borders[lane] = min(i + lane, count - 1)
                if order != NULL:
                    borders[lane] = index_of(order[borders[lane]])
            find_taps(
                &work.spans, work.taps, work.boxes, borders, &work.limits, tile.problem.pool_size
            )
        lane = i % LANES
        blend_any_border(&work, &sides[borders[lane] & 3], lane, tile)
        if keep_samples:
            write_samples(&work, tile, lane, 4 * tile.first + borders[lane])
        else:
            write_maxima(&work, tile, lane, 4 * tile.first + borders[lane])
        if interrupted(tile.problem.watch):
            return False
    return True


cdef bint pack_tile(const Tile* tile) noexcept nogil:
    return copy_slab(read_block, tile, tile.first, tile.count)


cdef bint pool_tile(const Tile* tile) noexcept nogil:
    return walk_borders(tile, False) if tile.slab == NULL else pool_packed_tile(tile)


cdef bint sample_tile(const Tile* tile) noexcept nogil:
    return walk_borders(tile, True)
