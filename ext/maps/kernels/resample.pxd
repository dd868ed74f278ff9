# Pooling and resizing. The windows are separable, so a line of the result takes two steps:
#
# 1. The rows of x that it reads are combined into one, in order of depth and then of height.
# 2. Each of its pixels combines some cells of that row, from left to right.
#
# In the second step the lanes hold a pixel's channels, if those are side by side. Otherwise they
# hold LANES lines, which are transposed on the way in and out. The arithmetic is the same.

from libc.math cimport INFINITY

from maps.problem cimport (
    ADAPTIVE_AVERAGE_POOL, AVERAGE_POOL, LINEAR, ResampledAxis, ResampleProblem, Rule,
)
from maps.tile cimport ResampleTile, Taps
from math.convert cimport bytes_of, gather, real_format, scatter, store_some
from runtime.formats cimport Format
from runtime.inlining cimport out_of_line
from simd cimport (
    LANES, equal, fma, load, load_first, load_transposed, maximum, real, splat, store, vec, where,
)
from tiling.arithmetic cimport round_up

cdef enum:
    TOGETHER = 4  # vectors that share one walk over a window

cdef enum Combination:
    LARGEST  # or NaN, if any is. Of one cell, it is a copy.
    AVERAGE
    WEIGHTED

# Where a line is. If pixels have their channels side by side, `channel` stays 0.
cdef struct LinePlace:
    Py_ssize_t image, channel, depth, row

# A core's scratch. Rows and results have one line if channels are in the lanes, or else LANES.
cdef struct Room:
    Py_ssize_t row_pitch, result_pitch
    real* staged  # a row of x that had to be converted
    real* rows  # after step 1
    real* results  # if they have to be converted
    real* columns  # the rows, transposed


cdef inline Room room_of(const ResampleTile* tile) noexcept nogil:
    """A row has a spare vector, since the last pixel's channels are read in whole vectors."""
    cdef Py_ssize_t lines = LANES if tile.channels == 1 else 1
    cdef Room room
    room.row_pitch = round_up(tile.cells.count * tile.channels, LANES) + LANES
    room.result_pitch = round_up(tile.columns.count * tile.channels, LANES)
    room.staged = <real*>tile.scratch
    room.rows = room.staged + room.row_pitch
    room.results = room.rows + lines * room.row_pitch
    room.columns = room.results + lines * room.result_pitch
    return room


cdef inline size_t resample_scratch(const ResampleTile* largest) noexcept nogil:
    cdef Py_ssize_t row = round_up(largest.cells.count * largest.channels, LANES) + LANES
    cdef Py_ssize_t result = round_up(largest.columns.count * largest.channels, LANES)
    return bytes_of(row + (LANES * (2 * row + result) if largest.channels == 1 else row + result))


cdef inline Combination combination_of(Rule rule) noexcept nogil:
    if rule == AVERAGE_POOL or rule == ADAPTIVE_AVERAGE_POOL:
        return AVERAGE
    return WEIGHTED if rule >= LINEAR else LARGEST


cdef inline vec nothing(Combination how) noexcept nogil:
    return splat(-INFINITY if how == LARGEST else 0)


cdef inline vec combined(Combination how, vec total, vec v, vec weight) noexcept nogil:
    if how == LARGEST:
        return where(equal(v, v), maximum(v, total), v)
    return total + v if how == AVERAGE else fma(v, weight, total)


cdef inline real weight_of(
    Combination how, const ResampleTile* tile, int axis, Py_ssize_t result, Py_ssize_t tap
) noexcept nogil:
    if how != WEIGHTED:
        return 1
    return (<const real*>tile.axes[axis].weights)[result * tile.axes[axis].taps + tap]


cdef inline bint is_ready(Format format, Py_ssize_t step) noexcept nogil:
    return format == real_format() and step == sizeof(real)


