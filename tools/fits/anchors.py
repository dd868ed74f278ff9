"""Fits for ext/math/anchors.pxd, which describes the method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mpmath import mp

from tools.fits.polynomials import chebyshev_nodes
from tools.fits.precision import FLOAT64, Exact, Function

ANCHOR_ROWS = 1024
ANCHORS_FITTED = 25  # the series is smooth along the table, so a few anchors stand for all


@dataclass(frozen=True)
class AnchorTable:
    name: str
    comment: str
    function: Function
    slope: Callable[[Exact, Exact], Exact]  # from the argument and the value
    series_variables: Callable[[Exact, Exact, Exact], tuple[Exact, Exact]]  # of x0, y0 and x - x0
    anchors: list[float]
    terms: tuple[int, int, int]  # in t, for each power of e

    def series(self) -> list[Exact]:
        """Least squares in the result's relative error."""
        powers = [(i + (j == 0), j) for j, terms in enumerate(self.terms) for i in range(terms)]
        equations, wanted = [], []
        last = len(self.anchors) - 1
        for row in (0, *(last * k // ANCHORS_FITTED for k in range(1, ANCHORS_FITTED)), last):
            x0 = mp.mpf(self.anchors[row])
            y0 = self.function(x0)
            reach = abs(self.anchors[row - 1 if row else 1] - x0) / 2
            for d in (reach * node for node in chebyshev_nodes(10)):
                y, linear = self.function(x0 + d), self.slope(x0, y0) * d
                t, e = self.series_variables(x0, y0, d)
                equations.append([linear / y * t**i * e**j for i, j in powers])
                wanted.append((y - y0 - linear) / y)
        scales = [max(abs(row[k]) for row in equations) for k in range(len(powers))]
        scaled = [
            [cell / size for cell, size in zip(row, scales, strict=True)] for row in equations
        ]
        solution = mp.lu_solve(mp.matrix(scaled), mp.matrix(wanted))
        return [c / size for c, size in zip(solution, scales, strict=True)]

    def declarations(self) -> Iterator[str]:
        values = [(x0, self.function(x0)) for x0 in map(mp.mpf, self.anchors)]
        cells = [cell for x0, y0 in values for cell in (y0, self.slope(x0, y0))]
        yield f"/* {self.comment} */"
        # Two spare cells, since a row is loaded as four columns.
        yield from FLOAT64.array(f"{self.name}_ROWS", [cells], "2 * ANCHOR_ROWS + 2")
        yield from FLOAT64.array(f"{self.name}_SERIES", [self.series()])
        fields = ", ".join((f"{self.name}_ROWS", f"{self.name}_SERIES", *map(str, self.terms)))
        yield f"static const AnchorTable {self.name} = {{{fields}}};"
