"""Runs an elementwise problem: the cores take blocks of elements, and walk each a tile at a time.

A kernel sees contiguous reals. An operand that is already so is read where it lies, and any other
goes through the core's scratch.
"""

from libc.stdint cimport uint16_t, uint64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memchr, memcpy

from elementwise.comparison cimport (
    A, A_IMAG, B, B_IMAG, COMPLEX_INPUTS, RTOL, Findings, Pairs, Values,
)
from elementwise.functions cimport ALLCLOSE, COMPARE, Function
from elementwise.integers cimport compare_integers, lost_digits, subtract_integers
from elementwise.order cimport arrange, is_one_run
from elementwise.problem cimport (
    FIRST, OUT, ElementwiseKernels, ElementwiseProblem, Tile, compares, count_elements,
    elementwise_kernels, looks_up,
)
from elementwise.records cimport Records, add_tile, clear, merge, report, smallest_normal
from elementwise.tiles cimport ElementTile, address, advances_by, locate, transfer
from runtime cimport (
    OK, OUT_OF_MEMORY, FloatMode, Status, Watch, borrow_scratch, enter_float_mode, interrupted,
    leave_float_mode, return_scratch, run_shares,
)
from runtime.flags cimport raise_flag, read_flag
from runtime.formats cimport FLOAT16, FLOAT32, FLOAT64, Format, is_half, item_size
from tiling.arithmetic cimport ceil_div, round_up
from tiling.elementwise cimport ElementwisePlan
from tiling.machine cimport CACHE_LINE

cdef extern from * nogil:
    """
    #define load_table(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define publish(place, value) __sync_bool_compare_and_swap(place, NULL, value)
    """
    uint16_t* load_table(uint16_t** place)
    bint publish(uint16_t** place, uint16_t* value)

cdef enum:
    HALF_VALUES = 65536
    HALVES_AT_ONCE = 512
    TILES_PER_POLL = 16


cdef struct ElementwiseJob:
    ElementwiseProblem parts[2]
    Py_ssize_t first_count, count  # of elements in parts[0], and in both
    bint has_rows  # that may be worth a tile each
    ElementwisePlan plan
    const ElementwiseKernels* kernels
    const uint16_t* table  # every result of a 16-bit function, or NULL
    char* scratch
    Py_ssize_t slot_size, core_size  # a core has a staging slot, one for each operand, and Records
    Watch* watch
    int found_difference

cdef struct HalfTable:
    const ElementwiseKernels* kernels
    Function function
    Format format
    uint16_t* results


cdef inline char* slot(const ElementwiseJob* job, char* scratch, int operand) noexcept nogil:
    return scratch + (operand + 1) * job.slot_size


cdef inline Records* records_in(const ElementwiseJob* job, char* scratch) noexcept nogil:
    return <Records*>slot(job, scratch, FIRST + job.parts[0].inputs)


cdef inline Values read(
    const ElementwiseJob* job, const ElementTile* tile, int operand, Format wanted, char* scratch
) noexcept nogil:
    """An operand's elements in the tile, contiguous. `wanted` is their own format, or reals."""
    cdef Format format = tile.problem.operands[operand].format
    cdef char* own = slot(job, scratch, operand)
    cdef char* staged = own if format == wanted else scratch
    cdef bint is_single = tile.problem.inputs > 1 and advances_by(tile, operand, 0)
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


cdef void read_complex(
    const ElementwiseJob* job, const ElementTile* tile, int re, int im, char* scratch,
    Values* inputs,
) noexcept nogil:
    """Both parts of an operand: in one pass if they alternate in one run, as they usually do."""
    cdef const ElementwiseProblem* problem = tile.problem
    cdef Format real = FLOAT64 if problem.is_double else FLOAT32
    cdef Py_ssize_t size = item_size(real)
    cdef const char* source = address(problem, tile.index, re)
    if (
        problem.operands[re].format == problem.operands[im].format == real
        and address(problem, tile.index, im) == source + size
        and advances_by(tile, re, 2 * size)
        and advances_by(tile, im, 2 * size)
    ):
        inputs[re] = Values(slot(job, scratch, re), real, False)
        inputs[im] = Values(slot(job, scratch, im), real, False)
        job.kernels.split(slot(job, scratch, re), slot(job, scratch, im), source, tile.count)
    else:
        inputs[re] = read(job, tile, re, real, scratch)
        inputs[im] = read(job, tile, im, real, scratch)


