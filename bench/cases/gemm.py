"""Matrix multiply beside NumPy (OpenBLAS) and PyTorch (MKL). Shapes are m x n x k.

Packed weights also meet peers that pack ahead: ONNX Runtime, and oneDNN through PyTorch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import tilewise as tw
from bench.case import BOTH, ONE, Call, Case, Group, Prepare, Work, at_least, at_most

Array = NDArray[Any]


def operands(*shapes: tuple[int, ...], dtype: DTypeLike = np.float32) -> list[Array]:
    rng = np.random.default_rng(0)
    return [rng.random(shape, np.float32).astype(dtype) for shape in shapes]


def checker(a: Array, b: Array) -> Callable[[Array], bool]:
    def check(c: Array) -> bool:
        wide = np.promote_types(a.dtype, np.float32)
        tolerance = 2**-7 if a.itemsize == 2 else 1e-4
        return np.allclose(
            c.astype(wide), a.astype(wide) @ b.astype(wide), rtol=tolerance, atol=1e-6
        )

    return check


def peers(a: Array, b: Array) -> dict[str, Prepare]:
    def with_torch() -> Call:
        import torch

        return partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b))

    return {"numpy": lambda: partial(np.matmul, a, b), "torch": with_torch}


def product(
    m: int,
    n: int,
    k: int,
    *,
    transposed: bool = False,
    packed: bool = False,
    dtype: DTypeLike = np.float32,
) -> Work:
    a, b = operands((m, k), (k, n), dtype=dtype)
    if transposed:
        b = np.asfortranarray(b)
    return Work(partial(tw.matmul, a, tw.pack(b) if packed else b), checker(a, b), peers(a, b))


def blas_product(size: int) -> Work:
    a, b = operands((size, size), (size, size))
    return Work(partial(tw.sgemm, 1.0, a, b), checker(a, b), peers(a, b))


def stack(count: int, size: int) -> Work:
    a, b = operands((count, size, size), (count, size, size))
    same_traffic: dict[str, Prepare] = {"a + b": lambda: partial(np.add, a, b)}
    return Work(partial(tw.matmul, a, b), checker(a, b), peers(a, b), same_traffic)


def layers_from_memory(m: int, n: int, k: int) -> Work:
    """So many transposed weights that no cache holds them, as in a language model."""
    a, weight = operands((m, k), (n, k))
    weights = [weight.copy().T for _ in range(400_000_000 // weight.nbytes)]

    def each(multiply: Callable[[Array, Array], Array]) -> list[Array]:
        return [multiply(a, b) for b in weights]

    check = checker(a, weight.T)
    return Work(
        partial(each, tw.matmul),
        lambda c: check(c[-1]),
        {"numpy": lambda: partial(each, np.matmul)},
    )


def narrow_product(dtype: DTypeLike) -> Work:
    a, b = operands((1024, 1024), (1024, 1024), dtype=dtype)
    wide = partial(tw.matmul, a.astype(np.float32), b.astype(np.float32))
    return Work(partial(tw.matmul, a, b), checker(a, b), yardsticks={"our float32": lambda: wide})


def strided_product() -> Work:
    whole, b = operands((1024, 1024), (512, 512))
    a = whole[::2, ::2]
    yardsticks = {"contiguous": lambda: partial(tw.matmul, a.copy(), b)}
    return Work(partial(tw.matmul, a, b), checker(a, b), peers(a, b), yardsticks)


def any_product(left: tuple[int, ...], right: tuple[int, ...]) -> Work:
    a, b = operands(left, right)
    return Work(partial(tw.matmul, a, b), checker(a, b), peers(a, b))


def gram_matrix(of_columns: bool) -> Work:
    (x,) = operands((4000, 600))
    a = x.T if of_columns else x
    return Work(partial(tw.matmul, a, a.T), checker(a, a.T), peers(a, a.T))


def varied_stack(variation: str) -> Work:
    a, b, bias = operands((20000, 4, 4), (20000, 4, 4), (4,))
    yardsticks: dict[str, Prepare] = {"plain": lambda: partial(tw.matmul, a, b)}
    if variation == "bias":
        check = checker(a, b)
        return Work(partial(tw.matmul, a, b, bias=bias), lambda c: check(c - bias), {}, yardsticks)
    left, right = (
        x.astype(np.float16) if variation == "float16" else np.asfortranarray(x) for x in (a, b)
    )
    return Work(partial(tw.matmul, left, right), checker(left, right), {}, yardsticks)


def with_onnx_runtime(a: Array, b: Array) -> Call:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["c"])],
        "product",
        [helper.make_tensor_value_info("a", TensorProto.FLOAT, a.shape)],
        [helper.make_tensor_value_info("c", TensorProto.FLOAT, (len(a), b.shape[1]))],
        [numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tw.get_num_threads()
    return partial(
        onnxruntime.InferenceSession(model.SerializeToString(), options).run, None, {"a": a}
    )


def with_onednn(a: Array, b: Array) -> Call:
    import torch

    if a.itemsize == 2 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        raise ImportError("oneDNN has no bfloat16 for these instructions")
    dtype = getattr(torch, a.dtype.name)
    rows, weight = (torch.from_numpy(x.astype(np.float32, "C")).to(dtype) for x in (a, b.T))
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(a))
    return partial(torch.ops.mkldnn._linear_pointwise, rows, packed, None, "none", [], "")


def packed_layer(m: int, n: int, k: int, dtype: DTypeLike) -> Work:
    a, b = operands((m, k), (k, n), dtype=dtype)
    rivals: dict[str, Prepare] = {}
    yardsticks: dict[str, Prepare] = {}
    if dtype == np.float32:
        rivals["onnxruntime"] = partial(with_onnx_runtime, a, b)
    else:
        wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
        yardsticks["our float32"] = lambda: partial(tw.matmul, wide_a, tw.pack(wide_b))
    if dtype != np.float16:
        rivals["onednn"] = partial(with_onednn, a, b)
    return Work(partial(tw.matmul, a, tw.pack(b)), checker(a, b), rivals, yardsticks)


def shaped(group: Group, m: int, n: int, k: int, note: str = "", **options: Any) -> Case:
    """A float32 case whose note says how b is stored. The options go to `Case`."""
    name = f"matmul {m}x{n}x{k} {note}".strip()
    build = partial(product, m, n, k, transposed="transposed" in note, packed="packed" in note)
    return Case(name, build, group, threads=BOTH, flops=2 * m * n * k, **options)


LARGE = Group("Large products", mean=1.0, floor=0.9)
ODD = Group("Large products of odd sizes", floor=0.9)
THIN = Group("Thin products", mean=1.25, floor=0.85)
PACKED = Group("Thin products, b packed ahead", mean=1.4)
PACKED_PEERS = Group("Packed weights, beside packed peers", mean=1.05, floor=0.95)
BFLOAT16 = Group("Packed bfloat16 weights, beside oneDNN", mean=1.0, floor=0.85)
EVERYDAY = Group("Everyday shapes")
STACKS = Group("Stacks of small matrices")
OTHER = Group("Other products")

LAYERS = [(m, n, k) for n, k in [(3072, 768), (4096, 4096)] for m in (1, 8, 32, 128)]
TRACKED_LAYERS = [(1, 3072, 768), (8, 3072, 768)]
WEIGHTS = [(1536, 384), (3072, 768), (768, 3072), (4096, 4096)]
BATCHES = [(m, n, k) for n, k in WEIGHTS for m in (1, 4, 16, 64, 256, 1024)]
AS_FAST_AS_FLOAT32 = at_least(0.9, of="our float32")
TRACKED_BFLOAT16 = [(m, n, k) for n, k in [(1536, 384), (768, 3072)] for m in (1, 4, 16)]
EVERYDAY_SHAPES = [
    ("4000x1000 by a vector", (4000, 1000), (1000,), 0.8),
    ("100000x384 by a vector", (100_000, 384), (384,), 0.8),
    ("100000x384 by 384x4", (100_000, 384), (384, 4), 1.0),
    ("1000000x3 by 3x3", (10**6, 3), (3, 3), 1.0),
    ("1000000x3 by a vector", (10**6, 3), (3,), 0.9),
    ("1000x1000 by 1000x8", (1000, 1000), (1000, 8), 1.0),
    ("4096x4096 by 4096x17", (4096, 4096), (4096, 17), 1.0),
    ("20000 dots of 256", (20000, 1, 256), (20000, 256, 1), 0.7),
    ("two vectors of 1048576", (2**20,), (2**20,), 0.5),
]
FLOPS_1024 = 2 * 1024**3

CASES = [
    *(shaped(LARGE, size, size, size, tracked=size == 512) for size in (256, 512, 1024)),
    shaped(LARGE, 2048, 2048, 2048, floor=1.0),
    shaped(LARGE, 15200, 256, 1280),
    *(shaped(ODD, size, size, size) for size in (255, 1000, 1025)),
    shaped(THIN, *LAYERS[0], floor=0.95, tracked=True),
    *(shaped(THIN, *shape, tracked=shape in TRACKED_LAYERS) for shape in LAYERS[1:]),
    *(shaped(THIN, *s, "transposed", floor=0.8, tracked=True) for s in LAYERS if s[0] == 1),
    *(shaped(THIN, *s, "transposed", tracked=s in TRACKED_LAYERS) for s in LAYERS if s[0] > 1),
    *(shaped(THIN, m, 3072, 768, tracked=True) for m in (2, 4)),
    *(shaped(THIN, m, 3072, 768, "transposed") for m in (2, 4, 16, 64)),
    # One row against a transposed b that fits L2 pays for the fixed order of summation.
    shaped(OTHER, 1, 576, 576, "transposed"),
    # And so does a tiny result with few chains along k.
    shaped(OTHER, 3, 3, 2000, "transposed"),
    Case(
        "matmul 1x1536x576 transposed, from memory",
        partial(layers_from_memory, 1, 1536, 576),
        OTHER,
        threads=BOTH,
    ),
    shaped(THIN, 100000, 16, 16),
    shaped(THIN, 64, 64, 65536),
    *(shaped(PACKED, *shape, "packed", tracked=shape in TRACKED_LAYERS) for shape in LAYERS),
    *(shaped(PACKED, *shape, "transposed packed") for shape in LAYERS),
    *(
        Case(
            f"matmul {m}x{n}x{k} packed {np.dtype(dtype).name}",
            partial(packed_layer, m, n, k, dtype),
            group,
            goals=[] if dtype is np.float32 else [AS_FAST_AS_FLOAT32],
            flops=2 * m * n * k,
            tracked=group is BFLOAT16 and (m, n, k) in TRACKED_BFLOAT16,
        )
        for dtype, group, shapes in [
            (np.float32, PACKED_PEERS, BATCHES),
            (ml_dtypes.bfloat16, BFLOAT16, BATCHES),
            (np.float16, OTHER, [(4, 3072, 768), (16, 3072, 768)]),
        ]
        for m, n, k in shapes
    ),
    *(
        Case(
            f"matmul {name}",
            partial(any_product, left, right),
            EVERYDAY,
            goals=[at_least(times)],
            threads=BOTH if len(left) == 1 else ONE,
            tracked=len(right) == 1 or right == (3, 3),
        )
        for name, left, right, times in EVERYDAY_SHAPES
    ),
    *(
        Case(
            f"matmul {name} 4000x600",
            partial(gram_matrix, of_columns),
            EVERYDAY,
            goals=[at_least(0.95)],
        )
        for name, of_columns in [("X.T by X", True), ("X by X.T", False)]
    ),
    *(
        Case(
            f"matmul 20000 of 4x4x4 {variation}",
            partial(varied_stack, variation),
            STACKS,
            goals=[at_most(times, of="plain")],
            tracked=variation == "bias",
        )
        for variation, times in [("bias", 1.5), ("float16", 3), ("Fortran order", 3)]
    ),
    *(
        Case(
            f"matmul {count} of {size}x{size}x{size}",
            partial(stack, count, size),
            STACKS,
            goals=[at_least(times)],
            threads=BOTH,
            tracked=size == 9,
        )
        for count, size, times in [(20000, 4, 5), (10000, 9, 3), (4096, 16, 2)]
    ),
    *(
        Case(
            f"matmul {np.dtype(dtype).name} 1024x1024x1024",
            partial(narrow_product, dtype),
            OTHER,
            goals=[at_least(0.85, of="our float32")],
            threads=BOTH,
            flops=FLOPS_1024,
        )
        for dtype in (np.float16, ml_dtypes.bfloat16)
    ),
    Case(
        "matmul float64 1024x1024x1024",
        partial(product, 1024, 1024, 1024, dtype=np.float64),
        OTHER,
        goals=[at_least(0.9)],
        threads=BOTH,
        flops=FLOPS_1024,
        float64=True,
    ),
    Case(
        "sgemm 1024x1024x1024",
        partial(blas_product, 1024),
        OTHER,
        goals=[at_least(0.85, of="numpy")],
        flops=FLOPS_1024,
    ),
    Case(
        "matmul 1024x1024x1024 portable 4x4",
        partial(product, 1024, 1024, 1024),
        OTHER,
        target="portable",
        flops=FLOPS_1024,
    ),
    Case(
        "matmul 512x512x512 strided",
        strided_product,
        OTHER,
        goals=[at_most(1.5, of="contiguous")],
    ),
    Case(
        "matmul 16x16x16",
        partial(product, 16, 16, 16),
        OTHER,
        goals=[at_most(2, of="numpy")],
        tracked=True,
    ),
]
