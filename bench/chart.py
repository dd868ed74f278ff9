"""Draws every ratio of a run: a row for each group, a mark for each case."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from bench.results import Run
from bench.verdicts import by_group

FASTER, SLOWER, INK = "#1b6ca8", "#d1495b", "#555555"
MARKER_AND_OFFSET = {"one thread": ("o", -0.16), "all cores": ("D", 0.16)}


def draw(run: Run) -> Figure:
    groups = by_group(result for result in run.results if result.ratio)
    figure = Figure(figsize=(9, 1.5 + 0.34 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for row, group in enumerate(groups.values()):
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f4f6", linewidth=0, zorder=0)
        for threads, results in group.items():
            marker, offset = MARKER_AND_OFFSET[threads]
            ratios = [result.ratio for result in results if result.ratio]
            heights = [row + (offset if len(group) > 1 else 0)] * len(ratios)
            colors = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
            axes.scatter(ratios, heights, s=22, c=colors, marker=marker, alpha=0.75, linewidths=0)

    axes.axvline(1, color=INK, linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("Speed over the fastest peer's, one mark for each case (red: slower)")
    axes.set_yticks(range(len(groups)), [group.title for group in groups])
    axes.set_ylim(max(len(groups), 1) - 0.5, -0.5)
    axes.tick_params(length=0, labelsize=9)
    axes.grid(axis="x", color="#dddddd", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    machine = run.machine
    axes.set_title(f"{machine.cpu}, {machine.cores} cores, {machine.target}", loc="left", size=10)
    keys = [
        Line2D([], [], color=INK, linestyle="", marker=marker, markersize=4, label=threads)
        for threads, (marker, _) in MARKER_AND_OFFSET.items()
    ]
    axes.legend(
        handles=keys, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0
    )
    return figure
