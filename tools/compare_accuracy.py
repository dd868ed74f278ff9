"""Measure our errors and the peers' on the same samples: the table and plot of docs/accuracy.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import tilewise as tw
from bench.case import SelfTimed
from bench.cases.functions import peers
from tools import oracle, samples
from tools.definitions import Floats

PLOT = Path(__file__).resolve().parents[1] / "docs" / "accuracy.png"
SAMPLES = {"float32": 2_000_000, "float64": 40_000}
PLOTTED = "acosh", "ndtri", "ndtr"
COLUMNS = ("tilewise",), ("numpy", "scipy"), ("torch",), ("jax",), ("mkl",)
BINS = 60
CEILING = 1e4  # larger errors are drawn here
# Dashed and on top, because it often coincides with another peer.
NUMPY_LINE = {"label": "NumPy or SciPy", "color": "tab:blue", "linestyle": "--", "zorder": 3}
LINES: dict[str, dict[str, Any]] = {
    "tilewise": {"label": "tilewise", "color": "black", "linewidth": 2.5},
    "numpy": NUMPY_LINE,
    "scipy": NUMPY_LINE,
    "torch": {"label": "PyTorch", "color": "tab:red"},
    "jax": {"label": "JAX", "color": "tab:green"},
    "mkl": {"label": "MKL, high accuracy", "color": "tab:orange"},
}


def normal_samples(function: str, dtype: str) -> Floats:
    """Without subnormal inputs and results, which JAX flushes to zero by design."""
    x = samples.scattered(function, dtype, SAMPLES[dtype])
    y = oracle.in_float64(function, x, x.dtype)
    normal = np.minimum(abs(x), abs(y)) > 2 * np.finfo(dtype).smallest_normal
    return np.compress(normal & np.isfinite(y), x)


def errors_by_library(function: str, x: Floats) -> Iterator[tuple[str, Floats]]:
    exact = oracle.exact(function, x)
    yield "tilewise", exact.errors(getattr(tw, function)(x))
    for name, prepare in peers(function, x).items():
        try:
            call = prepare()
        except ImportError:
            print(f"{name} is not installed")
            continue
        assert not isinstance(call, SelfTimed)
        yield name, exact.errors(np.asarray(call()))


def abscissa(function: str, x: Floats) -> tuple[str, Floats]:
    """A scale that gives each function's regimes room."""
    x = x.astype(np.float64)
    if function == "acosh":
        return "log10 acosh(x)", np.log10(np.arccosh(x))
    if function == "ndtri":
        return "ndtri(p)", oracle.in_float64(function, x, x.dtype)
    return "x", x


def draw(axes: Any, library: str, position: Floats, errors: Floats) -> None:
    """The largest error in each bin."""
    edges = np.histogram_bin_edges(position, BINS)
    largest = np.zeros(BINS)
    np.maximum.at(largest, np.digitize(position, edges[1:-1]), np.minimum(errors, CEILING))
    centres, filled = (edges[:-1] + edges[1:]) / 2, largest > 0
    axes.plot(centres[filled], largest[filled], **LINES[library])


def plot(axes: Any, function: str, x: Floats, errors: dict[str, Floats]) -> None:
    label, position = abscissa(function, x)
    for library, its_errors in errors.items():
        draw(axes, library, position, its_errors)
    axes.axhline(oracle.BOUNDS[function][x.dtype.name], color="grey", ls=":", label="our bound")
    axes.set(title=f"{function} {x.dtype}", xlabel=label, ylabel="largest error, ULP")
    if function == "ndtr":
        axes.set(yscale="log", ylim=(0.3, 1.5 * CEILING))
    else:
        axes.set(ylim=(0, 4.5))


def cell(x: Floats, errors: Floats) -> str:
    return f"{errors.max():.3g} at {x[errors.argmax()]!s}"


def main() -> None:
    tw.set_num_threads(1)
    figure, grid = plt.subplots(2, len(PLOTTED), figsize=(12, 6.5), layout="constrained")
    for row, dtype in enumerate(SAMPLES):
        for function in oracle.BOUNDS:
            x = normal_samples(function, dtype)
            errors = dict(errors_by_library(function, x))
            cells = ["".join(cell(x, errors[n]) for n in names if n in errors) for names in COLUMNS]
            print(f"| `{function}` {dtype} |", " | ".join(cells), "|", flush=True)
            if function in PLOTTED:
                plot(grid[row, PLOTTED.index(function)], function, x, errors)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(PLOT, dpi=100)


if __name__ == "__main__":
    main()