cdef inline bint read_pairs(
    const ElementwiseJob* job, const ElementTile* tile, char* scratch, Pairs* pairs
) noexcept nogil:
    """Returns whether A and B were left as integers, which float64 would have rounded."""
    cdef const ElementwiseProblem* problem = tile.problem
    cdef Format real = FLOAT64 if problem.is_double else FLOAT32, given = problem.operands[A].format
    cdef bint as_given = is_half(given) and given == problem.operands[B].format and real == FLOAT32
    cdef int i
    if as_given and problem.function == COMPARE:
        as_given = not (advances_by(tile, A, 0) or advances_by(tile, B, 0))
    pairs.count, pairs.equal_nan = tile.count, problem.equal_nan
    pairs.is_complex = problem.inputs == COMPLEX_INPUTS
    if pairs.is_complex:
        read_complex(job, tile, A, A_IMAG, scratch, pairs.inputs)
        read_complex(job, tile, B, B_IMAG, scratch, pairs.inputs)
    for i in range(RTOL if pairs.is_complex else A, A_IMAG):
        pairs.inputs[i] = read(job, tile, i, given if as_given and i <= B else real, scratch)
    if not lost_digits(problem, pairs.inputs, tile.count):
        return False
    for i in range(A, RTOL):
        pairs.inputs[i] = read(job, tile, i, problem.operands[i].format, scratch)
    return True


cdef void compare_tile(
    const ElementwiseJob* job, const ElementTile* tile, char* scratch
) noexcept nogil:
    cdef char* distances = slot(job, scratch, OUT)
    cdef Pairs pairs
    pairs.smallest_normal = smallest_normal(tile.problem)
    pairs.is_subtracted = read_pairs(job, tile, scratch, &pairs)
    if pairs.is_subtracted:
        subtract_integers(pairs.inputs, <double*>distances, <double*>scratch, tile.count)
        pairs.inputs[<int>A] = Values(distances, FLOAT64, False)
        pairs.inputs[<int>B] = Values(scratch, FLOAT64, False)
    add_tile(records_in(job, scratch), job.kernels, tile, &pairs)


cdef void find_close(
    const ElementwiseJob* job, const ElementTile* tile, char* scratch, uint8_t* y
) noexcept nogil:
    cdef Pairs pairs
    if read_pairs(job, tile, scratch, &pairs):
        compare_integers(pairs.inputs, y, tile.count)
    elif pairs.is_complex:
        job.kernels.complex_isclose(&pairs, y)
    else:
        job.kernels.isclose(&pairs.inputs[<int>A], pairs.equal_nan, y, tile.count)


cdef void apply_function(
    const ElementwiseJob* job, const ElementTile* tile, char* scratch, char* y
) noexcept nogil:
    cdef const ElementwiseProblem* problem = tile.problem
    cdef Format real = FLOAT64 if problem.is_double else FLOAT32
    cdef Format result = problem.operands[OUT].format
    cdef Tile kernel = job.kernels.tiles[<int>problem.function]
    cdef char* reals = y if result == real else slot(job, scratch, FIRST)
    cdef Values x[2]
    x[0] = read(job, tile, FIRST, real, scratch)
    if problem.inputs == 1:
        kernel.unary(x[0].data, reals, tile.count)
    else:
        x[1] = read(job, tile, FIRST + 1, real, scratch)
        kernel.binary(x, reals, tile.count)
    if result != real:
        job.kernels.scatter(y, reals, tile.count, result)


cdef void compute(
    const ElementwiseJob* job, const ElementTile* tile, char* scratch, char* y
) noexcept nogil:
    """Writes the tile's results to `y`, contiguous."""
    cdef Format given = tile.problem.operands[FIRST].format
    if compares(tile.problem):
        find_close(job, tile, scratch, <uint8_t*>y)
    elif job.table != NULL:
        look_up(job.table, read(job, tile, FIRST, given, scratch).data, y, tile.count)
    else:
        apply_function(job, tile, scratch, y)


cdef void run_tile(ElementwiseJob* job, const ElementTile* tile, char* scratch) noexcept nogil:
    cdef char* results = slot(job, scratch, OUT)
    if tile.problem.function == COMPARE:
        compare_tile(job, tile, scratch)
    elif tile.problem.function == ALLCLOSE:
        compute(job, tile, scratch, results)
        if memchr(results, False, tile.count) != NULL:
            raise_flag(&job.found_difference)
    elif advances_by(tile, OUT, item_size(tile.problem.operands[OUT].format)):
        compute(job, tile, scratch, address(tile.problem, tile.index, OUT))
    else:
        compute(job, tile, scratch, results)
        transfer(tile, OUT, results, False)


