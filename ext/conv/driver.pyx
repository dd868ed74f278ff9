"""Runs a plan of convolution. An item of a share is a tile of pixels and a block of channels."""

from conv.epilogue cimport Ending, Epilogue
from conv.job cimport ConvJob, ConvKernels, ConvTile, Slide
from conv.outputs cimport join_rows, write_tile
from conv.phases cimport count_phases, take_phase
from conv.problem cimport (
    AXES, WIDTH, ConvAxis, ConvProblem, FAMILY_conv, Weights, group_columns, patch_size,
    take_panels,
)
from conv.weights cimport pack_block
from conv.window cimport (
    clear_spare_lanes, copy_plane, corner_in_x, fill_window, lay_out_window, slide_along, source_of,
    tap_in_window,
)
from elementwise.problem cimport elementwise_kernels
from gemm.block cimport CHAIN, TERMS_AHEAD, Ahead, Block, GemmKernels, TermPlaces
from gemm.job cimport activate
from gemm.problem cimport FAMILY_gemm, NO_ACTIVATION, RELU
from maps.tile cimport Part, map_kernels
from math.matrix cimport PANEL_BYTES, Matrix, Panels, starting_at, transposed
from runtime cimport (
    OK, OUT_OF_MEMORY, Status, borrow_scratch, interrupted, kernels_of, return_scratch, run_shares,
)
from runtime.formats cimport FLOAT32, FLOAT64, item_size, widened
from tiling.arithmetic cimport ceil_div, round_up, share_start
from tiling.conv cimport DEPTHWISE, NONE, PIXELS, ConvPlan, ConvScratch
from tiling.gemm_paths cimport SELF_FETCHING_ROWS
from tiling.machine cimport CACHE_LINE

cdef struct ConvItem:
    Py_ssize_t tile_index, block_index  # the second counts the blocks of every group
    ConvTile tile
    Py_ssize_t group, groups, output, outputs  # the last two within each group

# What a core's scratch holds from its last item. It has the scratch's first cache line.
cdef struct Held:
    Py_ssize_t tile_index, group, block_index
    Py_ssize_t tiles  # how many it has had

# What one thread knows while it walks its share.
cdef struct ConvWalk:
    const ConvJob* job
    Held* held
    char* window
    char* weights
    char* bias
    char* sums
    Py_ssize_t* row_places
    TermPlaces* places
    Ending ending  # from the first channel; its epilogue is NULL if there is none
    ConvItem item, next  # the second has no groups if there is none
    Ahead later  # memory to fetch, a part with each block
    Py_ssize_t parts  # blocks that are left to do so
    Block block


cdef void find_item(const ConvJob* job, ConvItem* item, Py_ssize_t index) noexcept nogil:
    cdef const ConvPlan* plan = job.plan
    cdef Py_ssize_t blocks = job.batches * job.blocks, most
    cdef int axis
    if plan.tiles_outermost:
        item.tile_index, item.block_index = index // blocks, index % blocks
    else:
        item.tile_index, item.block_index = index % job.tiles, index // job.tiles
    item.group = item.block_index // job.blocks * plan.groups
    item.output = item.block_index % job.blocks * plan.block
    item.groups = min(plan.groups, job.problem.groups - item.group)
    item.outputs = min(plan.block, job.problem.outputs - item.output)
    index = item.tile_index
    for axis in reversed(range(AXES)):
        most, item.tile.first[axis] = job.cuts[axis].tile, 0
        if job.tiles_along[axis] > 1:
            item.tile.first[axis] = index % job.tiles_along[axis] * most
            index //= job.tiles_along[axis]
        item.tile.count[axis] = min(most, job.problem.axes[axis].outputs - item.tile.first[axis])


