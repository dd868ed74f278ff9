"""Whose threads do the work, and what happens when no more can start."""

import os
import textwrap

import pytest

from support import needs_linux, needs_openmp, run_python

pytestmark = needs_linux  # whose /proc counts the threads

PREAMBLE = """
import os, re, resource, threading, time
import numpy as np, tilewise as tw

x = np.linspace(1, 9, 1 << 20, dtype=np.float32)
outs = np.ones((4, x.size), np.float32)
with tw.num_threads(1):
    expected = tw.acosh(x).tobytes()

def threads():
    return len(os.listdir("/proc/self/task"))

def leave_megabytes(count):
    used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (used + (count << 20), resource.RLIM_INFINITY))
"""


def printed(source, **environment):
    return run_python(PREAMBLE + textwrap.dedent(source), timeout=120, **environment).split()


@pytest.mark.parametrize(
    "limit",
    [
        "leave_megabytes(150)",
        # The limit does not bind root.
        "os.getuid() or os.setuid(54321); resource.setrlimit(resource.RLIMIT_NPROC, (20, 20))",
    ],
)
def test_four_callers_carry_on_when_threads_run_out(limit):
    source = f"""
        tw.set_num_threads(32)
        start = threading.Barrier(5)
        def work(out):
            start.wait()
            for _ in range(5):
                tw.acosh(x, out=out)
        callers = [threading.Thread(target=work, args=(out,)) for out in outs]
        for caller in callers:
            caller.start()
        {limit}
        start.wait()
        for caller in callers:
            caller.join()
        print(threads() < 32, *(out.data.cast("B") == expected for out in outs))
    """
    assert printed(source, OPENBLAS_NUM_THREADS=1) == ["True"] * 5


def test_huge_openmp_stacks_do_not_end_the_process():
    source = """
        tw.set_num_threads(4)
        leave_megabytes(200)
        print(tw.acosh(x).tobytes() == expected)
    """
    assert printed(source, OMP_STACKSIZE="512M") == ["True"]


@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_a_pool_that_pytorch_has_shrunk_is_not_regrown_without_room():
    source = """
        import torch
        t, out = torch.from_numpy(x), torch.from_numpy(outs[0])
        torch.set_num_threads(24)
        tw.set_num_threads(24)
        tw.acosh(t, out=out)
        torch.set_num_threads(2)
        t.exp()
        torch.set_num_threads(24)
        outs[0] = 0
        time.sleep(0.1)
        leave_megabytes(50)
        print(tw.acosh(t, out=out).numpy().tobytes() == expected)
    """
    assert printed(source) == ["True"]


@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_tensors_use_pytorchs_workers_and_arrays_our_own():
    source = """
        import torch
        torch.set_num_threads(3)
        tw.set_num_threads(3)
        t = torch.from_numpy(x)
        t.exp()
        before = threads()
        for _ in range(3):
            print(tw.acosh(t).numpy().tobytes() == expected)
        print(threads() - before)
        time.sleep(0.1)
        tw.acosh(x)
        print(threads() - before)
    """
    assert printed(source) == ["True"] * 3 + ["0", "2"]


@needs_openmp
@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_a_child_that_imports_us_after_the_fork_avoids_its_parents_dead_workers():
    run_python("""
        import os, signal, torch
        torch.set_num_threads(2)
        torch.ones(1_000_000).exp()
        x = torch.ones(30_000, dtype=torch.float64)  # too few for PyTorch's threads, not for ours
        if not os.fork():
            signal.alarm(60)
            import tilewise as tw
            tw.set_num_threads(2)
            os._exit(int(tw.acosh(x).numpy().any()))
        assert os.wait()[1] == 0
    """)


def test_idle_workers_sleep_and_a_fork_dismisses_them():
    source = """
        before = threads()
        tw.set_num_threads(4)
        tw.acosh(x)
        print(threads() - before)
        time.sleep(0.05)
        spent = time.process_time()
        time.sleep(0.2)
        print(time.process_time() - spent < 0.01)
        os.fork() or os._exit(0)
        time.sleep(0.3)
        print(threads() - before, tw.acosh(x).tobytes() == expected)
    """
    assert printed(source, OPENBLAS_NUM_THREADS=1) == ["3", "True", "0", "True"]


@needs_openmp
def test_bound_threads_keep_their_places():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    source = """
        tw.acosh(x)
        print(len({min(os.sched_getaffinity(int(t))) for t in os.listdir("/proc/self/task")}))
    """
    places = {"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": 2, "OPENBLAS_NUM_THREADS": 1}
    assert printed(source, **places) == ["2"]
