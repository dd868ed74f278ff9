"""Adds the machine to pytest-benchmark's saved run, and prints our table in the place of its."""

from dataclasses import asdict
from typing import Any

import pytest

from bench import machine, results, table

FINISHED = pytest.StashKey[bool]()
RUN = pytest.StashKey[results.Run]()
PEAKS = pytest.StashKey[list[float]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--ours", action="store_true", help="leave out the peers")
    parser.addoption("--quick", action="store_true", help="time a few rounds only")


@pytest.fixture
def peaks(pytestconfig: pytest.Config) -> list[float]:
    """Readings of the FMA peak. The clock speed drifts, so the highest of the run counts."""
    return pytestconfig.stash.setdefault(PEAKS, [])


def pytest_benchmark_generate_machine_info(config: pytest.Config) -> dict[str, Any]:
    return asdict(machine.describe(max(config.stash.get(PEAKS, []), default=None)))


def pytest_benchmark_update_json(config: pytest.Config, output_json: dict[str, Any]) -> None:
    reporter = config.pluginmanager.getplugin("terminalreporter")
    assert isinstance(reporter, pytest.TerminalReporter)
    outcomes = reporter.stats
    failed = [report.nodeid.partition("[")[2][:-1] for report in outcomes.get("failed", [])]
    shortened = config.option.ours or config.option.quick or "deselected" in outcomes
    output_json["failed"] = failed
    output_json["complete"] = not shortened and config.stash.get(FINISHED, False)
    config.stash[RUN] = results.from_json(output_json)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Any:
    outcome = yield  # Raises after Ctrl-C or --exitfirst.
    session.config.stash[FINISHED] = True
    return outcome


def pytest_benchmark_group_stats() -> list[object]:
    return []


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if RUN in config.stash:
        for line in table.terminal_lines(config.stash[RUN]):
            terminalreporter.write_line(line, red="MISSED" in line)
