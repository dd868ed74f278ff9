# The functions of one real argument. Each file defines <name>_tile(x, y, n), for n contiguous
# values at any alignment; y may be x.

include "arithmetic.pxi"
include "blocks.pxi"
include "polynomials.pxi"
include "logarithm.pxi"

include "acosh.pxi"
include "ndtri.pxi"
include "ndtr.pxi"
