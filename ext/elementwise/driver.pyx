"""Runs an elementwise problem: each core walks its block of elements, a tile at a time.

A kernel sees contiguous reals. An operand that is already so is read where it lies, and any other
goes through the core's scratch.
"""

from libc.stdint cimport uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memchr, memcpy, memset

from elementwise.problem cimport (
    A, ALLCLOSE, B, ISCLOSE, MAX_AXES, MAX_OPERANDS, OUT, Axis, Function, Kernels, Operand,
    Problem, Values, count_elements, count_operands,
)
from runtime cimport (
    ELEMENTWISE, OK, OUT_OF_MEMORY, Status, Watch, interrupted, kernels_of, run_shares,
)
from runtime.flags cimport raise_flag, read_flag
from runtime.formats cimport FLOAT16, FLOAT32, FLOAT64, Format, is_half, item_size

cdef extern from * nogil:
    """
    #define load_table(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define publish(place, value) __sync_bool_compare_and_swap(place, NULL, value)
    """
    uint16_t* load_table(uint16_t** place)
    bint publish(uint16_t** place, uint16_t* value)

cdef enum:
    CACHE_LINE = 64
    LONG_ROW = 512  # a row this long is worth a tile of its own, if that saves copying it
    HALF_VALUES = 65536
    TILES_PER_POLL = 16

include "plan.pxi"
include "order.pxi"
include "tiles.pxi"

cdef struct Job:
    Problem parts[2]
    Py_ssize_t first_count, count  # of elements in parts[0], and in both
    Plan plan
    const Kernels* kernels
    const uint16_t* table  # every result of a 16-bit function, or NULL
    char* scratch
    Py_ssize_t slot_size, share_size  # a share has a slot for each operand, and one for staging
    Watch* watch
    int found_difference


cdef inline char* slot(const Job* job, char* scratch, int operand) noexcept nogil:
    return scratch + (operand + 1) * job.slot_size


cdef inline Values read(
    const Job* job, const Tile* tile, int operand, Format wanted, char* scratch
) noexcept nogil:
    """An operand's elements in the tile, contiguous. `wanted` is their own format, or reals."""
    cdef Format format = tile.problem.operands[operand].format
    cdef char* own = slot(job, scratch, operand)
    cdef char* staged = own if format == wanted else scratch
    cdef bint is_single = tile.problem.function >= ISCLOSE and advances_by(tile, operand, 0)
    cdef const char* data = staged
    if is_single or advances_by(tile, operand, item_size(format)):
        data = address(tile.problem, tile.index, operand)
    else:
        transfer(tile, operand, staged, True)
    if format != wanted:
        job.kernels.gather(own, data, 1 if is_single else tile.count, format)
        data = own
    return Values(data, wanted, is_single)


