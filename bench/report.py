"""Redraws the chart of docs/performance.md, and the page of every case, from a saved run."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib

from bench import ROOT, SAVED, chart, results, table
from bench.results import Run
from bench.verdicts import by_group, mean_ratio

PAGE = ROOT / "docs" / "performance.md"
CASES = "performance-cases.md"


def latest_complete_run(folder: Path) -> Run:
    for path in sorted(folder.glob("*/*.json"), key=lambda path: -path.stat().st_mtime):
        if (run := results.load(path)).complete:
            return run
    raise FileNotFoundError(f"no complete run is saved in {folder}: run `make bench` first")


def redraw(run: Run, page: Path) -> None:
    picture = page.with_suffix(".svg")
    text = page.read_text(encoding="utf-8")
    text = _fill(text, "summary", _summary(run, picture.name))
    every_case = "\n".join([*_groups(run), *_cases(run)])
    with matplotlib.rc_context({"svg.hashsalt": "tilewise"}):  # The same run gives the same file.
        chart.draw(run).savefig(picture, metadata={"Date": None})
    page.write_text(text, encoding="utf-8")
    page.with_name(CASES).write_text(every_case, encoding="utf-8")


def _fill(text: str, name: str, lines: Iterable[str]) -> str:
    begin, end = f"<!-- {name}: drawn by bench.report -->", f"<!-- end of {name} -->"
    before, _, rest = text.partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"the page needs the lines {begin} and {end}")
    return "\n".join([before + begin, "", *lines, end + after])


def _summary(run: Run, picture: str) -> Iterator[str]:
    yield f"![Each case's speed over the fastest peer's]({picture})\n"
    part = "" if run.complete else "**This is a partial run.** "
    yield f"{part}Measured by `make bench` on {run.date}, at commit {run.commit}.\n"
    yield from (f"- {line}." for line in table.describe_machine(run.machine))
    yield f"- {table.tally(run)}\n"


def _groups(run: Run) -> Iterator[str]:
    yield "# Every benchmark case\n"
    yield f"Written by `python -m bench.report`, from a run on {run.machine.cpu}."
    yield f"[Performance]({PAGE.name}) has the method.\n"
    rows = []
    for group, members in by_group(run.results).items():
        for threads, cases in members.items():
            ratios = [case.ratio for case in cases if case.ratio]
            spread = [min(ratios, default=None), mean_ratio(cases), max(ratios, default=None)]
            missed = sum(verdict.missed for verdict in table.group_verdicts(run, cases))
            rows.append(
                [
                    group.title,
                    str(run.machine.thread_count(threads)),
                    str(len(cases)),
                    *map(table.format_ratio, spread),
                    f"**{missed}**" if missed else "",
                ]
            )
    header = ["Work", "Threads", "Cases", "Worst", "Geometric mean", "Best", "Targets missed"]
    yield from _markdown_table(header, rows)


def _cases(run: Run) -> Iterator[str]:
    for group, members in by_group(run.results).items():
        yield f"## {group.title}\n"
        rows = [
            row._replace(verdict=row.verdict.replace("MISSED", "**missed**"))
            for row in table.group_rows(run, members)
        ]
        yield from _markdown_table(table.HEADER, rows)


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Leaves out the columns that are empty."""
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    for row in [header, ["---"] * len(header), *rows]:
        yield "| " + " | ".join(row[column].replace("|", r"\|") for column in used) + " |"
    yield ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, help="default: the latest complete run")
    path = parser.parse_args().run
    try:
        redraw(results.load(path) if path else latest_complete_run(SAVED), PAGE)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Redrew {PAGE}")


if __name__ == "__main__":
    main()
