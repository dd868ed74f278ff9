"""The targets to measure, and how to give the peers the same instructions as tilewise."""

from collections.abc import Mapping

import numpy as np

import tilewise as tw

# ONNX Runtime has no such setting, so it keeps the widest instructions that the CPU has.
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
# Inherited from the shell, these would slow a peer.
RESTRICTIONS = {*HELD_TO_AVX2, "NPY_DISABLE_CPU_FEATURES", "OPENBLAS_L2_SIZE"}


def fma_targets() -> list[str]:
    """Only a CPU that has none is measured on `portable`."""
    return [name for name in tw.targets() if name != "portable"] or ["portable"]


def environment_for(target: str, inherited: Mapping[str, str]) -> dict[str, str]:
    environment = {name: value for name, value in inherited.items() if name not in RESTRICTIONS}
    if target == "avx2" and "avx512" in tw.targets():
        simd = np.show_config(mode="dicts")["SIMD Extensions"]
        known = [*simd.get("found", []), *simd.get("not found", [])]
        wider = [name for name in known if name.startswith(("AVX512", "X86_V4"))]
        environment |= HELD_TO_AVX2 | {"NPY_DISABLE_CPU_FEATURES": " ".join(wider)}
    return environment | {"TILEWISE_TARGET": target}


def holds_peers(environment: Mapping[str, str]) -> bool:
    return HELD_TO_AVX2.items() <= environment.items()
