"""Writes what follows from the table of elementwise functions, `tilewise._function_table`."""

import runpy

FUNCTIONS = runpy.run_path("pkg/tilewise/_function_table.py")["FUNCTIONS"]
TILES = {1: "unary", 2: "binary"}
TILE_FUNCTIONS = [function for function in FUNCTIONS if function.arity in TILES]
PUBLIC = {i: function for i, function in enumerate(TILE_FUNCTIONS) if function.is_public}
INPUTS = ["x", "x2"]


def enum() -> list[str]:
    costs = ", ".join(f"{{{each.float32_ps}, {each.float64_ps}}}" for each in FUNCTIONS)
    return [
        "cdef enum Function:",
        *(f"    {function.name.upper()}" for function in FUNCTIONS),
        f"cdef enum: TILE_FUNCTIONS = {len(TILE_FUNCTIONS)}",
        "cdef extern from *:",
        f'    "static const int FUNCTION_PICOSECONDS[][2] = {{{costs}}};"',
        f"    const int FUNCTION_PICOSECONDS[{len(FUNCTIONS)}][2]",
    ]


def dispatch() -> list[str]:
    imports = ["from elementwise.problem cimport BinaryTile, Tile, UnaryTile"]
    lines = ["cdef inline void list_tiles(Tile* tiles) noexcept nogil:"]
    for i, function in enumerate(TILE_FUNCTIONS):
        name, kind = function.name, TILES[function.arity]
        imports.append(f"from elementwise.kernels.{name} cimport {name}_tile")
        lines.append(f"    tiles[{i}].{kind} = <{kind.title()}Tile>{name}_tile")
    return imports + lines


def parameters(arity: int, element: str) -> str:
    inputs = "".join(f"const {element} *{name}, " for name in INPUTS[:arity])
    return f"{inputs}{element} *y, ptrdiff_t n"


def entry_points() -> list[str]:
    lines = [
        '#include "untyped.h"',
        "tw_status c_function(int, int, int, const void **, void *, ptrdiff_t);",
    ]
    for i, (name, arity, *_) in PUBLIC.items():
        inputs = f"(const void *[]){{{', '.join(INPUTS[:arity])}}}"
        body = f"return c_function({i}, format, {arity}, {inputs}, y, n);"
        lines.append(f"tw_status c_{name}(int format, {parameters(arity, 'void')}) {{ {body} }}")
    return lines


def declarations() -> str:
    return "\n".join(
        f"/* {each.doc} */\ntw_status tw_{each.name}_$t({parameters(each.arity, '$T')});\n"
        for each in PUBLIC.values()
    )


def generated_files() -> dict[str, str]:
    files = {
        "elementwise/functions.pxd": enum(),
        "elementwise/function_tiles.pxd": dispatch(),
        "functions.c": entry_points(),
    }
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}
