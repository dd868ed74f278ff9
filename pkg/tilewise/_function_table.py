"""The elementwise functions. The build makes the enum, the dispatch and the C API from this table.

The build reads this file on its own, so it imports nothing of tilewise.
"""

from typing import NamedTuple


class Function(NamedTuple):
    name: str  # of the Python function, and of ext/elementwise/kernels/<name>.pxd if arity is 1
    arity: int
    # Picoseconds for each value on a fast core. They decide when threads start: guess low.
    float32_ps: int
    float64_ps: int
    doc: str  # for the C header


# A function's place is its number in the library. Those of one operand come first.
FUNCTIONS = (
    Function("acosh", 1, 400, 1200, "The inverse hyperbolic cosine."),
    Function("ndtri", 1, 400, 1500, "The standard normal distribution's quantile function."),
    Function("ndtr", 1, 500, 1800, "The standard normal distribution's cumulative function."),
    Function("isclose", 2, 80, 160, "Where two arrays are close."),
    Function("allclose", 2, 80, 160, "Whether they are close everywhere."),
)

NUMBERS = {function.name: number for number, function in enumerate(FUNCTIONS)}
