"""The two precisions that kernels are compiled for."""

import struct
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from mpmath import mp

Exact: TypeAlias = Any  # an mpmath number
Function: TypeAlias = Callable[[Exact], Exact]
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Precision:
    """A float format, and how its numbers are written in C."""

    code: str  # for `struct`
    digits: int

    def choose(self, for_float32: Choice, for_float64: Choice) -> Choice:
        return for_float32 if self.code == "f" else for_float64

    @property
    def short_bits(self) -> int:
        """Fraction bits that leave room to multiply exactly by any exponent, in eighths."""
        return self.choose(12, 38)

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

    def constant(self, name: str, value: Exact) -> str:
        return f"#define {name} ({self.literal(self.round(mp.mpf(value)))})"

    def array(self, name: str, rows: list[list[Exact]], length: str = "") -> Iterator[str]:
        yield f"static const real {name}[{length}] __attribute__((aligned(64))) = {{"
        for row in rows:
            text = " ".join(f"{self.literal(self.round(mp.mpf(value)))}," for value in row)
            yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="  ")
        yield "};"

    def series(self, name: str, coefficients: list[Exact]) -> Iterator[str]:
        yield f"#define {name}_TERMS {len(coefficients)}"
        yield from self.array(f"{name}_SERIES", [coefficients])

    def high_and_low(self, name: str, values: list[Exact]) -> Iterator[str]:
        yield from self.array(f"{name}_HIGH", [values])
        yield from self.array(f"{name}_LOW", [[value - self.round(value) for value in values]])


FLOAT32 = Precision(code="f", digits=24)
FLOAT64 = Precision(code="d", digits=53)


def to_fraction_bits(value: Exact, bits: int) -> Exact:
    return mp.ldexp(mp.nint(mp.ldexp(value, bits)), -bits)
