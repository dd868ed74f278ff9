"""Fit the polynomials behind the elementwise functions, and write their headers in ext/math/.

After changing a fit in tools/fits/, run `python -m tools.fit_coefficients`, then `make accuracy`.
All arithmetic is mpmath's, so the headers are the same on every machine.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from mpmath import mp

from tools.fits import elementary, normal, power
from tools.fits.precision import FLOAT32, FLOAT64, Precision

FOLDER = Path(__file__).resolve().parents[1] / "ext" / "math"
WORKING_BITS = 160
PREAMBLE = """\
/* Written by tools/fit_coefficients.py: change that, not this. */
#pragma once
#include "simd/simd.h"
"""
TABLE_TYPES = """\
typedef struct {
  const real *cells;
  real scale, offset, limit, flat_key;
  int piece_bits, terms;
} SmallTable;

typedef struct {
  const real *rows, *series;
  int first_terms, second_terms, third_terms;
} AnchorTable;
"""


def for_each_precision(*fits: Callable[[Precision], Iterator[str]]) -> Iterator[str]:
    for opening, precision in ("#if TW_REAL_BYTES == 8", FLOAT64), ("#else", FLOAT32):
        yield opening
        for declarations in fits:
            yield from declarations(precision)
    yield "#endif"


def headers() -> dict[Path, str]:
    with mp.workprec(WORKING_BITS):
        lines = {
            "coefficients.h": [
                TABLE_TYPES,
                *elementary.turns_per_radian(),
                "",
                *for_each_precision(elementary.declarations, normal.declarations),
            ],
            "power_coefficients.h": [*for_each_precision(power.declarations)],
        }
    return {FOLDER / name: "\n".join([PREAMBLE, *body, ""]) for name, body in lines.items()}


if __name__ == "__main__":
    for path, text in headers().items():
        path.write_text(text)