cdef inline LinePlace place_of(const ResampleTile* tile) noexcept nogil:
    """Of the tile's first line."""
    cdef const ResampleProblem* problem = tile.problem
    cdef Py_ssize_t rows = problem.axes[1].results, depths = problem.axes[0].results
    cdef Py_ssize_t planes = problem.channels.extent // tile.channels, line = tile.lines.first
    cdef Py_ssize_t sheet = line // rows, plane = sheet // depths
    return LinePlace(plane // planes, plane % planes, sheet % depths, line % rows)


cdef inline void advance(LinePlace* place, const ResampleTile* tile) noexcept nogil:
    place.row += 1
    if place.row == tile.problem.axes[1].results:
        place.row, place.depth = 0, place.depth + 1
        if place.depth == tile.problem.axes[0].results:
            place.depth, place.channel = 0, place.channel + tile.channels
            if place.channel == tile.problem.channels.extent:
                place.channel, place.image = 0, place.image + 1


cdef inline char* line_address(const ResampleTile* tile, const LinePlace* place) noexcept nogil:
    cdef const ResampleProblem* problem = tile.problem
    return (
        problem.out + place.image * problem.images.out + place.channel * problem.channels.out
        + place.depth * problem.axes[0].out + place.row * problem.axes[1].out
        + tile.columns.first * problem.axes[2].out
    )


cdef inline real line_divisor(const ResampleTile* tile, const LinePlace* place) noexcept nogil:
    if tile.problem.divisor:
        return <real>tile.problem.divisor
    cdef Py_ssize_t depth = tile.axes[0].windows[place.depth].divisor
    return <real>(depth * tile.axes[1].windows[place.row].divisor)


cdef inline void add_row(
    Combination how, real* totals, const real* row, Py_ssize_t length, vec weight, bint is_first
) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef vec total
    while at + LANES <= length:
        total = nothing(how) if is_first else load(totals + at)
        store(totals + at, combined(how, total, load(row + at), weight))
        at += LANES
    if at < length:
        total = nothing(how) if is_first else load(totals + at)
        store(totals + at, combined(how, total, load_first(row + at, length - at), weight))


cdef inline void combine_rows(
    Combination how, real* totals, const ResampleTile* tile, const LinePlace* place, real* staged
) noexcept nogil:
    """Step 1."""
    cdef const ResampleProblem* problem = tile.problem
    cdef const ResampledAxis* axes = &problem.axes[0]
    cdef Taps depths = tile.axes[0].windows[place.depth], rows = tile.axes[1].windows[place.row]
    cdef Py_ssize_t step = axes[2].x if tile.channels == 1 else problem.channels.x
    cdef Py_ssize_t length = tile.cells.count * tile.channels, i, j
    cdef const char* corner = (
        problem.x + place.image * problem.images.x + place.channel * problem.channels.x
        + depths.first * axes[0].x + rows.first * axes[1].x + tile.cells.first * axes[2].x
    )
    cdef const char* row
    cdef real weight
    if depths.count == 0 or rows.count == 0:
        for i from 0 <= i < length by LANES:
            store(totals + i, nothing(how))
    for i in range(depths.count):
        for j in range(rows.count):
            row = corner + i * axes[0].dilation * axes[0].x + j * axes[1].dilation * axes[1].x
            if not is_ready(problem.x_format, step):
                gather(staged, row, step, length, problem.x_format)
                row = <char*>staged
            weight = weight_of(how, tile, 0, place.depth, i) * weight_of(how, tile, 1, place.row, j)
            if i or j:
                add_row(how, totals, <const real*>row, length, splat(weight), False)
            else:
                add_row(how, totals, <const real*>row, length, splat(weight), True)


cdef inline void combine_cells(
    Combination how, vec* totals, int vectors, const ResampleTile* tile, Py_ssize_t column,
    const real* cells, Py_ssize_t pitch, vec divisors,
) noexcept nogil:
    """Step 2, for a column of the tile. Neighbouring cells are `pitch` reals apart."""
    cdef Py_ssize_t result = tile.columns.first + column, tap
    cdef Py_ssize_t step = tile.problem.axes[2].dilation * pitch
    cdef const Taps* window = &tile.axes[2].windows[result]
    cdef Py_ssize_t at = (window.first - tile.cells.first) * pitch
    cdef vec weight
    cdef int i
    for i in range(vectors):
        totals[i] = nothing(how)
    for tap in range(window.count):
        weight = splat(weight_of(how, tile, 2, result, tap))
        for i in range(vectors):
            totals[i] = combined(how, totals[i], load(cells + at + i * LANES), weight)
        at += step
    for i in range(vectors if how == AVERAGE else 0):
        totals[i] = totals[i] / (divisors * splat(<real>window.divisor))


cdef inline void channels_in_lanes(Combination how, const ResampleTile* tile) noexcept nogil:
    cdef const ResampleProblem* problem = tile.problem
    cdef Room room = room_of(tile)
    cdef LinePlace place = place_of(tile)
    cdef bint writes_directly = is_ready(problem.out_format, problem.channels.out)
    cdef Py_ssize_t channels = tile.channels, _, column, at
    cdef vec totals[TOGETHER]
    cdef vec divisor
    cdef real* y
    cdef int i
    store(room.rows + room.row_pitch - LANES, splat(0))
    for _ in range(tile.lines.count):
        combine_rows(how, room.rows, tile, &place, room.staged)
        divisor = splat(line_divisor(tile, &place))
        y = <real*>line_address(tile, &place) if writes_directly else room.results
        for column in range(tile.columns.count):
            at = 0
            while at + TOGETHER * LANES <= channels:
                combine_cells(
                    how, totals, TOGETHER, tile, column, room.rows + at, channels, divisor
                )
                for i in range(TOGETHER):
                    store(y + at + i * LANES, totals[i])
                at += TOGETHER * LANES
            while at < channels:
                combine_cells(how, totals, 1, tile, column, room.rows + at, channels, divisor)
                store_some(real_format(), <char*>(y + at), totals[0], channels - at)
                at += LANES
            y += channels
        if not writes_directly:
            scatter(
                line_address(tile, &place), problem.channels.out, room.results,
                tile.columns.count * channels, problem.out_format,
            )
        advance(&place, tile)


cdef inline void transpose_rows(const Room* room, Py_ssize_t cells) noexcept nogil:
    out_of_line()
    cdef vec square[LANES]
    cdef Py_ssize_t at
    cdef int i
    for at from 0 <= at < cells by LANES:
        load_transposed(square, <char*>(room.rows + at), bytes_of(room.row_pitch))
        for i in range(LANES):
            store(room.columns + (at + i) * LANES, square[i])


cdef inline void write_square(
    real** lines, Py_ssize_t count, Py_ssize_t column, const vec* results, Py_ssize_t columns
) noexcept nogil:
    """From a vector for each of up to LANES columns, to `count` lines."""
    cdef vec square[LANES]
    cdef int i
    load_transposed(square, <char*>results, sizeof(vec))
    for i in range(LANES):
        if i < count:
            store_some(real_format(), <char*>(lines[i] + column), square[i], columns)


cdef inline void lines_in_lanes(Combination how, const ResampleTile* tile) noexcept nogil:
    cdef const ResampleProblem* problem = tile.problem
    cdef Room room = room_of(tile)
    cdef LinePlace place = place_of(tile)
    cdef Py_ssize_t step = problem.axes[2].out, columns = tile.columns.count
    cdef bint writes_directly = is_ready(problem.out_format, step)
    cdef char* addresses[LANES]
    cdef real* lines[LANES]
    cdef real divisors[LANES]
    cdef vec results[LANES]
    cdef Py_ssize_t first, count, column, i, at
    for i in range(LANES):
        results[i], divisors[i] = splat(0), 1
    for first from 0 <= first < tile.lines.count by LANES:
        count = min(tile.lines.count - first, <Py_ssize_t>LANES)
        for i in range(count):
            combine_rows(how, room.rows + i * room.row_pitch, tile, &place, room.staged)
            addresses[i], divisors[i] = line_address(tile, &place), line_divisor(tile, &place)
            lines[i] = room.results + i * room.result_pitch
            if writes_directly:
                lines[i] = <real*>addresses[i]
            advance(&place, tile)
        for at from count * room.row_pitch <= at < LANES * room.row_pitch by LANES:
            store(room.rows + at, splat(0))  # stale subnormals in idle lanes would be slow
        transpose_rows(&room, tile.cells.count)
        for column from 0 <= column < columns by LANES:
            for i in range(min(columns - column, <Py_ssize_t>LANES)):
                combine_cells(
                    how, &results[i], 1, tile, column + i, room.columns, LANES, load(divisors)
                )
            write_square(lines, count, column, results, columns - column)
        for i in range(0 if writes_directly else count):
            scatter(addresses[i], step, lines[i], columns, problem.out_format)


cdef inline void resample_as(Combination how, const ResampleTile* tile) noexcept nogil:
    if tile.channels == 1:
        lines_in_lanes(how, tile)
    else:
        channels_in_lanes(how, tile)


cdef inline void resample_tile(const ResampleTile* given) noexcept nogil:
    """It works on copies of the tile and the problem, which the compiler knows no store changes."""
    out_of_line()
    cdef ResampleProblem problem = given.problem[0]
    cdef ResampleTile tile = given[0]
    cdef Combination how = combination_of(problem.rule)
    tile.problem = &problem
    if how == LARGEST:
        resample_as(LARGEST, &tile)
    elif how == AVERAGE:
        resample_as(AVERAGE, &tile)
    else:
        resample_as(WEIGHTED, &tile)
