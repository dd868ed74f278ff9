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
        "Against the fastest peer of each case: 1 ahead, 0 level, 2 behind. Cases without a peer: "
        "0. Missing peers: jax. Failed, and so not timed: border/wrong/one-thread.",
    ]


def test_rounding_does_not_hide_a_narrow_miss():
    run = replace(RUN, results=[replace(WIN, peers={"numpy": 0.01798})])
    assert "≥ 0.9× (is 0.899×)" in "".join(table.terminal_lines(run))


def test_the_chart_has_a_mark_for_every_case():
    (axes,) = chart.draw(RUN).axes
    marks = [x for marks in axes.collections for x, _ in marks.get_offsets()]
    assert marks == pytest.approx([2, 0.8, 2 / 3])
    assert axes.get_xlim()[0] < min(marks)


def test_only_a_twentieth_either_way_is_level():
    cases = [replace(WIN, seconds=1, peers={"jax": x}) for x in (0.95, 0.96, 1.04, 1.06, 9)]
    text = table.tally(replace(RUN, results=[*cases, replace(WIN, peers={})]))
    assert "2 ahead, 2 level, 1 behind. Cases without a peer: 1." in text


def test_publishing_replaces_only_the_figures_of_its_own_target_and_cpu(tmp_path):
    page, cases = tmp_path / "performance.md", tmp_path / "performance-avx2-some-cpu.md"
    page.write_bytes(report.PAGE.read_bytes() + b"The last word.\n")
    for change in {"target": "avx512"}, {"cpu": "Other(R) CPU", "peers_held": True}:
        report.publish(replace(RUN, machine=replace(MACHINE, **change)), page)
    before, _, after = page.read_text(encoding="utf-8").partition(report.END_OF_SUMMARIES)
    assert "## avx2 on Other CPU" in before
    assert "the peers held to AVX2 where they allow it" in before

    report.publish(RUN, page)
    row = "| loss | 4 | 50.0 ms | 40.0 ms torch | 0.80× | ≥ 0.9× | **missed** |"
    assert row in cases.read_text(encoding="utf-8")
    assert "<svg" in cases.with_suffix(".svg").read_text(encoding="utf-8")
    own = page.read_text(encoding="utf-8").removeprefix(before)
    assert "| Large products | torch | 1 | 0 | 1 | 2.00× | 0.80× | 0.80× |" in own

    report.publish(replace(RUN, results=[WIN], complete=False), page)
    text = page.read_text(encoding="utf-8")
    assert text.startswith(before)
    assert text.endswith(after)
    assert text.count("## avx2 on Some CPU") == text.count("This is a partial run") == 1
    assert "| loss |" not in cases.read_text(encoding="utf-8")
    assert "| loss |" in (tmp_path / "performance-avx512-some-cpu.md").read_text(encoding="utf-8")


def test_a_page_without_markers_is_left_alone(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("Prose.")
    with pytest.raises(ValueError, match="needs the line"):
        report.publish(RUN, page)
    assert page.read_text() == "Prose."


def test_the_default_runs_are_the_latest_complete_ones(tmp_path):
    with pytest.raises(FileNotFoundError, match="make bench"):
        report.latest_complete_runs(tmp_path)
    wide = replace(RUN, machine=replace(MACHINE, target="avx512"))
    runs = [wide, replace(RUN, results=[WIN]), RUN, replace(RUN, complete=False)]
    for age, run in enumerate(runs):
        os.utime(save(run, tmp_path / "machine" / f"{age}.json"), (age, age))
    assert report.latest_complete_runs(tmp_path) == [wide, RUN]


def test_another_json_file_is_refused_by_name(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(ValueError, match=r"other\.json is not a run"):
        results.load(tmp_path / "other.json")
