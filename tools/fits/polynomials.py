"""Fits for ext/math/polynomials.pxd: whole polynomials, and large tables of pieces."""

import math
from collections.abc import Iterator
from functools import cache

from mpmath import mp

from tools.fits.precision import Exact, Function, Precision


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


def piece_terms(precision: Precision) -> int:
    """Even, and a multiple of the four columns that a vector loads at a time."""
    return precision.choose(4, 12)


def fit_piece(
    precision: Precision, function: Function, centre: Exact, radius: Exact
) -> list[float]:
    """One row: coefficients of powers of t - centre, the last sharing its word with c0's error."""
    terms = piece_terms(precision)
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