cdef void run_block(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef ElementwiseJob* job = <ElementwiseJob*>context
    cdef Py_ssize_t position = share * job.plan.block, tiles = 0, start, count, row
    cdef Py_ssize_t stop = position + min(job.plan.block, job.count - position)
    cdef const ElementwiseProblem* part
    cdef ElementTile tile
    while position < stop and not read_flag(&job.found_difference):
        count = min(job.plan.tile, stop - position)
        if position < job.first_count:
            part, start, count = &job.parts[0], position, min(count, job.first_count - position)
        else:
            part, start = &job.parts[1], position - job.first_count
        row = part.axes[part.ndim - 1].extent
        if job.has_rows and row >= job.plan.long_row:
            count = min(count, row - start % row)
        locate(&tile, part, start, count)
        run_tile(job, &tile, job.scratch + core * job.core_size)
        position += count
        tiles += 1
        if tiles % TILES_PER_POLL == 0 and interrupted(job.watch):
            return


cdef Status run_blocks(ElementwiseJob* job) noexcept nogil:
    cdef Py_ssize_t blocks = ceil_div(job.count, job.plan.block)
    return run_shares(blocks, job.plan.cores, run_block, job, job.watch)


cdef void fill_table(void* context, Py_ssize_t share, Py_ssize_t _core) noexcept nogil:
    cdef const HalfTable* table = <HalfTable*>context
    cdef uint16_t* part = table.results + share * HALVES_AT_ONCE
    cdef double reals[HALVES_AT_ONCE]
    cdef int i
    for i in range(HALVES_AT_ONCE):
        part[i] = share * HALVES_AT_ONCE + i
    table.kernels.gather(reals, <char*>part, HALVES_AT_ONCE, table.format)
    table.kernels.tiles[<int>table.function].unary(reals, reals, HALVES_AT_ONCE)
    table.kernels.scatter(<char*>part, reals, HALVES_AT_ONCE, table.format)


cdef const uint16_t* half_table(Function function, Format format) noexcept nogil:
    """Every result of a 16-bit function, rounded from float64's, or NULL if memory ran out.

    Threads that meet here first each fill a table and one is kept, so a fork finds no lock held.
    """
    cdef ElementwiseKernels* kernels = elementwise_kernels(True)
    cdef uint16_t** kept = &kernels.half_results[<int>function][format - FLOAT16]
    cdef HalfTable table = HalfTable(kernels, function, format, load_table(kept))
    if table.results != NULL:
        return table.results
    table.results = <uint16_t*>malloc(HALF_VALUES * sizeof(uint16_t))
    if table.results == NULL:
        return NULL
    run_shares(HALF_VALUES // HALVES_AT_ONCE, 1, fill_table, &table, NULL)
    if not publish(kept, table.results):
        free(table.results)
    return load_table(kept)


cdef Status run_comparison(ElementwiseJob* job, Records* total) noexcept nogil:
    cdef Py_ssize_t core
    cdef Status status
    for core in range(job.plan.cores):
        clear(records_in(job, job.scratch + core * job.core_size))
    status = run_blocks(job)
    for core in range(job.plan.cores):
        merge(total, records_in(job, job.scratch + core * job.core_size))
    return status


cdef extern Status tw_private_elementwise(
    const ElementwiseProblem* problem, const ElementwisePlan* plan, Findings* findings, Watch* watch
) noexcept nogil:
    cdef Status status = OK
    cdef ElementwiseJob job
    cdef Records total
    cdef FloatMode callers
    clear(&total)
    job.count, job.found_difference, job.table = count_elements(problem), False, NULL
    if job.count and looks_up(problem):
        job.table = half_table(problem.function, problem.operands[OUT].format)
        if job.table == NULL:
            return OUT_OF_MEMORY
    if job.count:
        arrange(problem, plan.strip, job.parts)
        job.first_count, job.plan, job.watch = count_elements(&job.parts[0]), plan[0], watch
        job.kernels = elementwise_kernels(problem.is_double)
        job.has_rows = not is_one_run(&job.parts[0])
        job.slot_size = plan.tile * sizeof(double)
        job.core_size = (1 + FIRST + problem.inputs) * job.slot_size
        job.core_size += round_up(sizeof(Records), CACHE_LINE)
        job.scratch = borrow_scratch(plan.cores * job.core_size)
        if job.scratch == NULL:
            return OUT_OF_MEMORY
        status = run_comparison(&job, &total) if problem.function == COMPARE else run_blocks(&job)
        return_scratch(job.scratch)
    if problem.function == ALLCLOSE:
        findings.counts.mismatches = job.found_difference
    elif problem.function == COMPARE:
        callers = enter_float_mode()
        report(&total, problem, findings)
        leave_float_mode(callers)
    return status