cdef void look_up(const uint16_t* table, const char* x, char* y, Py_ssize_t n) noexcept nogil:
    cdef uint64_t four, results
    cdef uint16_t one
    cdef Py_ssize_t i
    cdef int k
    for i in range(n // 4):
        memcpy(&four, x + 8 * i, 8)
        results = 0
        for k in range(4):
            results |= <uint64_t>table[<uint16_t>(four >> 16 * k)] << 16 * k
        memcpy(y + 8 * i, &results, 8)
    for i in range(n - n % 4, n):
        memcpy(&one, x + 2 * i, 2)
        memcpy(y + 2 * i, &table[one], 2)


cdef void compute(const Job* job, const Tile* tile, char* scratch, char* y) noexcept nogil:
    """Writes the tile's results to `y`, contiguous."""
    cdef const Problem* problem = tile.problem
    cdef Format real = FLOAT64 if problem.is_double else FLOAT32
    cdef Format given = problem.operands[A].format, result = problem.operands[OUT].format
    cdef Values inputs[MAX_OPERANDS]
    cdef char* reals = slot(job, scratch, A)
    cdef const char* x
    cdef bint as_given
    cdef int i
    if problem.function >= ISCLOSE:
        as_given = is_half(given) and given == problem.operands[B].format and real == FLOAT32
        for i in range(A, MAX_OPERANDS):
            inputs[i] = read(job, tile, i, given if as_given and i <= B else real, scratch)
        job.kernels.isclose(&inputs[A], problem.equal_nan, <uint8_t*>y, tile.count)
    elif job.table != NULL:
        look_up(job.table, read(job, tile, A, given, scratch).data, y, tile.count)
    else:
        x = read(job, tile, A, real, scratch).data
        job.kernels.unary[<int>problem.function](x, y if result == real else reals, tile.count)
        if result != real:
            job.kernels.scatter(y, reals, tile.count, result)


cdef void run_tile(Job* job, const Tile* tile, char* scratch) noexcept nogil:
    cdef char* results = slot(job, scratch, OUT)
    if tile.problem.function == ALLCLOSE:
        compute(job, tile, scratch, results)
        if memchr(results, False, tile.count) != NULL:
            raise_flag(&job.found_difference)
    elif advances_by(tile, OUT, item_size(tile.problem.operands[OUT].format)):
        compute(job, tile, scratch, address(tile.problem, tile.index, OUT))
    else:
        compute(job, tile, scratch, results)
        transfer(tile, OUT, results, False)


cdef void run_block(void* context, Py_ssize_t core) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t position = core * job.plan.block, tiles = 0, start, count, row
    cdef Py_ssize_t stop = position + min(job.plan.block, job.count - position)
    cdef const Problem* part
    cdef Tile tile
    while position < stop and not read_flag(&job.found_difference):
        count = min(job.plan.tile, stop - position)
        if position < job.first_count:
            part, start, count = &job.parts[0], position, min(count, job.first_count - position)
        else:
            part, start = &job.parts[1], position - job.first_count
        row = part.axes[part.ndim - 1].extent
        if part.ndim > 1 and row >= LONG_ROW:
            count = min(count, row - start % row)
        locate(&tile, part, start, count)
        run_tile(job, &tile, job.scratch + core * job.share_size)
        position += count
        tiles += 1
        if tiles % TILES_PER_POLL == 0 and interrupted(job.watch):
            return


cdef Status run_job(
    const Problem* problem, const uint16_t* table, bint* all_close, Watch* watch
) noexcept nogil:
    cdef Job job
    arrange(problem, job.parts)
    job.first_count, job.count = count_elements(&job.parts[0]), count_elements(problem)
    job.plan = plan_problem(problem)
    job.kernels = <const Kernels*>kernels_of(ELEMENTWISE, problem.is_double)
    job.table, job.watch, job.found_difference = table, watch, False
    job.slot_size = job.plan.tile * sizeof(double)
    job.share_size = (count_operands(problem) + 1) * job.slot_size

    # Aligned by hand: posix_memalign would be a tenth of a small call.
    cdef char* memory = <char*>malloc(job.plan.cores * job.share_size + CACHE_LINE)
    if memory == NULL:
        return OUT_OF_MEMORY
    job.scratch = memory + (-<size_t>memory) % CACHE_LINE
    cdef Status status = run_shares(job.plan.cores, run_block, &job, watch)
    free(memory)
    if problem.function == ALLCLOSE:
        all_close[0] = not job.found_difference
    return status


cdef const uint16_t* half_table(Function function, Format format) noexcept nogil:
    """Every result of a 16-bit function, rounded from float64's, or NULL if memory ran out.

    Threads that meet here first each fill a table and one is kept, so a fork finds no lock held.
    """
    cdef Kernels* kernels = <Kernels*>kernels_of(ELEMENTWISE, True)
    cdef uint16_t** kept = &kernels.half_results[<int>function][format - FLOAT16]
    cdef uint16_t* table = load_table(kept)
    if table != NULL:
        return table
    table = <uint16_t*>malloc(HALF_VALUES * sizeof(uint16_t))
    if table == NULL:
        return NULL

    cdef Problem filling
    cdef int i
    for i in range(HALF_VALUES):
        table[i] = i
    memset(&filling, 0, sizeof(Problem))
    filling.function, filling.is_double, filling.ndim = function, True, 1
    filling.axes[0].extent = HALF_VALUES
    for i in range(count_operands(&filling)):
        filling.operands[i] = Operand(<char*>table, format)
        filling.axes[0].strides[i] = sizeof(uint16_t)
    if run_job(&filling, NULL, NULL, NULL) != OK or not publish(kept, table):
        free(table)
    return load_table(kept)


cdef extern Status tw_private_elementwise(
    const Problem* problem, bint* all_close, Watch* watch
) noexcept nogil:
    cdef Format format = problem.operands[A].format
    cdef const uint16_t* table = NULL
    if count_elements(problem) == 0:
        if problem.function == ALLCLOSE:
            all_close[0] = True
        return OK
    if problem.function < ISCLOSE and is_half(format):
        table = half_table(problem.function, format)
        if table == NULL:
            return OUT_OF_MEMORY
    return run_job(problem, table, all_close, watch)
