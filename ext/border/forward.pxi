# The forward pass: walks a tile's borders, and for each blends its lines and takes its samples.

cdef enum:
    LOOKAHEAD = 16  # borders, which take about as long as several cells do to arrive


cdef void start_tile(Workspace* work, Side* sides, const Tile* tile) noexcept nogil:
    lay_out(work, tile)
    describe_sides(sides, tile)
    load_boxes(work, tile, tile.first, tile.count)
    memset(work.lines, 0, ZERO_LINES * work.pitch * sizeof(real))


cdef void pool_batch(
    Workspace* work, const Side* sides, const Tile* tile, Py_ssize_t first, Py_ssize_t borders
) noexcept nogil:
    cdef const BorderProblem* problem = tile.problem
    cdef Py_ssize_t full = GROUP * LANES, i, lane, next_lane
    cdef char* values
    cdef real* argmax
    cdef const Side* next_side
    cdef Ahead ahead
    for i in range(borders):
        lane = <size_t>i % LANES
        if lane == 0:
            find_consecutive_taps(work, tile, first + i, first + borders)
        values, argmax = <char*>(work.values + i * work.pitch), work.argmax + i * work.pitch
        next_lane = min(lane + 1, <Py_ssize_t>LANES - 1)
        next_side = &sides[(i + next_lane - lane) & 3]
        ahead.cells[0] = (
            next_side.data + <Py_ssize_t>work.spans.fixed_cell[next_lane] * next_side.across
            + <Py_ssize_t>work.spans.first[next_lane] * next_side.along
        )
        ahead.cells[1], ahead.channel = ahead.cells[0] + next_side.across, sizeof(real)
        if tile.channels == full and work.pitch == full:  # the usual width, as a constant
            blend_border(work, &sides[i & 3], lane, problem.pool_size, full, full, True)
            pool_border(values, argmax, work, lane, problem, full, full, ahead, next_side.along)
        else:
            blend_any_border(work, &sides[i & 3], lane, tile)
            pool_any_border(values, argmax, work, lane, tile, &ahead)


cdef bint pool_packed_tile(const Tile* tile) noexcept nogil:
    """Takes the four sides of consecutive boxes together, as a planar output holds them."""
    cdef const BorderProblem* problem = tile.problem
    cdef Workspace work
    cdef Side sides[4]
    cdef Py_ssize_t done = 0, box, count
    start_tile(&work, sides, tile)
    while done < tile.count and not interrupted(problem.watch):
        box, count = tile.first + done, min(tile.count - done, <Py_ssize_t>BATCH)
        pool_batch(&work, sides, tile, 4 * done, 4 * count)
        copy_boxes(write_block, tile, &problem.values, box, count, work.values, work.pitch)
        if problem.argmax.data != NULL:
            copy_boxes(write_block, tile, &problem.argmax, box, count, work.argmax, work.pitch)
        done += count
    return done == tile.count


cdef void write_border(
    const Tile* tile, const BorderValues* values, Py_ssize_t border, real* row
) noexcept nogil:
    cdef Block block = Block(NULL, values.format, 0, values.channel)
    copy_row(block, border_address(tile, values, border), row, tile.channels, True)


cdef void write_maxima(
    const Workspace* work, const Tile* tile, Py_ssize_t lane, Py_ssize_t border, const Ahead* ahead
) noexcept nogil:
    cdef const BorderValues* values = &tile.problem.values
    if (
        values.format == real_format() and values.channel == sizeof(real)
        and tile.channels % LANES == 0
    ):
        pool_any_border(border_address(tile, values, border), work.argmax, work, lane, tile, ahead)
    else:
        pool_any_border(<char*>work.values, work.argmax, work, lane, tile, ahead)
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


cdef inline void look_ahead(
    Ahead* ahead, const Workspace* work, const Side* sides, const Tile* tile, const uint64_t* order
) noexcept nogil:
    """At where the next result goes, and the newest cell that a later border will read."""
    cdef Py_ssize_t later = border_of(order[LOOKAHEAD])
    cdef const Side* side = &sides[later & 3]
    ahead.cells[0] = border_address(
        tile, &tile.problem.values, 4 * tile.first + border_of(order[1])
    )
    ahead.cells[1] = (
        side.data + (key_cell(work.boxes[later ^ 1]) + 1) * side.across
        + (key_cell(max(work.boxes[later], work.boxes[later ^ 2])) + 1) * side.along
    )
    ahead.channel = side.channel


cdef bint walk_borders(const Tile* tile, bint keep_samples) noexcept nogil:
    """Takes one border at a time, in the order that suits a map read in place."""
    cdef Workspace work
    cdef Side sides[4]
    cdef ireal borders[LANES]
    cdef Ahead ahead
    cdef Py_ssize_t count = 4 * tile.count, i, lane
    start_tile(&work, sides, tile)
    ahead.cells[0] = ahead.cells[1] = tile.scratch
    ahead.channel = 0
    cdef const uint64_t* order = ordered_borders(&work, count) if tile.slab == NULL else NULL
    for i in range(count):
        if i % LANES == 0:
            for lane in range(LANES):
                borders[lane] = min(i + lane, count - 1)
                if order != NULL:
                    borders[lane] = border_of(order[borders[lane]])
            find_taps(
                &work.spans, work.taps, work.boxes, borders, &work.limits, tile.problem.pool_size
            )
        lane = i % LANES
        blend_any_border(&work, &sides[borders[lane] & 3], lane, tile)
        if keep_samples:
            write_samples(&work, tile, lane, 4 * tile.first + borders[lane])
        else:
            if i + LOOKAHEAD < count:
                look_ahead(&ahead, &work, sides, tile, order + i)
            write_maxima(&work, tile, lane, 4 * tile.first + borders[lane], &ahead)
        if interrupted(tile.problem.watch):
            return False
    return True


cdef bint pack_tile(const Tile* tile) noexcept nogil:
    return copy_slab(read_block, tile, tile.first, tile.count)


cdef bint pool_tile(const Tile* tile) noexcept nogil:
    return walk_borders(tile, False) if tile.slab == NULL else pool_packed_tile(tile)


cdef bint sample_tile(const Tile* tile) noexcept nogil:
    return walk_borders(tile, True)
