"""Sets up the process for a case, and describes the machine."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import tilewise as tw
from bench.catalog import Entry
from bench.results import Machine
from bench.support import compile_c, printed_number
from bench.targets import holds_peers
from tilewise._native import runtime

ALL_CORES = tw.get_num_threads()
PEER_PACKAGES = (
    "numpy",
    "scipy",
    "torch",
    "torchvision",
    "jax",
    "mkl",
    "onnxruntime",
    "transformers",
    "llama-cpp-python",
)


def can_run(entry: Entry) -> bool:
    return entry.case.target in (None, *tw.targets())


def thread_count(entry: Entry) -> int:
    return 1 if entry.threads == "one thread" else ALL_CORES


@contextmanager
def configured(entry: Entry) -> Iterator[None]:
    """Give tilewise the entry's target and thread count."""
    # Freeing a large block raises glibc's mmap threshold for good, as in any long-lived program.
    # Otherwise whether a temporary costs page faults would depend on which cases ran before.
    np.empty(31 << 20, np.uint8)
    usual = tw.target()
    runtime.use_target(entry.case.target or usual)
    try:
        with tw.num_threads(thread_count(entry)):
            yield
    finally:
        runtime.use_target(usual)


def set_peer_threads(count: int) -> None:
    """Reaches the libraries that are loaded by now."""
    threadpool_limits(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def fma_peak() -> float:
    """One core's float32 FLOP/s, in vectors no wider than the target's."""
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    narrowed = ["-mno-avx512f"] if tw.target() == "avx2" else []
    source = Path(__file__).with_name("fma_peak.c")
    return printed_number(compile_c(source, native, *narrowed, "-ffp-contract=fast"))


def describe(peak_flops: float | None) -> Machine:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {name: _version(name) for name in PEER_PACKAGES}
    for pool in threadpool_info():
        if pool["internal_api"] == "openblas" and "numpy" in pool["filepath"]:
            versions["numpy"] += f" with OpenBLAS {pool['version']}"
    return Machine(
        cpu=models[0] if models else platform.machine(),
        target=tw.target(),
        cores=ALL_CORES,
        peak_flops=peak_flops,
        versions={"Python": platform.python_version(), **versions},
        peers_held=holds_peers(os.environ),
    )


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"
