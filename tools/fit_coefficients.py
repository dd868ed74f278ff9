"""Fit the polynomials behind acosh, ndtri and ndtr, and write ext/math/coefficients.h.

After changing a fit, run `python -m tools.fit_coefficients`, then `make accuracy`. All arithmetic
is mpmath's, so the header is the same on every machine.
"""

import math
import struct
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from mpmath import mp
from scipy.special import ndtri_exp

Exact: TypeAlias = Any  # an mpmath number
Function: TypeAlias = Callable[[Exact], Exact]

HEADER = Path(__file__).resolve().parents[1] / "ext" / "math" / "coefficients.h"
WORKING_BITS = 160
NDTRI_TAIL = 2.0**-12  # rare enough that uniform input seldom pays for a logarithm
NDTRI_TAIL_START = 8.0  # the power of two below -log(NDTRI_TAIL)
NDTR_OFFSET = 2.0  # pieces of |x| + 2 widen with their distance from the complex zeros of ndtr


@dataclass(frozen=True)
class Precision:
    """A float format and the sizes of its fits."""

    code: str  # for `struct`
    digits: int
    log_terms: int
    exp_terms: int
    piece_terms: int  # even, and a multiple of the four columns that a vector loads at a time
    ndtri_piece_bits: int  # a binade has 2**bits pieces
    ndtr_piece_bits: int
    largest_minus_log: float  # of the least subnormal
    ndtr_limit: float  # ndtr(-limit) rounds to 0

    def round(self, value: Exact) -> float:
        with mp.workprec(self.digits):
            return float(+value)

    def literal(self, value: float) -> str:
        mantissa, exponent = value.hex().split("p")
        return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}{'f' if self.code == 'f' else ''}"

    def share_word(self, first: Exact, second: Exact) -> float:
        """One float near `first`, whose low half is the high half of a float near `second`."""
        size = struct.calcsize(self.code)
        half = 4 * size

        def bits(value: Exact) -> int:
            return int.from_bytes(struct.pack("<" + self.code, self.round(value)), "little")

        def nearest_high_half(word: int) -> int:
            return (word + (1 << half - 1)) >> half

        low = nearest_high_half(bits(second))
        word = nearest_high_half(bits(first) - low) << half | low
        return float(struct.unpack("<" + self.code, word.to_bytes(size, "little"))[0])


FLOAT32 = Precision(
    code="f",
    digits=24,
    log_terms=3,
    exp_terms=5,
    piece_terms=4,
    ndtri_piece_bits=4,
    ndtr_piece_bits=5,
    largest_minus_log=103.3,
    ndtr_limit=14.25,
)
FLOAT64 = Precision(
    code="d",
    digits=53,
    log_terms=7,
    exp_terms=11,
    piece_terms=12,
    ndtri_piece_bits=3,
    ndtr_piece_bits=3,
    largest_minus_log=744.5,
    ndtr_limit=38.75,
)


def chebyshev_nodes(count: int) -> list[Exact]:
    return [mp.cospi(mp.mpf(2 * i + 1) / (2 * count)) for i in range(count)]


def fit_series(
    function: Function, first_power: int, terms: int, low: Exact, high: Exact
) -> list[Exact]:
    """Coefficients from t**first_power on: least squares at Chebyshev nodes, so near minimax."""
    nodes = [(low + high + (high - low) * node) / 2 for node in chebyshev_nodes(4 * terms)]
    powers = mp.matrix([[t ** (first_power + k) for k in range(terms)] for t in nodes])
    return list(mp.qr_solve(powers, mp.matrix([function(t) for t in nodes]))[0])


@cache
def interpolator(terms: int) -> Exact:
    """The matrix from values at the Chebyshev nodes of [-1, 1] to coefficients."""
    return mp.matrix([[t**k for k in range(terms)] for t in chebyshev_nodes(terms)]) ** -1


@cache
def chebyshev_polynomial(degree: int) -> Exact:
    values = [mp.chebyt(degree, t) for t in chebyshev_nodes(degree + 1)]
    return interpolator(degree + 1) * mp.matrix(values)


def fit_piece(
    precision: Precision, function: Function, centre: Exact, radius: Exact
) -> list[float]:
    """One row: coefficients of powers of t - centre, the last sharing its word with c0's error."""
    terms = precision.piece_terms
    values = [function(centre + radius * node) for node in chebyshev_nodes(terms)]
    fit = interpolator(terms) * mp.matrix(values)
    scale = radius ** (terms - 1)
    last = precision.share_word(fit[terms - 1] / scale, fit[0] - precision.round(fit[0]))
    # The other odd terms make up for what sharing did to the last. c0 is even, and stays.
    chebyshev = chebyshev_polynomial(terms - 1)
    fit += chebyshev * (last * scale - fit[terms - 1]) / chebyshev[terms - 1]
    return [precision.round(fit[k] / radius**k) for k in range(terms - 1)] + [last]


