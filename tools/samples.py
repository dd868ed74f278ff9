"""Inputs that try each function hardest, and the public tables of reference values."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from mpmath import mp
from numpy.typing import DTypeLike
from scipy import special

from tools.definitions import Floats
from tools.fits import elementary, normal
from tools.fits.polynomials import pieces
from tools.fits.precision import FLOAT32, FLOAT64
from tools.oracle import WORKING_BITS, Exact, exact, from_precise

# Their kernels work on |x|, and then only set the sign.
SYMMETRIC = ("tanh", "asinh", "atanh", "sin", "cos", "erf", "erfinv")


def every_16_bit(dtype: DTypeLike) -> Floats:
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def _piece_edges(first: float, last: float, piece_bits: int) -> Floats:
    return np.array([start for start, _ in pieces(first, last, piece_bits)])


def _nearest_to_quarter_turns(digits: int, exponents: range) -> list[float]:
    """A float of each exponent that is very near a multiple of pi/2, by continued fractions."""
    found = []
    for exponent in exponents:
        with mp.workprec(max(exponent, 0) + 4 * digits):
            rest, earlier, denominator = mp.frac(mp.ldexp(2 / mp.pi, exponent - digits)), 0, 1
            while (later := int(1 / rest) * denominator + earlier) < 2**digits:
                rest, earlier, denominator = mp.frac(1 / rest), denominator, later
        found.append(float(mp.ldexp(denominator, exponent - digits)))
    return found


def branch_points(function: str, dtype: DTypeLike) -> Floats:
    """Where a kernel changes formula, table row or exponent, and the ends of its domain."""
    info = np.finfo(np.dtype(dtype).name)
    precision = FLOAT64 if info.bits == 64 else FLOAT32
    large = normal.large_tables(precision)
    small = normal.small_tables(precision) | {"TANH": elementary.tanh_table(precision)}
    rows = {name: np.array([*table.edges, table.limit]) for name, table in small.items()}
    tiny, least, most = map(float, (info.smallest_normal, info.smallest_subnormal, info.max))
    log_ends = np.log([tiny, least, float(info.epsneg)]) - [[0], [np.log(2)]]
    powers = 2.0 ** np.arange(64)
    log_reductions = np.outer(powers[:26], elementary.log_edges()[1:]).ravel()
    exp_reductions = np.log(2) / 16 * np.arange(1, 64, 2)
    erfinv_rows = np.concatenate([rows["ERFINV_BODY"], np.exp(-rows["ERFINV_TAIL"])])
    # Halfway between anchors: the first, where the step cancels most, and a spread of the rest.
    anchors = [np.array(table.anchors) for table in normal.anchor_tables().values()]
    erf_anchors, _, erfinv_anchors = (
        np.sort((a[1:] + a[:-1]) / 2)[np.r_[:8, 7 : a.size - 1 : 20]] for a in anchors
    )
    erfinv_rows = np.concatenate([erfinv_rows, 1 - erfinv_anchors, [normal.ERFINV_ANCHOR_LIMIT]])
    groups: list[Any]
    match function:
        case "acosh":
            groups = [powers, np.cosh(np.log(np.sqrt(2) * powers)), np.cosh(1 / powers[:26])]
        case "ndtri":
            body = _piece_edges(normal.NDTRI_TAIL, 0.5, large.ndtri_piece_bits)
            tail = _piece_edges(
                normal.NDTRI_TAIL_START, large.largest_minus_log, large.ndtri_piece_bits
            )
            groups = [body, 1 - body, np.exp(-tail), 1 - np.exp(-tail)]
        case "ndtr":
            offset = normal.NDTR_OFFSET
            keys = _piece_edges(offset, offset + large.ndtr_limit, large.ndtr_piece_bits)
            reductions = special.ndtri(np.sqrt(0.5) ** np.arange(3, 64, 2))
            groups = [keys - offset, reductions, special.ndtri_exp(log_ends), [large.ndtr_limit]]
        case "exp" | "expm1" | "sigmoid" | "silu" | "gelu_tanh":
            groups = [exp_reductions, log_ends, [np.log(most), info.nmant, 8, 11, 22, 110, 753]]
            groups += [[elementary.expm1_moderate(precision)]]
        case "softplus":
            steps = np.log(abs(np.outer([1, 2], elementary.log_edges()) - 1))
            groups = [exp_reductions, log_ends, steps, [np.log(64), info.nmant]]
        case "log" | "log2":
            groups = [log_reductions, log_reductions / 2**25]
        case "log1p":
            groups = [log_reductions - 1, log_reductions / 2**25 - 1, powers, 1 / powers]
        case "asinh":
            groups = [np.sinh(np.log(log_reductions)), powers, 1 / powers]
        case "atanh":
            groups = [np.tanh(np.log(log_reductions) / 2), 1 / powers, 1 - 1 / powers]
        case "sin" | "cos":
            exponents = [range(1, 48), range(48, info.maxexp, info.maxexp // 128)]
            groups = [_nearest_to_quarter_turns(precision.digits, some) for some in exponents]
            groups += [np.pi / 16 * np.arange(64), [elementary.huge_angle(precision)]]
        case "tanh":
            groups = [rows["TANH"]]
        case "erf":
            groups = [rows.get("ERF", erf_anchors), [normal.ERF_ANCHOR_LIMIT]]
        case "erfc":
            groups = [rows["ERFC_EXPONENT"], special.ndtri_exp(log_ends) / np.sqrt(2)]
            groups += [erf_anchors, [normal.ERF_ANCHOR_LIMIT]]
        case "gelu" | "log_ndtr":
            groups = [rows["NORMAL_EXPONENT"], special.ndtri_exp(log_ends), powers, [9]]
            groups += [[np.sqrt(2) * np.sqrt(most)]]
        case "erfinv":
            groups = [1 - erfinv_rows]
        case "erfcinv":
            groups = [erfinv_rows, 2 - erfinv_rows]
        case "ndtri_exp":
            groups = [np.log(rows["ERFINV_BODY"] / 2), np.log1p(-erfinv_rows / 2), [np.log(2)]]
            groups += [rows["ERFINV_TAIL"], rows["ERFINV_TAIL"] + np.log(2), [0.25]]
        case _:
            raise ValueError(f"no branch points are listed for {function}")
    sizes = np.concatenate([*map(np.ravel, groups), [0, tiny, 1, np.sqrt(most), most]])
    return np.unique(np.concatenate([sizes, -sizes]).astype(dtype))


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

    def signed(sizes: Floats) -> Floats:
        return np.copysign(sizes, uniform(-1, 1))

    small, any_size = signed(powers(-info.nmant - 4, 0)), signed(powers(lowest, info.maxexp - 1e-3))
    underflow, near_one = np.log(2) * lowest, 1 - powers(-info.nmant, -1)
    match function:
        case "acosh":
            groups = [1 + abs(small), uniform(1, 1.3), powers(0, 7), powers(0, info.maxexp)]
        case "ndtri":
            groups = [uniform(0, 1), powers(-16, -1), powers(lowest, -1), near_one]
        case "ndtr" | "gelu":
            groups = [uniform(-9, 9), uniform(-2, 2), uniform(-np.sqrt(-2 * underflow), 0), small]
        case "log_ndtr":
            reach = np.sqrt(-2 * underflow)
            groups = [uniform(-4, 4), uniform(-reach, reach), -powers(3, info.maxexp / 2), small]
        case "erfc":
            groups = [uniform(-6, 6), uniform(-1, 1), uniform(0, np.sqrt(-underflow)), small]
        case "exp" | "expm1" | "sigmoid" | "silu" | "softplus":
            groups = [uniform(-20, 20), uniform(-1, 1), uniform(underflow - 8, -underflow), small]
        case "gelu_tanh":
            groups = [uniform(-9, 9), uniform(-2, 2), uniform(np.cbrt(14 * underflow), 0), small]
        case "log" | "log2":
            groups = [uniform(0, 4), uniform(0.6, 1.5), 1 + small, abs(any_size)]
        case "log1p":
            groups = [uniform(-1, 3), -near_one, small, abs(any_size)]
        case "tanh" | "erf" | "asinh":
            groups = [signed(powers(0, 4.5)), uniform(-2, 2), small, any_size]
        case "sin" | "cos":
            groups = [uniform(-7, 7), signed(powers(0, 40)), small, any_size]
        case "atanh" | "erfinv":
            groups = [uniform(-1, 1), signed(near_one), small, signed(powers(lowest, 0))]
        case "erfcinv":
            groups = [uniform(0, 2), powers(-16, 0), powers(lowest, 0), 1 + small]
        case "ndtri_exp":
            groups = [
                np.log(uniform(0, 1)),
                -powers(-12, 14),
                small / 2 - np.log(2),
                -abs(any_size),
            ]
        case _:
            raise ValueError(f"no ranges are listed for {function}")
    return np.concatenate(groups).astype(dtype)


@np.errstate(all="ignore")
def power_pairs(dtype: DTypeLike, count: int) -> tuple[Floats, Floats]:
    """Bases and exponents for pow, in no order, with results over the whole range of the dtype."""
    rng, size = np.random.default_rng(0), count // 5
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    lowest, highest = info.minexp - info.nmant, info.maxexp - 0.01
    near_one = 1 + rng.choice([-0.5, 1], size) * np.exp2(rng.uniform(-info.nmant, 0, size))
    anywhere = np.exp2(rng.uniform(lowest, highest, size))
    bases = np.concatenate([near_one, anywhere, rng.uniform(0.5, 2, size)]).astype(dtype)
    powers = rng.uniform(lowest - 2, highest + 1, bases.size) / np.log2(bases.astype(float))
    x = np.concatenate([bases.astype(float), rng.uniform(0, 10, size), rng.uniform(-9, 9, size)])
    y = np.concatenate([powers, rng.uniform(-4, 4, size), rng.integers(-12, 13, size)])
    order = rng.permutation(x.size)
    return x[order].astype(dtype), y[order].astype(dtype)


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
            yield "Boost.Math", "erfcinv", q.astype(dtype), from_precise(erfc_inv, dtype)

    lines = (folder / "coremath_acosh_subsample.wc").read_text().splitlines()
    words = [line.split("#")[0].strip().replace("snan", "nan") for line in lines]
    hard = np.array([float.fromhex(word) for word in words if word])
    with mp.workprec(WORKING_BITS):
        return [*boost(), ("CORE-MATH", "acosh", hard, exact("acosh", hard))]
