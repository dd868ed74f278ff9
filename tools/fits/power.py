"""What pow and log2 need. ext/elementwise/kernels/pow.pxd describes the method."""

from collections.abc import Iterator
from itertools import pairwise

from mpmath import mp

from tools.fits.polynomials import fit_series
from tools.fits.precision import Exact, Precision, to_fraction_bits

ROW_BITS = 7
ROWS_BELOW_ONE = 75  # so that the table starts near sqrt(1/2)


def edges() -> list[float]:
    """Runs of equally many floats, with 1 in the middle of one, so that its inverse is 1."""
    steps = [row - ROWS_BELOW_ONE - 0.5 for row in range(2**ROW_BITS + 1)]
    return [1 + step / 2 ** (ROW_BITS + (step < 0)) for step in steps]


def short_inverse(low: float, high: float) -> Exact:
    """With so few bits that its product with any float of the run, less 1, is a float."""
    return to_fraction_bits(2 / mp.mpf(low + high), ROW_BITS + (low > 1))


def declarations(precision: Precision) -> Iterator[str]:
    rows, ends = [], []
    for low, high in pairwise(edges()):
        inverse = short_inverse(low, high)
        short_log = to_fraction_bits(-mp.log(inverse), precision.digits * 2 // 3)  # as LN2_HIGH
        rows.append([inverse, short_log, -mp.log(inverse) - short_log, 0])
        ends += [inverse * low - 1, inverse * high - 1]
    assert max(map(abs, ends)) < 2.0**-ROW_BITS
    yield f"#define POW_ROW_BITS {ROW_BITS}"
    yield precision.constant("POW_START", edges()[0])
    yield "/* A row holds c, log(1 / c) in two parts, and a spare cell. */"
    yield from precision.array("POW_ROWS", rows)
    yield "/* log(1 + r) = r - r^2 / 2 + r^3 series(r), with a small relative error. */"
    terms = precision.choose(3, 7)
    fit = fit_series(lambda r: mp.log1p(r) / r - 1 + r / 2, 2, terms, min(ends), max(ends))
    yield from precision.series("POW", fit)
    yield precision.constant("LOG2E_HIGH", 1 / mp.ln2)
    yield precision.constant("LOG2E_LOW", 1 / mp.ln2 - precision.round(1 / mp.ln2))