cdef void place_pixels(ConvWalk* walk) noexcept nogil:
    """Where the patch of each pixel of a whole tile starts. A short tile has the first few."""
    cdef Py_ssize_t* places = walk.row_places
    cdef Py_ssize_t filled = 1, count, step, i, j
    cdef int axis
    places[0] = 0
    for axis in reversed(range(AXES)):
        count = min(walk.job.cuts[axis].tile, walk.job.problem.axes[axis].outputs)
        for i in range(1, count):
            step = i * walk.job.cuts[axis].advance * walk.job.window.cell[axis]
            for j in range(filled):
                places[i * filled + j] = places[j] + step
        filled *= count


cdef inline char* weights_of(
    const ConvWalk* walk, const ConvItem* item, Py_ssize_t group
) noexcept nogil:
    """Those of the item's first output, in its `group`-th group."""
    cdef const ConvJob* job = walk.job
    cdef const Weights* weights = &job.weighted.weights
    cdef Py_ssize_t columns = group_columns(job.problem.outputs, job.real_format)
    cdef Py_ssize_t column = group * columns, width = job.gemm.shape.panel
    cdef char* data = walk.weights
    if not weights.in_panels:
        group += item.group
        return weights.data + group * weights.group_step + item.output * weights.output_step
    if not job.plan.scratch.weights:
        data, column = weights.data, column + item.group * columns + item.output
    return data + column // width * weights.panel_step + column % width * job.real_size


cdef void place_outputs(ConvWalk* walk) noexcept nogil:
    """Where the weights of each output of a block start."""
    cdef const Weights* weights = &walk.job.weighted.weights
    cdef Py_ssize_t size = walk.job.real_size, i
    for i in range(walk.job.plan.block):
        walk.row_places[i] = i * weights.output_step
        if weights.in_panels:
            walk.row_places[i] = (
                i * size // PANEL_BYTES * weights.panel_step + i * size % PANEL_BYTES
            )


cdef void place_terms(const ConvJob* job, TermPlaces* table) noexcept nogil:
    """The order of the sum: by tap, and then by channel."""
    cdef const ConvAxis* axes = &job.weighted.axes[0]
    cdef TermPlaces step = TermPlaces(job.window.channel, job.weighted.weights.input_step), tap
    cdef TermPlaces* places = table
    cdef Py_ssize_t i, j, k, channel
    cdef bint swaps = job.plan.form == PIXELS
    if swaps:
        step = TermPlaces(step.b, step.a)
    for i in range(axes[1].taps if job.depth else 0):
        for j in range(axes[2].taps):
            for k in range(axes[3].taps):
                tap = TermPlaces(
                    tap_in_window(job, 1, i) + tap_in_window(job, 2, j) + tap_in_window(job, 3, k),
                    i * axes[1].weight_step + j * axes[2].weight_step + k * axes[3].weight_step,
                )
                if swaps:
                    tap = TermPlaces(tap.b, tap.a)
                for channel in range(job.problem.inputs):
                    places[channel] = TermPlaces(tap.a + channel * step.a, tap.b + channel * step.b)
                places += job.problem.inputs
    for i in range(TERMS_AHEAD):  # the next tile starts over
        places[i] = table[i] if job.depth else TermPlaces(0, 0)


cdef void prepare_core(ConvWalk* walk) noexcept nogil:
    """Each core makes its own tables, which is quicker than fetching them from another's cache."""
    cdef const Ending* ending = &walk.ending
    place_terms(walk.job, walk.places)
    if walk.job.plan.form == PIXELS:
        place_outputs(walk)
    elif not walk.job.plan.slides:
        place_pixels(walk)
    if ending.affine != NULL:
        map_kernels(FLOAT32).read_affine(
            ending.affine, &ending.epilogue.norm, Part(0, ending.channels)
        )


