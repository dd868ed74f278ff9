"""The table, the chart and the page, from a made-up run."""

import json
import os
from dataclasses import asdict, replace

import pytest

from bench import results, table
from bench.case import Group, at_most
from bench.results import Machine, Result, Run

pytest.importorskip("matplotlib")
from bench import chart, report

LARGE = Group("Large products", mean=1.0, floor=0.9)
WIN = Result("gemm", "win", LARGE, "one thread", 0.02, {"numpy": 0.08, "torch": 0.04}, floor=0.9)
LOSS = replace(WIN, name="loss", seconds=0.05, threads="all cores", flops=2e9, float64=True)
CALL = Result(
    "gemm",
    "call",
    Group("Small calls"),
    "one thread",
    3e-6,
    peers={"numpy": 2e-6},
    missing=["jax"],
    goals=[at_most(2, of="numpy")],
)
MACHINE = Machine("Some CPU", "avx2", 4, 80e9, {"numpy": "2.0", "jax": "missing"})
RUN = Run(MACHINE, [WIN, LOSS, CALL], ["border/wrong/one-thread"], True, "abcdef0", "2001-02-03")


def save(run, path):
    saved = {
        "machine_info": asdict(run.machine),
        "commit_info": {"id": run.commit, "dirty": False},
        "benchmarks": [{"extra_info": asdict(result)} for result in run.results],
        "datetime": run.date,
        "failed": run.failed,
        "complete": run.complete,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(saved))
    return path


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(2.5, "2.50 s"), (0.1234, "123 ms"), (0.00099996, "1.00 ms"), (4.2e-7, "420 ns")],
)
def test_times_have_three_digits(seconds, text):
    assert table.format_seconds(seconds) == text


def test_the_table_shows_wins_losses_and_what_is_missing():
    lines = [" ".join(line.split()) for line in table.terminal_lines(RUN)]
    assert lines[0].startswith("Some CPU, target avx2, all cores = 4 threads")
    assert lines[1] == "numpy 2.0, jax missing"
    assert lines[3:] == [
        "Large products",
        "win 1 20.0 ms 40.0 ms torch 2.00× ≥ 0.9× met",
        "geometric mean of 1 1 2.00× ≥ 1× met",
        "loss 4 50.0 ms 40.0 ms torch 0.80× ≥ 0.9× MISSED 40.0 GFLOP/s, 25% of peak",
        "geometric mean of 1 4 0.80× ≥ 1× MISSED",
        "Small calls",
        "call 1 3.00 µs 2.00 µs numpy 0.67× time ≤ 2× numpy (is 1.50×) met missing: jax",
        "Cases: 3. Targets: 3 met, 2 missed. Failed, and so not timed: border/wrong/one-thread.",
    ]


def test_rounding_does_not_hide_a_narrow_miss():
    run = replace(RUN, results=[replace(WIN, peers={"numpy": 0.01798})])
    assert "≥ 0.9× (is 0.899×)" in "".join(table.terminal_lines(run))


def test_the_chart_has_a_mark_for_every_case():
    (axes,) = chart.draw(RUN).axes
    marks = [x for marks in axes.collections for x, _ in marks.get_offsets()]
    assert marks == pytest.approx([2, 0.8, 2 / 3])
    assert axes.get_xlim()[0] < min(marks)


def test_redrawing_replaces_the_figures_and_keeps_the_prose(tmp_path):
    page = tmp_path / "performance.md"
    page.write_bytes(report.PAGE.read_bytes() + b"The last word.\n")
    report.redraw(RUN, page)
    text = page.with_name(report.CASES).read_text(encoding="utf-8")
    assert "| loss | 4 | 50.0 ms | 40.0 ms torch | 0.80× | ≥ 0.9× | **missed** |" in text
    assert "| Large products | 4 | 1 | 0.80× | 0.80× | 0.80× | **2** |" in text
    assert "<svg" in page.with_suffix(".svg").read_text(encoding="utf-8")

    report.redraw(replace(RUN, results=[WIN], complete=False), page)
    text = page.read_text(encoding="utf-8")
    assert "| loss |" not in page.with_name(report.CASES).read_text(encoding="utf-8")
    assert "This is a partial run" in text
    assert "## Method" in text
    assert text.endswith("The last word.\n")


def test_a_page_without_markers_is_left_alone(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("Prose.")
    with pytest.raises(ValueError, match="needs the lines"):
        report.redraw(RUN, page)
    assert page.read_text() == "Prose."


def test_the_default_run_is_the_latest_complete_one(tmp_path):
    with pytest.raises(FileNotFoundError, match="make bench"):
        report.latest_complete_run(tmp_path)
    for age, run in enumerate([replace(RUN, results=[WIN]), RUN, replace(RUN, complete=False)]):
        os.utime(save(run, tmp_path / "machine" / f"{age}.json"), (age, age))
    assert report.latest_complete_run(tmp_path) == RUN


def test_another_json_file_is_refused_by_name(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ValueError, match=r"other\.json is not a run"):
        results.load(tmp_path / "other.json")
