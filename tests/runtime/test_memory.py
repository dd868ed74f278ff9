"""Memory runs out cleanly, does not leak, and grows only with the work."""

import ctypes
import gc
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tilewise as tw
from bench.support import peak_memory
from support import FLOATS, ROOT, needs_linux, run_python
from workload import digests, make_calls

pytestmark = needs_linux  # whose /proc measures memory
resource = pytest.importorskip("resource", reason="needs Linux")


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def memory_in_use():
    """Without garbage and free pages, whose amount depends on the tests that ran earlier."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@contextmanager
def room_for(spare_bytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + spare_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_under_rising_caps():
    """Any allocation may fail: a result's, the scratch, or a thread's stack."""
    with tw.num_threads(1):
        calls = make_calls()
        expected = digests(calls)
    tw.set_num_threads(4)
    a, out = np.ones((900, 900), np.float32), np.zeros((900, 900), np.float32)
    with pytest.raises(MemoryError, match="scratch"), room_for(0):
        tw.matmul(a, a, out=out)
    assert not out.any()
    outcomes = set()
    for spare in (0, *(1 << bits for bits in range(16, 28))):
        for name, call in calls.items():
            try:
                with room_for(spare):
                    result = call()
            except MemoryError:
                outcomes.add("refused")
            else:
                assert digests({name: result.copy})[name] == expected[name]
                outcomes.add("done")
    assert outcomes == {"refused", "done"}
    assert digests(calls) == expected


def test_under_a_memory_cap():
    source = "from runtime.test_memory import *; run_under_rising_caps()"
    # malloc must return large blocks to the system, or it would serve later ones from its store.
    run_python(
        f"import sys; sys.path.append({str(ROOT)!r}); {source}",
        cwd=ROOT / "tests",
        MALLOC_MMAP_THRESHOLD_=32768,
        MALLOC_TOP_PAD_=0,
    )


@pytest.mark.stress
def test_a_hundred_thousand_calls_do_not_grow_memory(rng):
    pools = [rng.random((160, 160)).astype(dtype) for dtype in FLOATS]

    def ten_calls():
        m, n, k = rng.integers(1, 160 if rng.random() < 0.1 else 30, 3)
        pool = pools[rng.integers(4)]
        a, b, boxes = pool[:m, :k], pool[:k, :n], pool[None, :n, :4]
        features = pool.reshape(1, 16, 40, 40)[:, :, :m, :k]
        tw.matmul(a, tw.pack(b)), tw.sgemm(1, a, b), tw.acosh(a), tw.ndtri(b), tw.isclose(a, a[0])
        output, argmax = tw.border_align(features, boxes, 3, return_argmax=True)
        tw.border_align_backward(output, boxes, argmax, features.shape, 3)
        with pytest.raises(ValueError, match="argmax"):
            tw.border_align_backward(output, boxes, argmax + 9, features.shape, 3)
        tw.matmul(a, b)

    for _ in range(1000):
        ten_calls()
    before = memory_in_use()
    for _ in range(10_000):
        ten_calls()
    assert memory_in_use() - before < 3 << 20


def product(times, rng):
    a, b = rng.random((1024 * times, 1024), np.float32), rng.random((1024, 1024), np.float32)
    return lambda: tw.matmul(a, b)


def border(times, rng):
    features = rng.random((1, 1024, 100 * times, 168), np.float32)
    corners = np.indices((100 * times, 168))[::-1].reshape(2, -1).T
    boxes = np.hstack([corners, corners + rng.uniform(0, 16, corners.shape)])[None]
    return lambda: tw.border_align(features, boxes, 10)


def elementwise(times, rng):
    p = rng.random((1 << 21) * times, np.float32)
    return lambda: tw.isclose(tw.ndtri(p), tw.acosh(p))


def processor_time(call):
    started = time.process_time()
    call()
    return time.process_time() - started


@pytest.mark.stress
@pytest.mark.parametrize("prepare", [product, border, elementwise])
def test_ten_times_the_work(prepare, rng):
    """The bounds tell linear growth from quadratic, with room for caches and a noisy machine."""
    tw.set_num_threads(1)
    small, large = prepare(1, rng), prepare(10, rng)
    assert peak_memory(large) < 12 * peak_memory(small) + (8 << 20)
    seconds = [min(processor_time(call) for _ in range(4)) for call in (small, large)]
    assert seconds[1] < 35 * seconds[0]


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("count", [60_000, 100_000, 300_000])
def test_repeated_calls_take_no_page_faults(count, step, monkeypatch):
    # Dask's tests leave this set, and it makes malloc map every large block afresh.
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    source = f"""
        import resource, numpy as np, tilewise as tw
        p = np.full({count * step}, 0.3, np.float32)[::{step}]
        for _ in range(2):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(50):
                tw.ndtri(p)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    assert int(run_python(source, OMP_NUM_THREADS=1)) < 50