cdef void prepare_item(ConvWalk* walk) noexcept nogil:
    """Brings into scratch whatever the core's last item did not leave there."""
    cdef const ConvJob* job = walk.job
    cdef const ConvProblem* p = &job.problem
    cdef const ConvItem* item = &walk.item
    cdef Held* held = walk.held
    cdef bint is_new_tile = held.tile_index != item.tile_index
    cdef Panels to = Panels(walk.bias, 0, PANEL_BYTES)
    cdef Matrix bias
    if held.tiles == 0:
        prepare_core(walk)
    if job.plan.form == DEPTHWISE and job.plan.window != NONE and held.tiles == 0:
        clear_spare_lanes(job, walk.window, item.groups)
    if job.plan.window != NONE and not job.plan.slides and (
        is_new_tile or held.group != item.group
    ):
        fill_window(
            job, walk.window, &item.tile, item.group * p.inputs, item.groups * p.inputs,
            is_new_tile or held.group > item.group,  # the last groups may have been fewer
        )
    if held.block_index != item.block_index:
        if job.plan.scratch.weights:
            pack_block(
                job.gemm, p, walk.weights, job.real_format, item.group, item.groups, item.output,
                item.outputs,
            )
        if p.bias.data != NULL:
            bias = starting_at(p.bias, 0, item.group * p.outputs + item.output)
            job.gemm.read(&to, &bias, 1, item.groups * item.outputs)
    held[0] = Held(item.tile_index, item.group, item.block_index, held.tiles + is_new_tile)


cdef inline bint awaits_weights(const ConvWalk* walk) noexcept nogil:
    if walk.job.plan.form != PIXELS and walk.block.rows <= SELF_FETCHING_ROWS:
        return False
    return walk.held.tiles == 1 or not walk.job.plan.weights_stay


cdef void look_ahead(ConvWalk* walk, Py_ssize_t products) noexcept nogil:
    """Chooses what to fetch during this item: the next one's weights, or else its part of x."""
    cdef const ConvJob* job = walk.job
    cdef const ConvProblem* p = &job.problem
    cdef const ConvItem* next = &walk.next
    walk.later.runs, walk.parts = 0, products * max(ceil_div(job.depth, CHAIN), 1)
    if next.groups == 0 or job.depth == 0 or job.plan.form == DEPTHWISE:
        return
    if next.tile_index != walk.item.tile_index or next.group != walk.item.group:
        walk.later = source_of(job, &next.tile, next.group * p.inputs, next.groups * p.inputs)
    elif awaits_weights(walk) and not p.weights.in_panels and not p.transposed:
        walk.later = Ahead(
            p.weights.data + next.group * p.weights.group_step
            + next.output * p.weights.output_step,
            next.outputs, job.depth * item_size(p.weights.format), p.weights.output_step,
        )


cdef Ahead next_to_fetch(ConvWalk* walk, const char* weights, Py_ssize_t done) noexcept nogil:
    """During the block that ends at term `done`."""
    cdef const ConvJob* job = walk.job
    cdef const ConvItem* item = &walk.item
    cdef Ahead part = walk.later
    walk.parts -= 1
    if job.problem.weights.in_panels and awaits_weights(walk) and job.plan.groups == 1:
        if done == job.depth and walk.next.groups and walk.next.block_index != item.block_index:
            item, weights, done = &walk.next, weights_of(walk, &walk.next, 0), 0
        if done < job.depth:
            return Ahead(
                weights + (walk.places[done].a if job.plan.form == PIXELS else walk.places[done].b),
                ceil_div(item.outputs, job.gemm.shape.panel),
                min(job.depth - done, <Py_ssize_t>CHAIN) * PANEL_BYTES - 1,
                job.problem.weights.panel_step,
            )
    if part.runs == 1:
        part.length //= walk.parts + 1
        walk.later.start += part.length
        walk.later.length -= part.length
    elif part.runs:
        part.runs = ceil_div(part.runs, walk.parts + 1)
        walk.later.start += part.runs * part.step
        walk.later.runs -= part.runs
    return part


