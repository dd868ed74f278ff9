"""A plan of matrix multiply, in words."""

from tilewise._tiling.gemm import GemmPlan
from tilewise._tiling.gemm_paths import Product


def plan_text(product: Product, plan: GemmPlan) -> str:
    grid, path, scratch = plan.grid, plan.path, plan.scratch
    a, b = "ba" if plan.transposed else "ab"
    m, n = (product.n, product.m) if plan.transposed else (product.m, product.n)
    kernel = f"micro-tiles of {product.shape.mr} x {product.shape.nr}"
    if plan.chains_at_a_time:
        kernel = f"a block of k in each lane, {plan.items_at_a_time} at a time"
    elif path.interleave:
        kernel = f"a matrix in each lane, {plan.items_at_a_time} at a time"
    elif plan.items_at_a_time > 1:
        kernel = f"tiles across {plan.items_at_a_time} matrices at a time"
    elif path.dots:
        kernel = f"dot products, transposing {b} in registers"
        kernel += ", with a run of them in each lane" if path.spread else ""
    elif path.stream:
        kernel = f"streams the rows of {b}"
    elif path.pairs:
        kernel += ", in pairs of bfloat16"
    b_packing = "packed once" if plan.keep_b else "packed"
    scratch_bytes = scratch.a + scratch.b + scratch.sums + scratch.addend + scratch.chains
    lines = [
        f"{product.items} of {m} x {n} x {product.k} (m x n x k)"
        + (", transposed to b' @ a'" if plan.transposed else ""),
        f"cores: {plan.cores}, sharing {grid.items} x {grid.rows} x {grid.columns}"
        " (stack x rows x columns)",
        f"blocks: MC {plan.mc}, KC {plan.kc}, NC {plan.nc}",
        f"kernel: {kernel}" + (", for one triangle, which is mirrored" if path.mirror else ""),
        f"{a}: {'packed' if path.pack_a else 'read in place'}",
        f"{b}: {b_packing if path.pack_b else 'read in place'}",
        f"scratch: {scratch_bytes} bytes a core",
    ]
    return "\n  ".join(lines)
