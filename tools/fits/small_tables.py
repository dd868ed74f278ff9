"""Fits for ext/math/small_tables.pxd, which describes the layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from mpmath import mp

from tools.fits.polynomials import chebyshev_nodes, interpolator
from tools.fits.precision import Exact, Function, Precision, to_fraction_bits

FIRST_KEY = 2.0  # its exponent is a multiple of every number of rows, so it names row 0
COLUMNS = 4  # that a vector looks up at a time


@dataclass(frozen=True)
class SmallTable:
    """`function` from `start` to `limit`, in pieces that double in width every 2**piece_bits."""

    name: str
    comment: str
    precision: Precision
    function: Function
    # What a row's head is: the function's value, that value with few bits, or the value / argument.
    head: Literal["value", "short value", "slope"]
    limit: float
    piece_bits: int
    terms: int
    start: float = 0.0  # if not 0, `limit / start` is the ratio of the last key to the first
    flat_key: float = 0.0  # if not 0, the key from which "slope" gives way to "value"

    @cached_property
    def keys(self) -> list[float]:
        """The edges of the pieces."""
        per_binade, rows = 2**self.piece_bits, self.precision.choose(32, 16)
        places = (divmod(row, per_binade) for row in range(rows + 1))
        return [FIRST_KEY * 2**binade * (1 + piece / per_binade) for binade, piece in places]

    @property
    def offset(self) -> float:
        """From 0, the first piece has half the width, since its centre is at its edge."""
        return 0.0 if self.start else (self.keys[0] + self.keys[1]) / 2

    @property
    def scale(self) -> float:
        """A little short, so that `limit` falls in the last piece."""
        return self.precision.round(mp.mpf(self.keys[-1] - self.offset) / self.limit * 0.9999)

    @property
    def edges(self) -> list[float]:
        return [max((key - self.offset) / self.scale, 0.0) for key in self.keys]

    def row(self, low: Exact, high: Exact) -> list[Exact]:
        """The centre, the head, and the coefficients from the highest power down."""
        centre = mp.mpf(self.precision.round((low + high) / 2) if low else 0)
        flat = self.flat_key and centre * self.scale + self.offset > self.flat_key
        sloping = self.head == "slope" and not flat
        if sloping:
            near = centre or mp.ldexp(1, -mp.prec)
            head = self.precision.round(self.function(near) / near)
        elif self.head == "short value":
            head = to_fraction_bits(self.function(centre), self.precision.short_bits)
        else:
            head = self.precision.round(self.function(centre))

        def rest(a: Exact) -> Exact:
            return self.function(a) - (head * a if sloping else head)

        if centre:
            fit = interpolate(rest, self.terms, centre, high - centre)
        else:  # exact at 0
            at_zero = rest(mp.zero)
            nodes = [high * (1 + node) / 2 for node in chebyshev_nodes(self.terms - 1)]
            powers = mp.matrix([[t**k for k in range(self.terms - 1)] for t in nodes])
            fit = [at_zero, *mp.lu_solve(powers, [(rest(t) - at_zero) / t for t in nodes])]
        return [centre, head, *reversed(fit)]

    def declarations(self) -> Iterator[str]:
        def literal(value: Exact) -> str:
            return self.precision.literal(self.precision.round(mp.mpf(value)))

        padding = [0] * (-(self.terms + 2) % COLUMNS)
        rows = [self.row(*ends) + padding for ends in pairwise(map(mp.mpf, self.edges))]
        yield f"/* {self.comment} */"
        cells = f"{self.name}_CELLS"
        yield f"static const real {cells}[][4 * SMALL_ROWS] __attribute__((aligned(64))) = {{{{"
        for first in range(0, len(rows[0]), COLUMNS):
            if first:
                yield "}, {"
            for i, row in enumerate(rows):
                yield f"  SMALL_ROW({i}, {', '.join(map(literal, row[first : first + COLUMNS]))}),"
        yield "}};"
        numbers = ", ".join(map(literal, (self.scale, self.offset, self.limit, self.flat_key)))
        yield f"static const SmallTable {self.name} = {{"
        yield f"  (const real *){cells}, {numbers}, {self.piece_bits}, {self.terms},"
        yield "};"


def interpolate(function: Function, terms: int, centre: Exact, radius: Exact) -> list[Exact]:
    """Coefficients of powers of the distance from the centre."""
    values = [function(centre + radius * node) for node in chebyshev_nodes(terms)]
    return [c / radius**k for k, c in enumerate(interpolator(terms) * mp.matrix(values))]
