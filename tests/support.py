"""Helpers for the tests of every family."""

import ctypes
import mmap
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from tilewise._native import runtime
from tilewise._tiling.machine import Machine

ROOT = Path(__file__).parent.parent
FLOATS = [np.dtype(kind) for kind in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
FMA_TARGETS = [name for name in tw.targets() if name != "portable"]
L1, L2, L3 = 2**15, 2**20, 2**25  # the caches that tests plan for, whatever the host has
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52  # on Windows and Apple's Arm it is a double
LIBRARY_NAME = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
needs_openmp = pytest.mark.skipif(not runtime.HAS_OPENMP, reason="this build has no OpenMP")


def require_wider_than(dtype):
    """For a test whose oracle needs more range or precision than `dtype` has."""
    if dtype == np.float64 and not HAS_LONG_DOUBLE:
        pytest.skip("this system's long double is only a double")


@contextmanager
def using_target(name):
    previous = tw.target()
    runtime.use_target(name)
    try:
        yield
    finally:
        runtime.use_target(previous)


def on_machine(cores, l1=L1, l2=L2, l3=L3, wake_nanoseconds=1):
    """Calls are planned for this machine. Its cores wake at once, so even small work is shared."""
    machine = Machine(cores, l1, l2, l3, wake_nanoseconds)
    return mock.patch.object(runtime, "machine", return_value=machine)


def assert_same_bits(actual, expected):
    """Equal to the last bit and in the sign of zero. NaN payloads are not promised."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    different = np.argwhere((actual.view(unsigned) != expected.view(unsigned)) & ~both_nan)
    if len(different):
        at = tuple(different[0].tolist())
        raise AssertionError(
            f"{len(different)} differ; at {at}: {actual[at]!r} != {expected[at]!r}"
        )


def forbid_page(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        no_access, previous = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(previous))
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


def against_guard_page(array, side):
    """A C-contiguous copy that touches an inaccessible page. Unaligned, it is one byte short."""
    page = mmap.PAGESIZE
    usable = (array.nbytes // page + 1) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    for guard in (0, page + usable):
        forbid_page(memory.ctypes.data + guard)
    end = page + usable - array.nbytes
    start = {"start": page, "end": end, "unaligned end": end - 1}[side]
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


def run(*command, timeout=600, cwd=None, stdin=None, **environment):
    """Returns what a command printed. It must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_python(source, **options):
    return run(sys.executable, "-c", textwrap.dedent(source), **options)


def after_ctrl_c(setup, call, then):
    """Interrupts `call` on two threads, in a new process. Returns the number that `then` gives."""
    printed = run_python(
        textwrap.dedent(setup)
        + textwrap.dedent(f"""
            import signal, threading, time, tilewise
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sent = []
            def interrupt():
                sent.append(time.monotonic())
                signal.raise_signal(signal.SIGINT)
            tilewise.set_num_threads(2)
            threading.Timer(0.3, interrupt).start()
            try:
                {call}
            except KeyboardInterrupt:
                print(time.monotonic() - sent[0], {then})
        """)
    )
    delay, result = map(float, printed.split())
    assert delay < 1
    return result
