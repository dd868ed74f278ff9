"""Records `tilewise.config()` in pytest-benchmark's runs: `pytest -p tilewise.pytest_plugin`.

pytest-benchmark then warns when it compares runs of different targets or thread counts.
"""

from typing import Any

import pytest

import tilewise


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    machine_info["tilewise"] = tilewise.config()


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_compare_machine_info(
    benchmarksession: Any, machine_info: dict[str, Any], compared_benchmark: dict[str, Any]
) -> None:
    """The general warning also fires when the clock speed drifts, and so is easily ignored."""
    then, now = compared_benchmark["machine_info"].get("tilewise", {}), machine_info["tilewise"]
    for key in "target", "threads":
        if then.get(key, now[key]) != now[key]:
            benchmarksession.logger.warning(f"tilewise's {key} was {then[key]}, and is {now[key]}")
