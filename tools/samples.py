"""Inputs that try acosh, ndtri and ndtr hardest, and the public tables of reference values."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import DTypeLike
from scipy import special

from tools import fit_coefficients as fits
from tools.oracle import WORKING_BITS, Exact, Floats, exact, from_precise


def every_16_bit(dtype: DTypeLike) -> Floats:
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def _piece_edges(first: float, last: float, piece_bits: int) -> Floats:
    return np.array([start for start, _ in fits.pieces(first, last, piece_bits)])


def branch_points(function: str, dtype: DTypeLike) -> Floats:
    """Where a kernel changes formula, table row or exponent, and the ends of its domain."""
    info = np.finfo(np.dtype(dtype).name)
    fit = fits.FLOAT64 if info.bits == 64 else fits.FLOAT32
    tiny, least = float(info.smallest_normal), float(info.smallest_subnormal)
    groups: list[Any]
    if function == "acosh":
        powers = 2.0 ** np.arange(64)
        log_reductions = np.cosh(np.log(np.sqrt(2) * powers))
        groups = [powers, log_reductions, np.cosh(1 / powers[:26]), [np.sqrt(info.max), info.max]]
    elif function == "ndtri":
        body = _piece_edges(fits.NDTRI_TAIL, 0.5, fit.ndtri_piece_bits)
        tail = _piece_edges(fits.NDTRI_TAIL_START, fit.largest_minus_log, fit.ndtri_piece_bits)
        groups = [body, 1 - body, np.exp(-tail), 1 - np.exp(-tail), [0, tiny, 1]]
    else:
        keys = _piece_edges(
            fits.NDTR_OFFSET, fits.NDTR_OFFSET + fit.ndtr_limit, fit.ndtr_piece_bits
        )
        edges = keys - fits.NDTR_OFFSET
        exp_reductions = special.ndtri(np.sqrt(0.5) ** np.arange(3, 64, 2))
        ends = special.ndtri_exp(np.log([tiny, least, float(info.epsneg)]) - [[0], [np.log(2)]])
        groups = [edges, -edges, exp_reductions, ends.ravel(), -ends[:, 2], [-fit.ndtr_limit]]
    return np.unique(np.concatenate(groups).astype(dtype))


def near_branch_points(function: str, dtype: DTypeLike, reach: int) -> Floats:
    """Each branch point and the `reach` floats on either side of it."""
    points = branch_points(function, dtype)
    bits = points.view(f"i{points.itemsize}")
    neighbours: Floats = np.add.outer(bits, np.arange(-reach, reach + 1, dtype=bits.dtype))
    return neighbours.ravel().view(dtype)


def scattered(function: str, dtype: DTypeLike, count: int) -> Floats:
    """About `count` seeded inputs, shared among the ranges that differ in character."""
    rng = np.random.default_rng(0)
    info = np.finfo(np.dtype(dtype).name)
    lowest = info.minexp - info.nmant

    def uniform(low: float, high: float) -> Floats:
        return rng.uniform(low, high, count // 4)

    def powers(low: float, high: float) -> Floats:
        return np.exp2(uniform(low, high))

    if function == "acosh":
        groups = [1 + powers(-info.nmant, 0), uniform(1, 1.3), powers(0, 7), powers(0, info.maxexp)]
    elif function == "ndtri":
        groups = [uniform(0, 1), powers(-16, -1), powers(lowest, -1), 1 - powers(-info.nmant, -1)]
    else:
        underflow = np.sqrt(-2 * np.log(2) * lowest)
        small = powers(-info.nmant - 4, 0) * np.sign(uniform(-1, 1))
        groups = [uniform(-9, 9), uniform(-2, 2), uniform(-underflow, 0), small]
    return np.concatenate(groups).astype(dtype)


def _boost_table(path: Path) -> tuple[Floats, list[Any]]:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return np.array([float(row["input"]) for row in rows]), [mp.mpf(r["expected"]) for r in rows]


@cache
def public_tables(folder: Path) -> list[tuple[str, str, Floats, Exact]]:
    """Name, function, inputs and exact values of each public table in `folder`."""

    def boost() -> Iterator[tuple[str, str, Floats, Exact]]:
        x, acosh = _boost_table(folder / "boost_acosh_data.csv")
        q, erfc_inv = _boost_table(folder / "boost_erfc_inv_data.csv")
        ndtri = [-mp.sqrt(2) * value for value in erfc_inv]
        for dtype in np.dtype("float32"), np.dtype("float64"):
            yield "Boost.Math", "acosh", x.astype(dtype), from_precise(acosh, dtype)
            yield "Boost.Math", "ndtri", (q / 2).astype(dtype), from_precise(ndtri, dtype)

    lines = (folder / "coremath_acosh_subsample.wc").read_text().splitlines()
    words = [line.split("#")[0].strip().replace("snan", "nan") for line in lines]
    hard = np.array([float.fromhex(word) for word in words if word])
    with mp.workprec(WORKING_BITS):
        return [*boost(), ("CORE-MATH", "acosh", hard, exact("acosh", hard))]