cdef void slide_planes(const ConvWalk* walk, const Ending* ending) noexcept nogil:
    """The two outer axes have a single tap, and no padding."""
    cdef const ConvJob* job = walk.job
    cdef const ConvProblem* p = &job.problem
    cdef const ConvTile* tile = &walk.item.tile
    cdef char* x = p.x.data + walk.item.group * p.x.channel_step
    cdef Block block = walk.block
    cdef Slide slide
    cdef Py_ssize_t i, j
    for i in range(tile.first[0], tile.first[0] + tile.count[0]):
        for j in range(tile.first[1], tile.first[1] + tile.count[1]):
            slide = Slide(slide_along(job, tile, WIDTH - 1), slide_along(job, tile, WIDTH))
            block.a.data = x + i * p.axes[0].x_step + j * p.axes[1].x_step
            if job.plan.window != NONE:
                copy_plane(job, walk.window, block.a.data, &slide, block.columns)
                block.a.data = walk.window
            job.kernels.sliding(&block, &slide, ending)
            block.out.data += job.pixel_steps[1] * block.out.row_step


cdef bint multiply_group(ConvWalk* walk, Py_ssize_t group, Matrix sums) noexcept nogil:
    """`sums` has a row for each pixel. Returns whether to go on."""
    cdef const ConvJob* job = walk.job
    cdef const ConvItem* item = &walk.item
    cdef Block* block = &walk.block
    cdef Py_ssize_t output = group * item.outputs, done = 0
    cdef char* weights = weights_of(walk, item, group)
    cdef char* patches = walk.window
    cdef Ending ending = walk.ending
    cdef const Ending* last = NULL
    ending.channel = item.group * job.problem.outputs + item.output + output
    if job.plan.window == NONE and not job.plan.slides:
        patches = corner_in_x(job, &item.tile, item.group * job.problem.inputs)
    patches += group * job.problem.inputs * job.window.channel
    block.a.data, block.b.data, block.out = patches, weights, starting_at(sums, 0, output)
    if job.plan.form == PIXELS:
        block.a.data, block.b.data, block.out = weights, patches, transposed(block.out)
    if job.problem.bias.data != NULL:
        block.addend.data = walk.bias + output * job.real_size
    block.partial.data = NULL
    while True:  # once even if there are no terms, to write the bias
        block.depth, block.places = min(job.depth - done, <Py_ssize_t>CHAIN), walk.places + done
        done += block.depth
        block.finishes, block.ahead = done == job.depth, next_to_fetch(walk, weights, done)
        if block.finishes and block.fetches_out and ending.epilogue != NULL:
            last = &ending
        if job.plan.slides:
            slide_planes(walk, last)
        elif job.plan.form == DEPTHWISE:
            job.kernels.depthwise(block, last)
        else:
            job.kernels.tiles(block, last)
        if block.finishes:
            return True
        if interrupted(job.problem.watch):
            return False
        block.partial = block.out


cdef bint compute_item(ConvWalk* walk) noexcept nogil:
    """Returns whether to go on."""
    cdef const ConvJob* job = walk.job
    cdef const ConvProblem* p = &job.problem
    cdef const ConvItem* item = &walk.item
    cdef Block* block = &walk.block
    cdef ConvTile rows = item.tile
    cdef Py_ssize_t channels = item.groups * item.outputs, products = item.groups, pixels = 1, group
    cdef Matrix out = Matrix(p.out.data, p.axes[WIDTH].out_step, p.out.channel_step, p.out.format)
    cdef Matrix sums = Matrix(walk.sums, job.plan.sums_step, job.real_size, job.real_format)
    cdef Py_ssize_t channel = item.group * p.outputs + item.output
    cdef Py_ssize_t run = join_rows(job, &rows.count[0])
    cdef int axis
    out.data += channel * out.column_step
    for axis in range(AXES):
        out.data += item.tile.first[axis] * p.axes[axis].out_step
        pixels += (item.tile.count[axis] - 1) * job.pixel_steps[axis]
    block.rows, block.columns = pixels, item.outputs
    if job.plan.form == DEPTHWISE:
        block.columns, products = channels, 1
    elif job.plan.form == PIXELS:
        block.rows, block.columns, sums = item.outputs, pixels, transposed(sums)
    block.fetches_out = run == pixels and out.format == job.real_format and (
        job.real_size == (out.row_step if job.plan.form == PIXELS else out.column_step)
    )
    if block.fetches_out:
        sums = out
    prepare_item(walk)
    look_ahead(walk, products)
    for group in range(products):
        if not multiply_group(walk, group, sums):
            return False
        if job.function != NULL:
            activate(job.function, &block.out, block.rows, block.columns)
    if not block.fetches_out:
        write_tile(job, &walk.ending, out, sums, &rows.count[0], run, channel, channels)
    return not interrupted(p.watch)


