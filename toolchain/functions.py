"""Writes what follows from the table of elementwise functions, `tilewise._function_table`."""

import runpy

FUNCTIONS = runpy.run_path("pkg/tilewise/_function_table.py")["FUNCTIONS"]
UNARY = [function for function in FUNCTIONS if function.arity == 1]


def enum() -> list[str]:
    costs = ", ".join(f"{{{each.float32_ps}, {each.float64_ps}}}" for each in FUNCTIONS)
    return [
        "cdef enum Function:",
        *(f"    {function.name.upper()}" for function in FUNCTIONS),
        f"cdef enum: UNARY_FUNCTIONS = {len(UNARY)}",
        "cdef extern from *:",
        f'    "static const int FUNCTION_PICOSECONDS[][2] = {{{costs}}};"',
        f"    const int FUNCTION_PICOSECONDS[{len(FUNCTIONS)}][2]",
    ]


def dispatch() -> list[str]:
    return [
        "from elementwise.problem cimport UnaryTile",
        *(f"from elementwise.kernels.{each.name} cimport {each.name}_tile" for each in UNARY),
        "cdef inline void list_unary_tiles(UnaryTile* tiles) noexcept nogil:",
        *(f"    tiles[{i}] = <UnaryTile>{each.name}_tile" for i, each in enumerate(UNARY)),
    ]


def entry_points() -> list[str]:
    parameters = "int format, const void *x, void *y, ptrdiff_t n"
    return [
        '#include "untyped.h"',
        f"tw_status c_unary(int function, {parameters});",
        *(
            f"tw_status c_{function.name}({parameters}) {{ return c_unary({i}, format, x, y, n); }}"
            for i, function in enumerate(UNARY)
        ),
    ]


def declarations() -> str:
    return "\n".join(
        f"/* {each.doc} */\ntw_status tw_{each.name}_$t(const $T *x, $T *y, ptrdiff_t n);\n"
        for each in UNARY
    )


def generated_files() -> dict[str, str]:
    files = {
        "elementwise/functions.pxd": enum(),
        "elementwise/unary_tiles.pxd": dispatch(),
        "unary.c": entry_points(),
    }
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}
