# The SIMD names. Cython takes the vector types for scalars, so + - * / on `vec`, and + - & | ^ ~
# << >> on `ivec`, reach C unchanged and act on every lane. Masks combine with & | ~.
# Compare through the functions, and bring scalars in through `splat`.

cdef extern from "simd/simd.h" nogil:
    ctypedef double real  # float or double: kernels are compiled for each
    ctypedef long ireal  # the signed integer as wide as `real`
    ctypedef unsigned long ureal
    ctypedef float vec  # LANES reals
    ctypedef long ivec  # LANES integers of that width; they wrap, and >> fills with zeros
    ctypedef long mask  # LANES truth values

    enum:
        LANES
        BLOCK_LANES  # in a block, which is 16 bytes of a vector
        REGISTERS
        HAS_FMA
        PAIRS_BUILT  # `dot_pairs` is compiled; `has_pairs` says whether this CPU runs it
        TRUTH_MASKS
        SMALL_ROWS

    # No pointer needs alignment.
    vec load "v_load"(const void* source)
    void store "v_store"(void* destination, vec v)
    # Touch only the first 0 <= count <= LANES elements. Other lanes load as +0.
    vec load_first "v_load_first"(const void* source, Py_ssize_t count)
    void store_first "v_store_first"(void* destination, vec v, Py_ssize_t count)
    # LANES 16-bit floats. Stores round once, to nearest even, from either precision.
    vec load_f16 "v_load_f16"(const void* source)
    vec load_bf16 "v_load_bf16"(const void* source)
    void store_f16 "v_store_f16"(void* destination, vec v)
    void store_bf16 "v_store_bf16"(void* destination, vec v)
    # Lane i of columns[k] is table[lane i of starts[0] + k], for k < 4. Quickest if `starts` was
    # stored by an earlier loop.
    void load_columns "v_load_columns"(const real* table, const ivec* starts, vec* columns)
    # The same from a table of SMALL_ROWS rows, laid out by SMALL_ROW, which a target with wide
    # vectors keeps in registers. `rows` counts modulo SMALL_ROWS.
    void look_up_columns "v_look_up_columns"(const real* table, ivec rows, vec* columns)
    vec look_up_eight "v_look_up_eight"(const real* table, ivec places)  # table[places % 8]
    void prefetch "v_prefetch"(const void* address)
    void prefetch_far "v_prefetch_far"(const void* address)  # to L2, leaving L1 alone
    # The same pointer, hidden from the optimiser, which would otherwise give every address that a
    # loop derives from it a register of its own, and run out.
    const char* opaque "v_opaque"(const char* pointer)
    # No load moves across this. GCC would otherwise run interleaved chains one after another.
    void keep_order "v_keep_order"()

    vec splat "v_splat"(real x)
    ivec isplat "v_isplat"(ireal x)
    void transpose "v_transpose"(vec* rows)  # LANES rows, in place
    # The columns of LANES rows that are `step` bytes apart.
    void load_transposed "v_load_transposed"(vec* columns, const char* source, Py_ssize_t step)
    # The same for rows of `blocks` blocks, a constant up to 4.
    void load_transposed_blocks "v_load_transposed_blocks"(
        vec* columns, const char* source, Py_ssize_t step, int blocks
    )

    vec fma "v_fma"(vec a, vec b, vec c)  # a*b + c, rounded once if HAS_FMA and twice if not
    # Lanes of a and b hold two bfloat16. Adds the upper halves' product to c and then the lower's,
    # each as an FMA that takes subnormals for zero.
    vec dot_pairs "v_dot_pairs"(vec a, vec b, vec c)
    bint has_pairs "v_has_pairs"()
    bint is_amd "v_is_amd"()
    vec sqrt "v_sqrt"(vec v)
    # v * 2**floor(power), rounded once. `power` is a multiple of 1/8, and v * 2**(power / 2) is
    # normal unless `power` is -1 or more.
    vec scale "v_scale"(vec v, vec power)
    vec exponent "v_exponent"(vec v)  # floor(log2(v)), for a positive normal v
    vec magnitude "v_magnitude"(vec v)
    vec maximum "v_max"(vec a, vec b)  # a if a > b else b, so b if either is NaN
    vec minimum "v_min"(vec a, vec b)  # a if a < b else b
    ivec imaximum "v_imax"(ivec a, ivec b)  # of unsigned integers

    mask less "v_less"(vec a, vec b)
    mask less_equal "v_less_equal"(vec a, vec b)
    mask equal "v_equal"(vec a, vec b)
    mask iequal "v_iequal"(ivec a, ivec b)
    vec where "v_where"(mask m, vec yes, vec no)
    unsigned lane_bits "v_lane_bits"(mask m)  # bit i is lane i
    mask first_lanes "v_first_lanes"(Py_ssize_t count)
    # Adds the upper half of the lanes to the lower, until one is left.
    real sum_lanes "v_sum_lanes"(vec v)
    real largest_lane "v_largest_lane"(vec v)  # of a vector without NaN
    # A byte, 0 or 1, for each lane of TRUTH_MASKS masks.
    void store_truths "v_store_truths"(void* destination, const mask* masks)

    ivec bits "v_bits"(vec v)
    vec from_bits "v_from_bits"(ivec v)
    # Slow in float64 without AVX-512. Values out of range give a result that varies by target.
    ivec truncate "v_truncate"(vec v)
