"""Judges the result of every float32 input, at about a nanosecond each.

Asking SciPy for four billion values would take minutes for each function. But over a run of
consecutive floats a function is all but a polynomial, so a few of SciPy's values give the rest, and
a few more confirm that. The oracle itself judges any run where they do not, and the worst run.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial import chebyshev, polynomial

import tilewise as tw
from tilewise._native import runtime
from tools import oracle
from tools.definitions import Floats

RUN = 2**12
BATCH = 2**6 * RUN  # inputs at a time, which stay in cache
BATCHES = 2**32 // BATCH
TERMS = 8
TOLERANCE = 1e-4  # in ULP, between a run's polynomial and SciPy
FLOAT32 = np.dtype("float32")


@dataclass
class Worst:
    """The largest error so far, and the input that gave it."""

    error: float = 0.0
    input: float = float("nan")

    def update(self, x: Floats, errors: Floats) -> None:
        at = errors.argmax()
        if errors[at] > self.error:
            self.error, self.input = float(errors[at]), float(x[at])


def results(
    function: str, x: Floats, targets: Iterable[str], *others: Floats
) -> Iterator[tuple[str, Floats]]:
    chosen = tw.target()
    for target in targets:
        runtime.use_target(target)
        try:
            yield target, getattr(tw, function)(x, *others)
        finally:
            runtime.use_target(chosen)


@cache
def _largest_errors() -> Callable[..., None]:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "sweep.so"), Path(__file__).with_suffix(".c")
        flags = "-O3", "-march=native", "-shared", "-fPIC", f"-DRUN={RUN}", f"-DTERMS={TERMS}"
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        call = ctypes.CDLL(str(library)).largest_errors
    call.argtypes = [*[np.ctypeslib.ndpointer(flags="C")] * 3, ctypes.c_size_t]
    return call


@cache
def _interpolation() -> tuple[Floats, Floats, Floats]:
    """Places in a run, to fit at and then to confirm at, and the matrix for each step."""
    fitted = np.rint((chebyshev.chebpts1(TERMS) + 1) * (RUN - 1) / 2)
    places = np.concatenate([fitted, [0, RUN // 2, RUN - 1]]).astype(int)
    powers = polynomial.polyvander(places * 2 / (RUN - 1) - 1, TERMS - 1)
    return places, np.linalg.inv(powers[:TERMS]).T, powers[TERMS:].T


@np.errstate(all="ignore")
def _polynomials(function: str, runs: Floats) -> tuple[Floats, Floats]:
    """A polynomial for each run, and whether to trust it."""
    places, to_coefficients, to_values = _interpolation()
    values = oracle.in_float64(function, runs[:, places], FLOAT32)
    first = values[:, :1]
    fits = (values[:, :TERMS] - first) @ to_coefficients
    fits[:, :1] = np.where(np.isfinite(first), fits[:, :1] + first, first)
    misfit = abs(fits @ to_values - values[:, TERMS:]) / oracle.ulp_of(values[:, TERMS:], FLOAT32)
    # Each domain is an interval, so a run that is NaN or infinite at both ends is so throughout.
    constant = (values == first).all(axis=1) | np.isnan(values).all(axis=1)
    return fits, constant | (misfit < TOLERANCE).all(axis=1)


def sweep(function: str, batches: Iterable[int], targets: list[str]) -> dict[str, Worst]:
    worst = {target: Worst() for target in targets}
    offsets, errors = np.arange(BATCH, dtype=np.uint32), np.empty(BATCH // RUN)
    for batch in batches:
        runs = (offsets + np.uint32(batch * BATCH)).view(FLOAT32).reshape(-1, RUN)
        fits, trusted = _polynomials(function, runs)
        doubtful = runs[~trusted].ravel()
        truth = oracle.exact(function, doubtful) if doubtful.size else None
        for target, y in results(function, runs, targets):
            if truth:
                worst[target].update(doubtful, truth.errors(y[~trusted].ravel()))
            _largest_errors()(y, fits, errors, len(runs))
            errors[~trusted] = 0
            at = errors.argmax()
            if not errors[at] <= worst[target].error:
                worst[target].update(runs[at], oracle.exact(function, runs[at]).errors(y[at]))
    return worst
