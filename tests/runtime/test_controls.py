import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import threadpoolctl

import tilewise as tw
from c_library import program
from support import needs_linux, needs_openmp, run, run_python

CPUS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
PRINT_THREADS = "import tilewise as tw; print(tw.get_num_threads())"


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_the_setting_is_process_wide_and_the_override_is_not():
    tw.set_num_threads(5)
    with tw.num_threads(3):
        with pytest.raises(ZeroDivisionError), tw.num_threads(2):
            tw.get_num_threads() / 0
        assert tw.get_num_threads() == 3
        assert in_another_thread(tw.get_num_threads) == 5
    assert tw.get_num_threads() == 5


def test_other_libraries_keep_their_setting():
    before = threadpoolctl.threadpool_info(), dict(os.environ)
    tw.set_num_threads(7)
    tw.acosh([2.0] * 500_000)
    assert (threadpoolctl.threadpool_info(), dict(os.environ)) == before


@pytest.mark.parametrize(
    ("n", "error"),
    [(0, ValueError), (-1, ValueError), (10**30, ValueError), (2.0, TypeError), (True, TypeError)],
)
def test_an_absurd_count_is_refused(n, error):
    with pytest.raises(error, match="n must be"):
        tw.set_num_threads(n)
    with pytest.raises(error, match="n must be"), tw.num_threads(n):
        pass


@pytest.mark.parametrize("count", [1, CPUS + 3])
def test_the_default_follows_omp_num_threads(count):
    assert int(run_python(PRINT_THREADS, OMP_NUM_THREADS=count)) == count


def test_the_default_follows_threadpoolctl():
    before = tw.get_num_threads()
    with threadpoolctl.threadpool_limits(1):
        assert tw.get_num_threads() == 1
    assert tw.get_num_threads() == before


@pytest.mark.parametrize("modules", ["threadpoolctl, tilewise", "tilewise, threadpoolctl"])
def test_threadpoolctl_reaches_other_threads_and_leaves_no_trace(modules):
    source = f"""
        import {modules}
        from concurrent.futures import ThreadPoolExecutor
        def elsewhere():
            return ThreadPoolExecutor(1).submit(tilewise.get_num_threads).result()
        with threadpoolctl.threadpool_limits(2):
            with threadpoolctl.threadpool_limits(1):
                print(elsewhere())
            print(elsewhere())
        print(elsewhere())
    """
    assert run_python(source, OMP_NUM_THREADS=3).split() == ["1", "2", "3"]


def test_limits_that_overlap_in_two_threads_leave_no_trace():
    source = """
        import threadpoolctl, tilewise
        from concurrent.futures import ThreadPoolExecutor
        first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        limits = [
            (pool, pool.submit(threadpoolctl.threadpool_limits, 1, user_api="openmp").result())
            for pool in (first, second)
        ]
        for pool, limit in limits:
            print(tilewise.get_num_threads())
            pool.submit(limit.restore_original_limits).result()
        print(tilewise.get_num_threads())
    """
    assert run_python(source, OMP_NUM_THREADS=3).split() == ["1", "1", "3"]


@needs_openmp
@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_pytorchs_count_reaches_a_new_thread_and_lifts_no_other_limit():
    source = """
        import tilewise as tw, threadpoolctl, torch
        from concurrent.futures import ThreadPoolExecutor
        def limited():
            threadpoolctl.ThreadpoolController().select(internal_api="openmp").limit(limits=1)
            return max(tw.get_num_threads(), tw.get_num_threads())
        torch.set_num_threads(2)
        print(*(ThreadPoolExecutor(1).submit(f).result() for f in (tw.get_num_threads, limited)))
    """
    assert run_python(source, OMP_NUM_THREADS=3).split() == ["2", "1"]


@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_the_default_follows_pytorch():
    source = f"import torch; torch.set_num_threads(2); {PRINT_THREADS}"
    assert int(run_python(source, OMP_NUM_THREADS=3)) == 2


@needs_openmp
def test_no_count_exceeds_omp_thread_limit():
    source = f"{PRINT_THREADS}; tw.set_num_threads(9); {PRINT_THREADS}"
    assert run_python(source, OMP_NUM_THREADS=5, OMP_THREAD_LIMIT=3).split() == ["3", "3"]


@needs_linux
def test_the_default_follows_the_affinity_mask(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    source = """
        import os, tilewise as tw
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ["OMP_NUM_THREADS"] = "2"  # too late to count
        print(tw.get_num_threads())
    """
    assert int(run_python(source)) == 1


@needs_linux
@pytest.mark.skipif(CPUS < 2, reason="a quota shows only with two CPUs")
@pytest.mark.parametrize(
    ("groups", "files", "limited"),
    [
        ("0::/a/b", {"a/b/cpu.max": "50000 100000"}, True),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "100000 100000"}, True),
        ("0::/", {"cpu.max": "max 100000"}, False),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 900, "cpu/cpu.cfs_period_us": 1000}, True),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, False),
    ],
)
def test_the_default_follows_a_cgroup_quota(groups, files, limited, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    mock = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, content in mock.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    shim = Path(__file__).with_name("mock_cgroups.c")
    run(program("cc"), "-shared", "-fPIC", f'-DROOT="{tmp_path}"', shim, "-o", tmp_path / "shim.so")
    printed = run(sys.executable, "-m", "tilewise", LD_PRELOAD=tmp_path / "shim.so")
    assert ("threads: 1 (the cgroup CPU quota)" in printed) == limited
    assert ("threads: 1 " in printed) == limited


def test_each_target_can_be_forced(target):
    assert run_python("import tilewise as t; print(t.target())", TILEWISE_TARGET=target) == (
        f"{target}\n"
    )


def test_a_missing_target_lists_those_present():
    command = sys.executable, "-c", "import tilewise"
    done = subprocess.run(command, env=os.environ | {"TILEWISE_TARGET": "sve"}, capture_output=True)
    assert f"'sve', but this CPU runs only {', '.join(tw.targets())}" in done.stderr.decode()
    assert tw.targets()[-1] == "portable"


def test_show_config(capsys):
    tw.set_num_threads(3)
    tw.show_config()
    printed = capsys.readouterr().out
    for fact in tw.__version__, tw.target(), "L2", "threads: 3 (set_num_threads())":
        assert fact in printed


def test_show_plan_refuses_other_functions():
    with pytest.raises(ValueError, match=r"function must be one of .*matmul"):
        tw.show_plan(print)


def test_importing_needs_only_the_run_time_dependencies():
    loaded = set(run_python("import sys, tilewise; print(*sys.modules)").split())
    assert "numpy" in loaded
    assert not loaded & {"torch", "scipy", "Cython", "cython", "pandas", "dask", "xarray"}
    assert "threadpoolctl" not in loaded


def test_every_public_name_is_listed():
    public = {name for name in vars(tw) if not name.startswith("_")}
    assert public - {"torch"} == set(tw.__all__)
