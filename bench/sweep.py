"""Times matrix multiply over many shapes and draws a heat map: `python -m bench.sweep`.

Each cell is the time of the faster of NumPy and PyTorch over ours, on one thread, called from
Python. The whole sweep takes under a minute.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

import tilewise as tw
from bench import machine
from bench.timing import Effort, Rival, alternate

SIZES = [*range(1, 41), 48, 63, 100, 255, 513]
# m, n and k, where 0 stands for the size that is swept.
PATTERNS = [
    *[(0, 500, 500), (500, 0, 500), (500, 500, 0)],
    *[(0, 0, 2000), (0, 2000, 0), (2000, 0, 0), (0, 0, 0)],
]
WIDTHS = (500, 0, 500)
VECTOR_BYTES = {"avx512": 64, "avx2": 32}
DTYPES = ["float32", "float64"]
LAYOUTS = ["a @ b", "a @ b.T", "a.T @ b", "a.T @ b.T"]
EFFORT = Effort(turns=3, turn_seconds=0.0007, enough_seconds=0.01)
POOR = 0.7
PICTURE = Path(__file__).parent.parent / "docs/matmul-sweep.png"

Table = NDArray[np.float64]


def seconds(dtype: str, layout: str, m: int, n: int, k: int) -> tuple[float, float]:
    """Ours, and the faster peer's."""
    rng = np.random.default_rng(0)
    a = rng.random((k, m)).T if layout.startswith("a.T") else rng.random((m, k))
    b = rng.random((n, k)).T if layout.endswith("b.T") else rng.random((k, n))
    a, b = a.astype(dtype), b.astype(dtype)
    if not np.allclose(tw.matmul(a, b), a @ b, rtol=1e-4):
        raise ArithmeticError(f"{layout} is wrong for {m} x {n} x {k} in {dtype}")
    rivals = [
        Rival(partial(tw.matmul, a, b)),
        Rival(partial(np.matmul, a, b)),
        Rival(partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b))),
    ]
    alternate(rivals, EFFORT)
    ours, *peers = (min(rival.rounds) for rival in rivals)
    return ours, min(peers)


def sweep(dtype: str, layout: str) -> Table:
    """Our seconds and the faster peer's, each with a row for each pattern."""
    times = np.empty((2, len(PATTERNS), len(SIZES)))
    for (row, pattern), (column, size) in product(enumerate(PATTERNS), enumerate(SIZES)):
        times[:, row, column] = seconds(dtype, layout, *(fixed or size for fixed in pattern))
    return times


def over_whole_vectors(ours: Table, dtype: str) -> list[float]:
    """The time of each ragged width up to 40, over that of the next multiple of a vector."""
    lanes = VECTOR_BYTES.get(tw.config()["target"], 16) // np.dtype(dtype).itemsize
    times = dict(zip(SIZES, ours[PATTERNS.index(WIDTHS)], strict=True))
    return [times[n] / times[n + -n % lanes] for n in range(1, 41) if n % lanes]


def label(pattern: tuple[int, int, int]) -> str:
    return " × ".join(str(size or "s") for size in pattern)


def draw(tables: dict[tuple[str, str], Table]) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    grid = figure.subplots(len(LAYOUTS), len(DTYPES), sharex=True, sharey=True)
    ticks = [i for i, size in enumerate(SIZES) if size == 1 or size % 4 == 0 or size > 40]
    for (dtype, layout), ratios in tables.items():
        axes = grid[LAYOUTS.index(layout), DTYPES.index(dtype)]
        image = axes.imshow(ratios, cmap="RdBu", norm=LogNorm(1 / 4, 4), aspect="auto")
        axes.plot(*np.nonzero(ratios < POOR)[::-1], "k.", markersize=2)
        axes.set_title(f"{dtype}, {layout}", loc="left", size=10)
        axes.set_yticks(range(len(PATTERNS)), map(label, PATTERNS), size=8)
        axes.set_xticks(ticks, [str(SIZES[i]) for i in ticks], size=8, rotation=90)
    bar = figure.colorbar(image, ax=grid, format="{x:g}×", ticks=[0.25, 0.5, 1, 2, 4], shrink=0.6)
    bar.minorticks_off()
    bar.set_label(f"Speed over the faster of NumPy and PyTorch (dotted: under {POOR}×)")
    host = machine.describe(None)
    figure.suptitle(f"m × n × k on one thread: {host.cpu}, {host.target}", size=11)
    figure.supxlabel("s", size=10)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=PICTURE)
    picture = parser.parse_args().picture
    tw.set_num_threads(1)
    machine.set_peer_threads(1)
    times = {(dtype, layout): sweep(dtype, layout) for dtype, layout in product(DTYPES, LAYOUTS)}
    tables = {key: peer / ours for key, (ours, peer) in times.items()}
    draw(tables).savefig(picture, dpi=90)
    for pattern, ratios in zip(PATTERNS, np.hstack([*tables.values()]), strict=True):
        print(
            f"{label(pattern):16} geometric mean {np.exp(np.log(ratios).mean()):.2f}×, "
            f"worst {ratios.min():.2f}×, {np.mean(ratios < POOR):.0%} under {POOR}×"
        )
    ragged = np.hstack([over_whole_vectors(ours, dtype) for (dtype, _), (ours, _) in times.items()])
    print(
        f"A ragged width's time over the next whole vector's: median {np.median(ragged):.2f}, "
        f"worst {ragged.max():.2f}, {np.mean(ragged > 1.1):.0%} over 1.1"
    )


if __name__ == "__main__":
    main()
