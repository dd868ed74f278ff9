"""Products with eight-bit weights, beside our packed float32 and other libraries' integers."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import tilewise as tw
from bench.case import BOTH, Call, Case, Group, Prepare, Work
from bench.support import onnx_operator
from tilewise._native.gemm import byte_instructions, use_byte_instructions

# m, n and k, from the layers of MiniLM and SmolLM2, and of a larger model.
SHAPES = [
    (1, 576, 576),
    (1, 49152, 576),
    (4, 1536, 576),
    (16, 4096, 4096),
    (36, 384, 384),
    (128, 1536, 384),
    (1024, 384, 1536),
]


def operands(m: int, n: int, k: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.random((m, k), np.float32) - 0.5, rng.random((k, n), np.float32) - 0.5


def is_near(a: Any, b: Any, result: Any) -> bool:
    exact = tw.matmul(a, b)
    return bool(np.linalg.norm(result - exact) < 0.02 * np.linalg.norm(exact))


def beside_floats(instructions: str, m: int, n: int, k: int) -> Work:
    a, b = operands(m, n, k)
    quantized = tw.quantize(b)

    def multiply() -> Any:
        use_byte_instructions(instructions)
        result = tw.matmul(a, quantized)
        use_byte_instructions(None)
        return result

    peers = {"our packed float32": lambda: partial(tw.matmul, a, tw.pack(b))}
    return Work(multiply, partial(is_near, a, b), peers)


def thin(m: int, n: int, k: int) -> Work:
    a, b = operands(m, n, k)
    yardsticks = {"our packed float32": lambda: partial(tw.matmul, a, tw.pack(b))}
    return Work(partial(tw.matmul, a, tw.quantize(b)), partial(is_near, a, b), {}, yardsticks)


def checked(a: Any, b: Any, call: Call) -> Call:
    assert callable(call)
    assert is_near(a, b, np.asarray(call())), "a peer was given its weights wrongly"
    return call


def onnx_by_columns(a: Any, b: Any) -> Call:
    """One scale covers all of a. Weights have seven bits, or its sums saturate without VNNI."""
    scales = abs(b).max(0) / 63
    inputs = {"a": a, "b": np.rint(b / scales).astype(np.int8), "scales": scales}
    name, constants = "DynamicQuantizeMatMul", ["b", "scales"]
    return checked(a, b, onnx_operator(name, inputs, 1, "com.microsoft", constants=constants))


def onnx_by_blocks(a: Any, b: Any) -> Call:
    """As in ours, each block of 64 has its own scale, in both operands."""
    k, n = b.shape
    blocks = b.T.reshape(n, k // 64, 64)
    scales = abs(blocks).max(-1, keepdims=True) / 127
    codes = np.ascontiguousarray(np.rint(blocks / scales) + 128, np.uint8)
    inputs = {"a": a, "b": codes, "scales": scales.ravel()}
    options = {"K": k, "N": n, "bits": 8, "block_size": 64, "accuracy_level": 4}
    call = onnx_operator(
        "MatMulNBits", inputs, 1, "com.microsoft", constants=["b", "scales"], **options
    )
    return checked(a, b, call)


def torch_by_columns(a: Any, b: Any) -> Call:
    """One scale covers all of a."""
    import torch

    weight = torch.from_numpy(b.T.copy())
    scales, zeros = weight.abs().amax(1) / 127, torch.zeros(len(weight), dtype=torch.int64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # quantised tensors are deprecated
        codes = torch.quantize_per_channel(weight, scales, zeros, 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(codes, None)
    linear = torch.ops.quantized.linear_dynamic
    return checked(a, b, partial(linear, torch.from_numpy(a), packed, True))


def beside_integers(m: int, n: int, k: int) -> Work:
    a, b = operands(m, n, k)
    peers: dict[str, Prepare] = {
        "onnxruntime": partial(onnx_by_columns, a, b),
        "onnxruntime in blocks": partial(onnx_by_blocks, a, b),
        "torch": partial(torch_by_columns, a, b),
    }
    return Work(partial(tw.matmul, a, tw.quantize(b)), partial(is_near, a, b), peers)


def over_floats(instructions: str, group: Group, target: str | None = None) -> list[Case]:
    return [
        Case(
            f"int8 {m}x{n}x{k} {target or instructions}",
            partial(beside_floats, instructions, m, n, k),
            group,
            target=target,
        )
        for m, n, k in SHAPES
    ]


PEERS = Group("Eight-bit products, beside eight-bit peers")
THIN = Group("Products too thin to gain from eight bits")
EXTENSIONS = {
    "amx": Group("Eight bits with AMX, over our packed float32", mean=2.5),
    "vnni": Group("Eight bits with VNNI, over our packed float32", mean=2.5),
    "dot": Group("Eight bits with Arm's dot product, over our packed float32"),
}
CASES = [
    *(
        Case(
            f"int8 {m}x{n}x{k}",
            partial(beside_integers, m, n, k),
            PEERS,
            threads=BOTH,
            tracked=n * k < 1 << 20,
        )
        for m, n, k in SHAPES
    ),
    *(
        Case(f"int8 {m}x{n}x{k}", partial(thin, m, n, k), THIN)
        for m, n, k in [(1000, 10, 1000), (1000, 1000, 3)]
    ),
    *over_floats("plain", Group("Eight bits on AVX2, over our packed float32", mean=1.5), "avx2"),
    *(case for name in byte_instructions()[:-1] for case in over_floats(name, EXTENSIONS[name])),
]
