"""Fit the polynomials behind the elementwise functions, and write ext/math/coefficients.h.

After changing a fit in tools/fits/, run `python -m tools.fit_coefficients`, then `make accuracy`.
All arithmetic is mpmath's, so the header is the same on every machine.
"""

from pathlib import Path

from mpmath import mp

from tools.fits import elementary, normal
from tools.fits.precision import FLOAT32, FLOAT64

HEADER = Path(__file__).resolve().parents[1] / "ext" / "math" / "coefficients.h"
WORKING_BITS = 160
PREAMBLE = """\
/* Written by tools/fit_coefficients.py: change that, not this. */
#pragma once
#include "simd/simd.h"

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


def header() -> str:
    """The text of coefficients.h."""
    with mp.workprec(WORKING_BITS):
        lines = [
            PREAMBLE,
            *elementary.turns_per_radian(),
            "",
            "#if TW_REAL_BYTES == 8",
            *elementary.declarations(FLOAT64),
            *normal.declarations(FLOAT64),
            "#else",
            *elementary.declarations(FLOAT32),
            *normal.declarations(FLOAT32),
            "#endif",
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    HEADER.write_text(header())
