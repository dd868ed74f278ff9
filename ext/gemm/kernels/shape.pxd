# The size of the micro-tile, from the target's registers.

cdef extern from *:
    """
    #define MR (HAS_FMA ? 6 : 4)
    #define NR_VECTORS (HAS_FMA ? REGISTERS / 8 : 4 / LANES)
    """
    enum:
        MR  # rows of the micro-tile
        NR_VECTORS  # vectors across it

cdef enum:
    # Independent chains that keep two FMA units of latency 4 busy.
    CHAINS_IN_FLIGHT = 8
    MAX_ACCUMULATORS = 24
