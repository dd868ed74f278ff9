import json
import subprocess
import sys

import pytest

import tilewise as tw
from support import run

pytest.importorskip("pytest_benchmark")

BENCHMARK = """
import tilewise as tw

def test_acosh(benchmark):
    benchmark.pedantic(tw.acosh, ([2.0],))
"""


@pytest.mark.stress
def test_runs_record_the_config_and_a_comparison_names_a_change(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(BENCHMARK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = sys.executable, "-m", "pytest", "-p", "benchmark", "-p", "tilewise.pytest_plugin"
    run(*command, "--benchmark-autosave", OMP_NUM_THREADS=1)
    (saved,) = tmp_path.glob(".benchmarks/*/*.json")
    recorded = json.loads(saved.read_text())["machine_info"]["tilewise"]
    # The tests state the caches of this process, but the other found the host's.
    its_own = {"threads": 1, "threads_reason": "OMP_NUM_THREADS", "caches": recorded["caches"]}
    assert recorded == tw.config() | its_own

    def warnings(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        done = subprocess.run([*command, "--benchmark-compare"], capture_output=True, check=True)
        return (done.stdout + done.stderr).decode()

    assert "tilewise's threads was 1" in warnings("3")
    assert "tilewise's" not in warnings("1")
