"""A plan of matrix multiply, in words."""

from typing import Any


def plan_text(plan: dict[str, Any]) -> str:
    grid, path = plan["grid"], plan["path"]
    cores = grid["items"] * grid["rows"] * grid["columns"]
    a, b = "ba" if plan["transposed"] else "ab"
    kernel = f"micro-tiles of {plan['mr']} x {plan['nr']}"
    if plan["items_at_a_time"] > 1:
        kernel = f"tiles across {plan['items_at_a_time']} matrices at a time"
    elif path["stream"]:
        kernel = f"streams the rows of {b}"
    elif path["dots"]:
        kernel = f"dot products, transposing {b} in registers"
    b_packing = "packed once" if plan["keep_b"] else "packed"
    lines = [
        f"{plan['items']} of {plan['m']} x {plan['n']} x {plan['k']} (m x n x k)"
        + (", transposed to b' @ a'" if plan["transposed"] else ""),
        f"cores: {cores}, as {grid['items']} x {grid['rows']} x {grid['columns']}"
        " (stack x rows x columns)",
        f"blocks: MC {plan['mc']}, KC {plan['kc']}, NC {plan['nc']}",
        f"kernel: {kernel}",
        f"{a}: {'packed' if path['pack_a'] else 'read in place'}",
        f"{b}: {b_packing if path['pack_b'] else 'read in place'}",
        f"scratch: {sum(plan['scratch'].values())} bytes a core",
    ]
    return "\n  ".join(lines)
