"""Threads, fork, signals and the floating-point mode change no result."""

import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise as tw
from support import ROOT, needs_fork, needs_linux, needs_openmp, run_python
from workload import digests, make_calls


@pytest.fixture(scope="module")
def serial():
    with tw.num_threads(1):
        return digests()


def digests_from(source, **environment):
    preamble = "import json, tilewise as tw; from workload import digests\n"
    return json.loads(run_python(preamble + source, cwd=ROOT / "tests", timeout=120, **environment))


def test_sixteen_threads_at_once(serial):
    tw.set_num_threads(3)
    calls, start = make_calls(), threading.Barrier(16)

    def work(_):
        start.wait()
        return digests(calls)

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(16))) == [serial] * 16


@pytest.mark.parametrize("name", make_calls())
def test_the_gil_is_released(name):
    # With no forced switches, the other thread can run only if the call lets go of the GIL.
    call, woken, ran = make_calls()[name], threading.Event(), []
    other = threading.Thread(target=lambda: (woken.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        woken.set()
        deadline = time.monotonic() + 10
        while not ran and time.monotonic() < deadline:
            call()
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@needs_openmp
def test_fewer_threads_than_planned(serial):
    source = "tw.set_num_threads(7); print(json.dumps(digests()))"
    assert digests_from(source, OMP_THREAD_LIMIT=2) == serial


@needs_fork
def test_fork_after_a_threaded_call(serial):
    source = """
import multiprocessing
tw.set_num_threads(3)
before = digests()
with multiprocessing.get_context("fork").Pool(2) as pool:
    children = pool.map(digests, [None] * 2)
print(json.dumps([before, *children, digests()]))
"""
    assert digests_from(source) == [serial] * 4


@needs_linux
@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_in_a_data_loader(serial):
    source = """
from torch.utils.data import DataLoader
tw.set_num_threads(3)
before = digests()
loader = DataLoader([0, 1], num_workers=2, collate_fn=lambda _: digests())
print(json.dumps([before, *loader, digests()]))
"""
    assert digests_from(source) == [serial] * 4


@pytest.mark.usefixtures("target")
def test_flushing_subnormals_changes_no_result(torch):
    calls, tiny = make_calls(scale=1e-40), np.float32(1e-40)
    expected = digests(calls)

    def flushing():  # on a new thread, whose new OpenMP workers inherit the mode
        assert torch.set_flush_denormal(True)
        found = digests(calls)
        assert tiny * np.float32(1) == 0
        return found

    tw.set_num_threads(3)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(flushing).result() == expected


def endless_matmul():
    a = np.broadcast_to(np.float32(1), (2048, 1 << 24))
    return lambda: tw.matmul(a, a.T)


def endless_border_align():
    boxes = np.broadcast_to(np.float32([0, 0, 30, 30]), (1, 100_000, 4))
    return lambda: tw.border_align(np.ones((1, 256, 32, 32), np.float32), boxes, 60_000)


@pytest.mark.stress
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("prepare", [endless_matmul, endless_border_align])
def test_ctrl_c_stops_a_call_within_a_second(prepare, threads, serial):
    call = prepare()
    tw.set_num_threads(threads)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - started < 1.5
    assert digests() == serial