def pieces(first: float, last: float, piece_bits: int) -> Iterator[tuple[float, float]]:
    """The start and radius of each run of floats with one exponent and `piece_bits` of mantissa."""
    start = first
    while start <= last:
        radius = math.ldexp(1, math.frexp(start)[1] - 2 - piece_bits)
        yield start, radius
        start += 2 * radius


def fit_pieces(
    precision: Precision, function: Function, first: float, last: float, piece_bits: int
) -> list[list[float]]:
    return [
        fit_piece(precision, function, mp.mpf(start + radius), mp.mpf(radius))
        for start, radius in pieces(first, last, piece_bits)
    ]


def ndtri_of_exp(log_p: Exact) -> Exact:
    """ndtri(exp(log_p)). Newton's method leaves no trace of SciPy's first guess."""
    x = mp.mpf(float(ndtri_exp(float(log_p))))
    for _ in range(2):
        p = mp.ncdf(x)
        x -= (mp.log(p) - log_p) * p / mp.npdf(x)
    return x


def log_remainder(square: Exact) -> Exact:
    s = mp.sqrt(square)
    return 2 * mp.atanh(s) / s - 2


def exp_remainder(r: Exact) -> Exact:
    return mp.expm1(r) - r


def ndtri_slope(q: Exact) -> Exact:
    return ndtri_of_exp(mp.log(q)) / (q - 0.5)


def ndtri_tail(w: Exact) -> Exact:
    return -ndtri_of_exp(-w)


def ndtr_exponent(key: Exact) -> Exact:
    """Halving puts every value below -1, so that adding 1 to a sum with c0 in it is exact."""
    a = key - NDTR_OFFSET
    return mp.log(mp.ncdf(-a) / 2) + a * a / 2


def declarations(precision: Precision) -> Iterator[str]:
    """The lines of the header for one precision."""

    def constant(name: str, value: Exact) -> str:
        return f"#define {name} ({precision.literal(precision.round(mp.mpf(value)))})"

    def array(name: str, rows: list[list[float]]) -> Iterator[str]:
        yield f"static const real {name}[] __attribute__((aligned(64))) = {{"
        for row in rows:
            text = " ".join(f"{precision.literal(value)}," for value in row)
            yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="  ")
        yield "};"

    def series(name: str, coefficients: list[Exact]) -> Iterator[str]:
        yield f"#define {name}_TERMS {len(coefficients)}"
        yield from array(f"{name}_SERIES", [[precision.round(c) for c in coefficients]])

    short = precision.digits * 2 // 3  # leaves room to multiply by any exponent exactly
    ln2_high = mp.ldexp(mp.nint(mp.ldexp(mp.ln2, short)), -short)
    yield constant("LN2_HIGH", ln2_high)
    yield constant("LN2_LOW", mp.ln2 - ln2_high)

    yield "/* log((1 + s) / (1 - s)) = 2 s + s^3 series(s^2), for ratios within sqrt(2) of 1. */"
    span = mp.zero, (3 - mp.sqrt(8)) ** 2
    yield from series("LOG", fit_series(log_remainder, 1, precision.log_terms, *span))

    yield "/* exp(r) = 1 + r + r^2 series(r), for |r| up to log(2)/2. */"
    span = -mp.ln2 / 2, mp.ln2 / 2
    yield from series("EXP", fit_series(exp_remainder, 2, precision.exp_terms, *span))

    yield f"#define PIECE_TERMS {precision.piece_terms}"
    yield "/* ndtri(q) / (q - 1/2) by q; then, from NDTRI_TAIL_ROW, -ndtri(q) by -log q. */"
    bits = precision.ndtri_piece_bits
    body = fit_pieces(precision, ndtri_slope, NDTRI_TAIL, 0.5, bits)
    tail = fit_pieces(precision, ndtri_tail, NDTRI_TAIL_START, precision.largest_minus_log, bits)
    yield f"#define NDTRI_PIECE_BITS {bits}"
    yield f"#define NDTRI_TAIL_ROW {len(body)}"
    yield constant("NDTRI_TAIL", NDTRI_TAIL)
    yield constant("NDTRI_TAIL_START", NDTRI_TAIL_START)
    yield from array("NDTRI_PIECES", body + tail)

    yield "/* log(ndtr(-a) / 2) + a^2/2 by a + NDTR_OFFSET. */"
    bits, last = precision.ndtr_piece_bits, NDTR_OFFSET + precision.ndtr_limit
    yield f"#define NDTR_PIECE_BITS {bits}"
    yield constant("NDTR_OFFSET", NDTR_OFFSET)
    yield constant("NDTR_LIMIT", precision.ndtr_limit)
    rows = fit_pieces(precision, ndtr_exponent, NDTR_OFFSET, last, bits)
    yield from array("NDTR_PIECES", rows)


def header() -> str:
    """The text of coefficients.h."""
    with mp.workprec(WORKING_BITS):
        lines = [
            "/* Written by tools/fit_coefficients.py: change that, not this. */",
            "#pragma once",
            '#include "simd/simd.h"',
            "",
            "#if TW_REAL_BYTES == 8",
            *declarations(FLOAT64),
            "#else",
            *declarations(FLOAT32),
            "#endif",
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    HEADER.write_text(header())