cdef Ending ending_of(const ConvJob* job, char* affine) noexcept nogil:
    cdef const ConvProblem* p = &job.problem
    cdef const Epilogue* epilogue = p.epilogue
    cdef Ending ending = Ending(epilogue, NULL, p.groups * p.outputs, 0, 0, NULL, False)
    ending.rows_are_pixels = job.plan.form != PIXELS
    if epilogue != NULL and epilogue.norm.mean.data != NULL:
        ending.affine = affine
    if epilogue != NULL and epilogue.residual != NULL:
        ending.to_residual = epilogue.residual - p.out.data
    if epilogue != NULL and epilogue.function != NO_ACTIVATION:
        ending.function = elementwise_kernels(False).tiles[epilogue.function].unary
    return ending


cdef void convolve_share(void* context, Py_ssize_t share, Py_ssize_t core) noexcept nogil:
    cdef const ConvJob* job = <const ConvJob*>context
    cdef const ConvScratch* sizes = &job.plan.scratch
    cdef Py_ssize_t items = job.tiles * job.batches * job.blocks, index
    cdef Py_ssize_t start = share_start(items, job.shares, share)
    cdef ConvWalk walk
    cdef Block* block = &walk.block
    walk.job, walk.held = job, <Held*>(job.scratch + core * job.scratch_bytes)
    walk.window = <char*>walk.held + CACHE_LINE
    walk.weights = walk.window + sizes.window
    walk.bias = walk.weights + sizes.weights
    walk.sums = walk.bias + sizes.bias
    walk.row_places = <Py_ssize_t*>(walk.sums + sizes.sums)
    walk.places = <TermPlaces*>(<char*>walk.row_places + sizes.row_places)
    walk.ending = ending_of(job, <char*>walk.places + job.places_bytes)
    block.row_places, block.paired = walk.row_places, False
    block.addend = Matrix(NULL, 0, job.real_size, job.real_format)
    block.panel_step, block.padded = job.weighted.weights.panel_step, True
    if job.plan.form == PIXELS:
        block.addend = transposed(block.addend)
        block.panel_step, block.padded = PANEL_BYTES, job.plan.window != NONE
    # As in a product, -0 times the empty sum leaves the bias as it is.
    block.alpha = -0.0 if job.depth == 0 and job.problem.bias.data != NULL else 1
    block.beta, block.relu = 1, job.problem.activation == RELU
    find_item(job, &walk.next, start)
    for index in range(start, share_start(items, job.shares, share + 1)):
        walk.item, walk.next.groups = walk.next, 0
        if index + 1 < items:
            find_item(job, &walk.next, index + 1)
        if not compute_item(&walk):
            return


