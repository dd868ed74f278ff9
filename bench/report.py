"""Publishes saved runs in docs/performance.md, with a chart and a page of every case for each.

Each pair of a target and a CPU has its own section and files. Those of other pairs are left alone.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib

from bench import ROOT, SAVED, chart, results, table
from bench.results import Machine, Result, Run
from bench.verdicts import by_group, mean_ratio, standings

PAGE = ROOT / "docs" / "performance.md"
END_OF_SUMMARIES = "<!-- end of the summaries, which bench.report writes -->"


def name_of(machine: Machine) -> str:
    """Such as "avx512-intel-xeon-processor"."""
    return "-".join(re.findall(r"[a-z0-9]+", _title(machine).replace(" on ", " ", 1).lower()))


def latest_complete_runs(folder: Path) -> list[Run]:
    """One for each target and CPU."""
    paths = sorted(folder.glob("*/*.json"), key=lambda path: path.stat().st_mtime)
    latest = {name_of(run.machine): run for run in map(results.load, paths) if run.complete}
    if not latest:
        raise FileNotFoundError(f"no complete run is saved in {folder}: run `make bench` first")
    return list(latest.values())


def publish(run: Run, page: Path) -> None:
    name = name_of(run.machine)
    cases = page.with_name(f"{page.stem}-{name}.md")
    picture = cases.with_suffix(".svg")
    summary = _summary(run, picture.name, cases.name)
    text = _with_section(page.read_text(encoding="utf-8"), name, summary)
    with matplotlib.rc_context({"svg.hashsalt": "tilewise"}):  # The same run gives the same file.
        chart.draw(run).savefig(picture, metadata={"Date": None})
    page.write_text(text, encoding="utf-8")
    cases.write_text("\n".join(_every_case(run)), encoding="utf-8")


def _with_section(text: str, name: str, lines: Iterable[str]) -> str:
    begin, end = f"<!-- summary of {name} -->", f"<!-- end of {name} -->"
    if begin not in text:
        text = text.replace(END_OF_SUMMARIES, f"{begin}\n{end}\n\n{END_OF_SUMMARIES}")
    before, _, rest = text.partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"the page needs the line {end if rest else END_OF_SUMMARIES}")
    return "\n".join([before + begin, "", *lines, end + after])


def _title(machine: Machine) -> str:
    return f"{machine.target} on " + re.sub(r"\((R|TM)\)", "", machine.cpu)


def _summary(run: Run, picture: str, cases: str) -> Iterator[str]:
    yield f"## {_title(run.machine)}\n"
    part = "" if run.complete else "**This is a partial run.** "
    yield f"{part}Measured by `make bench` on {run.date}, at commit {run.commit}."
    yield f"[Every case]({cases}) has its own row.\n"
    yield from (f"- {line}." for line in table.describe_machine(run.machine))
    yield f"- {table.tally(run)}\n"
    rows = []
    for group, members in by_group(result for result in run.results if result.ratio).items():
        every = [result for results in members.values() for result in results]
        rows.append(
            [
                group.title,
                _fastest_peers(every),
                *map(str, standings(every)),
                table.format_ratio(mean_ratio(members.get("one thread", []))),
                table.format_ratio(mean_ratio(members.get("all cores", []))),
                table.format_ratio(min(result.ratio for result in every if result.ratio)),
            ]
        )
    means = "Mean, one thread", "Mean, all cores"
    header = ["Work", "Fastest peer", "Ahead", "Level", "Behind", *means, "Worst"]
    yield from _markdown_table(header, rows)
    yield f"![Each case's speed over the fastest peer's]({picture})\n"


def _fastest_peers(cases: Sequence[Result]) -> str:
    """The one that is fastest most often comes first."""
    return ", ".join(str(peer) for peer, _ in Counter(x.best_peer for x in cases).most_common())


def _every_case(run: Run) -> Iterator[str]:
    yield f"# Every benchmark case: {_title(run.machine)}\n"
    yield f"Written by `python -m bench.report`, from a run at commit {run.commit}."
    yield f"[Performance]({PAGE.name}) has the summary and the method.\n"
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
    default = "default: the latest complete run of each target and CPU"
    parser.add_argument("run", nargs="?", type=Path, help=default)
    path = parser.parse_args().run
    try:
        for run in [results.load(path)] if path else latest_complete_runs(SAVED):
            publish(run, PAGE)
            print(f"Published {_title(run.machine)}, at {run.commit}, in {PAGE}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
