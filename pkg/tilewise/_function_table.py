"""The elementwise functions. The build makes the enum, the dispatch and the C API from this table.

The build reads this file on its own, so it imports nothing of tilewise.
"""

from typing import NamedTuple


class Function(NamedTuple):
    name: str  # of the Python function, and of its file in ext/elementwise/kernels/
    arity: int  # 1, 2, or a comparison's 4
    # Picoseconds for each value on a fast core. They decide when threads start: guess low.
    float32_ps: int
    float64_ps: int
    doc: str  # for the C header
    is_public: bool = True  # or else it serves only the PyTorch switch, and has no name in C


# A function's place is its number in the library. The comparisons come last, isclose first.
FUNCTIONS = (
    Function("pow", 2, 100, 200, "x to the power x2, with the special values of C's pow."),
    Function("log2", 1, 170, 450, "The logarithm to base 2."),
    Function("softplus", 1, 350, 800, "log(1 + exp(x))."),
    Function("acosh", 1, 400, 1200, "The inverse hyperbolic cosine."),
    Function("ndtri", 1, 400, 1500, "The standard normal distribution's quantile function."),
    Function("ndtr", 1, 500, 1800, "The standard normal distribution's cumulative function."),
    Function("exp", 1, 100, 250, "The exponential."),
    Function("expm1", 1, 200, 450, "exp(x) - 1, accurate near 0."),
    Function("log", 1, 150, 400, "The natural logarithm."),
    Function("log1p", 1, 220, 550, "log(1 + x), accurate near 0."),
    Function("tanh", 1, 130, 550, "The hyperbolic tangent."),
    Function("asinh", 1, 350, 900, "The inverse hyperbolic sine."),
    Function("atanh", 1, 300, 700, "The inverse hyperbolic tangent."),
    Function("sin", 1, 200, 450, "The sine."),
    Function("cos", 1, 200, 450, "The cosine."),
    Function("sigmoid", 1, 200, 500, "The logistic function, 1 / (1 + exp(-x))."),
    Function("gelu", 1, 250, 800, "x ndtr(x)."),
    Function("gelu_tanh", 1, 300, 650, "x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."),
    Function("silu", 1, 220, 550, "x sigmoid(x)."),
    Function("erf", 1, 130, 350, "The error function."),
    Function("erfc", 1, 250, 400, "1 - erf(x), accurate in its tail."),
    Function("erfinv", 1, 220, 450, "The inverse of erf."),
    Function("erfcinv", 1, 220, 450, "The inverse of erfc."),
    Function("log_ndtr", 1, 450, 1600, "log(ndtr(x)), accurate in both tails."),
    Function("ndtri_exp", 1, 700, 1800, "The inverse of log_ndtr."),
    Function("sqrt", 1, 150, 500, "The square root.", is_public=False),
    Function("isclose", 4, 80, 160, "Where two arrays are close."),
    Function("allclose", 4, 80, 160, "Whether they are close everywhere."),
    Function("compare", 4, 200, 500, "Where and by how much they differ."),
)

NUMBERS = {function.name: number for number, function in enumerate(FUNCTIONS)}
