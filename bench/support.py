"""Helpers for writing cases."""

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tilewise as tw
from bench.case import Call


def jax_jit(function: Callable[..., Any], *arrays: Any) -> Call:
    """`function` jitted over `arrays`, which keep their dtypes, on one thread.

    `peers={"jax": with_jax}`, where `with_jax` imports `jax.numpy as jnp` and returns
    `jax_jit(jnp.arccosh, x)`. Make no JAX array before this: the first fixes the pool's size.
    """
    if tw.get_num_threads() != 1:
        raise ValueError("JAX is a peer on one thread only: it cannot resize its pool")
    os.environ["PJRT_NPROC"] = "1"
    import jax

    configure: Callable[[str, object], None] = jax.config.update
    configure("jax_platforms", "cpu")
    configure("jax_enable_x64", True)
    configure("jax_cpu_enable_async_dispatch", False)
    jitted, operands = jax.jit(function), jax.device_put(arrays)
    jitted(*operands)
    return lambda: jitted(*operands).block_until_ready()


def onnx_operator(
    name: str,
    inputs: Mapping[str, Any],
    opset: int,
    domain: str = "",
    *,
    constants: Sequence[str] = (),
    **attributes: object,
) -> Callable[[], Any]:
    """One operator in ONNX Runtime, on these arrays. Its result has the dtype of the first.

    The inputs named in `constants` are part of the model, as weights are.
    """
    import onnxruntime
    from onnx import helper, numpy_helper

    node = helper.make_node(name, list(inputs), ["result"], domain=domain, **attributes)
    held = [numpy_helper.from_array(inputs[key], key) for key in constants]
    inputs = {key: array for key, array in inputs.items() if key not in constants}
    *declared, result = (
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for key, array in [*inputs.items(), ("result", next(iter(inputs.values())))]
    )
    graph = helper.make_graph([node], name, declared, [result], held)
    opsets = [helper.make_opsetid(domain, opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tw.get_num_threads()
    # Its workers then spin within a call, but do not take cores from the next rival.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, inputs)[0]


def peak_memory(call: Callable[[], object]) -> int:
    """By how many bytes one call raises resident memory at its height, results included."""

    def high_water_mark() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    # Freed pages that malloc still holds would be reused without being counted.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water_mark()
    call()
    return high_water_mark() - before


@cache
def _program_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tilewise-bench-")


@cache
def compile_c(source: Path, *flags: str) -> Path:
    """Build a C program, once in a run. The flags follow the source, so they may name libraries."""
    program = Path(tempfile.mkdtemp(dir=_program_folder().name), source.stem)
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, "-O2", source, "-o", program, *flags], check=True)
    return program


def printed_number(*command: str | Path) -> float:
    """Run a program and read the one number it prints: `SelfTimed(partial(printed_number, p))`."""
    return float(subprocess.check_output(command))