cdef Status run_job(ConvJob* job) noexcept nogil:
    cdef const ConvPlan* plan = job.plan
    cdef const ConvProblem* p = &job.problem
    cdef Py_ssize_t step = 1, core
    cdef int axis
    job.depth, job.tiles, job.weighted = patch_size(p), 1, job.problem
    for axis in reversed(range(AXES)):
        job.tiles_along[axis] = ceil_div(p.axes[axis].outputs, job.cuts[axis].tile)
        job.tiles *= job.tiles_along[axis]
        job.pixel_steps[axis] = step
        if plan.form == PIXELS:
            step *= job.cuts[axis].length
        else:  # only the outermost axis that a tile extends along can be cut short
            step *= min(job.cuts[axis].tile, p.axes[axis].outputs)
    job.batches, job.blocks = ceil_div(p.groups, plan.groups), ceil_div(p.outputs, plan.block)
    job.shares = min(plan.shares, job.tiles * job.batches * job.blocks)
    if job.shares == 0:
        return OK
    if plan.scratch.weights:
        take_panels(&job.weighted, NULL, job.real_format)
    for core in range(plan.cores):
        (<Held*>(job.scratch + core * job.scratch_bytes))[0] = Held(-1, -1, -1, 0)
    return run_shares(job.shares, min(plan.cores, job.shares), convolve_share, job, p.watch)


cdef Status run_phases(ConvJob* job, const ConvProblem* whole, int axis) noexcept nogil:
    """Those of this axis and the ones inside it."""
    cdef ConvProblem part
    cdef Py_ssize_t phase
    cdef Status status = OK
    if axis == AXES:
        job.problem = whole[0]
        return run_job(job)
    for phase in range(count_phases(&whole.axes[axis])):
        part = whole[0]
        take_phase(&part, axis, phase)
        if status == OK and part.axes[axis].outputs:
            status = run_phases(job, &part, axis + 1)
    return status


cdef Status run_transposed(ConvJob* job, const ConvProblem* whole) noexcept nogil:
    cdef Status status = OK
    cdef int axis
    for axis in range(AXES):
        if count_phases(&whole.axes[axis]) < whole.axes[axis].stride:
            job.problem.inputs = 0  # no tap reaches some outputs, so all get the bias first
    if job.problem.inputs == 0:
        status = run_job(job)
    return run_phases(job, whole, 0) if status == OK and whole.inputs else status


cdef void size_scratch(ConvJob* job) noexcept nogil:
    """A core has what it holds, the plan's parts, the places of the terms, and the batch norm."""
    cdef const ConvProblem* p = &job.problem
    cdef const ConvScratch* parts = &job.plan.scratch
    cdef Py_ssize_t size = parts.window + parts.weights + parts.bias + parts.sums + parts.row_places
    job.places_bytes = round_up((patch_size(p) + TERMS_AHEAD) * sizeof(TermPlaces), CACHE_LINE)
    if p.epilogue != NULL:
        size += map_kernels(FLOAT32).affine_bytes(p.groups * p.outputs)
    job.scratch_bytes = round_up(CACHE_LINE + size + job.places_bytes, CACHE_LINE)


cdef extern Status tw_private_conv(const ConvProblem* problem, const ConvPlan* plan) noexcept nogil:
    cdef bint is_double = problem.out.format == FLOAT64
    cdef Status status
    cdef ConvJob job
    if problem.outputs == 0:
        return OK
    job.problem, job.plan, job.cuts, job.function = problem[0], plan, &plan.cuts.images, NULL
    job.gemm = <const GemmKernels*>kernels_of(FAMILY_gemm, is_double)
    job.kernels = <const ConvKernels*>kernels_of(FAMILY_conv, is_double)
    job.real_format, job.real_size = widened(problem.out.format), job.gemm.shape.real_size
    if problem.activation > NO_ACTIVATION:
        job.function = elementwise_kernels(is_double).tiles[problem.activation].unary
    size_scratch(&job)
    job.scratch = borrow_scratch(plan.cores * job.scratch_bytes)
    if job.scratch == NULL:
        return OUT_OF_MEMORY
    lay_out_window(&job)
    status = run_transposed(&job, problem) if problem.transposed else run_job(&job)
    return_scratch(job.scratch)
    return status
