"""A plan of matrix multiply, in words."""

from tilewise._tiling.gemm import GemmPlan
from tilewise._tiling.gemm_paths import Path, Product
from tilewise._tiling.quantized import QuantizedPlan, QuantizedProduct

KERNELS: dict[int, str] = {
    Path.TILES: "micro-tiles of {tile}",
    Path.PANELS: "micro-tiles of {tile}",
    Path.PAIRS: "micro-tiles of {tile}, in pairs of bfloat16",
    Path.STREAM: "streams the rows of {b}",
    Path.COLUMNS: "dot products, transposing {b} in registers",
    Path.SPREAD: "dot products, transposing {b} in registers, with a run of them in each lane",
    Path.STACK: "tiles across {batch} matrices at a time",
    Path.INTERLEAVED: "a matrix in each lane, {batch} at a time",
    Path.SPLIT: "a block of k in each lane, {batch} at a time",
}


def plan_text(product: Product, plan: GemmPlan) -> str:
    grid, scratch = plan.grid, plan.scratch
    a, b = "ba" if plan.transposed else "ab"
    m, n = (product.n, product.m) if plan.transposed else (product.m, product.n)
    tile = f"{product.shape.mr} x {product.shape.nr}"
    kernel = KERNELS[plan.path].format(tile=tile, b=b, batch=plan.items_at_a_time)
    b_packing = "packed once" if plan.keep_b else "packed"
    scratch_bytes = scratch.a + scratch.b + scratch.sums + scratch.addend + scratch.chains
    lines = [
        f"{product.items} of {m} x {n} x {product.k} (m x n x k)"
        + (", transposed to b' @ a'" if plan.transposed else ""),
        f"cores: {plan.cores}, sharing {grid.items} x {grid.rows} x {grid.columns}"
        " (stack x rows x columns)",
        f"blocks: MC {plan.mc}, KC {plan.kc}, NC {plan.nc}",
        f"kernel: {kernel}" + (", for one triangle, which is mirrored" if plan.mirror else ""),
        f"{a}: {'packed' if scratch.a else 'read in place'}",
        f"{b}: {b_packing if scratch.b else 'read in place'}",
        f"scratch: {scratch_bytes} bytes a core",
    ]
    return "\n  ".join(lines)


def quantized_plan_text(product: QuantizedProduct, plan: QuantizedPlan) -> str:
    scratch = plan.scratch
    lines = [
        f"{product.items} of {product.m} x {product.n} x {product.k} (m x n x k), in eight bits",
        f"cores: {plan.cores}, sharing {plan.row_shares} x {plan.column_shares} (rows x columns)",
        f"blocks: MC {plan.mc}, NC {plan.nc}, in strips of {plan.mr} rows",
        f"scratch: {scratch.codes + scratch.a + scratch.out + scratch.bias} bytes a core",
    ]
    return "\n  ".join(lines)
