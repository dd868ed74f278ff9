"""Makes tilewise.h, its .pxd and its typed functions from each family's `capi.h.in`.

A declaration whose name ends in `_$t` stands for four, one for each float. `$T` is the element's C
type, and `$R` the float that it is computed in. `tw_name_$t(...)` calls `c_name(format, ...)`,
which the family's `capi.pyx` defines, taking `void` for `$T` and `$R`.
"""

import re
import textwrap
from string import Template

# In the order of runtime/formats.pxd.
FLOATS = {
    "f16": ("uint16_t", "float"),
    "bf16": ("uint16_t", "float"),
    "f32": ("float", "float"),
    "f64": ("double", "double"),
}
TYPED = re.compile(r"^tw_status tw_(\w+)_\$t\(([^)]*)\);\n", re.M)
DECLARATION = re.compile(r"^(\w[\w *]*\btw_\w+\()([^)]*)\);\n", re.M)
COMMENT = re.compile(r"/\*.*?\*/", re.S)
PXD_HEAD = """\
# tilewise's C functions, for `cimport tilewise`. tilewise.h describes them. Compile with
# include_dirs=[tilewise.get_include()], libraries=["tilewise"], and tilewise.get_library_dir() in
# both library_dirs and runtime_library_dirs.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t

cdef extern from "tilewise.h" nogil:
"""


def split(parameters: str) -> list[str]:
    return [" ".join(each.split()) for each in parameters.split(",") if each != "void"]


def wrapped(head: str, parameters: str, end: str, hang: int) -> str:
    """Breaks lines between parameters only."""
    unbroken = ", ".join(split(parameters)).replace(" ", "~").replace(",~", ", ")
    lines = textwrap.wrap(unbroken + end, 100, initial_indent=head, subsequent_indent=" " * hang)
    return "\n".join(lines).replace("~", " ") + "\n"


def typed(name: str, parameters: str, suffix: str) -> tuple[str, str]:
    element, real = FLOATS[suffix]
    return f"tw_status tw_{name}_{suffix}(", Template(parameters).substitute(T=element, R=real)


def header(template: str) -> str:
    def expand(found: re.Match[str]) -> str:
        return "".join("{}{});\n".format(*typed(found[1], found[2], suffix)) for suffix in FLOATS)

    def export(found: re.Match[str]) -> str:
        head = f"TW_API {found[1]}"
        return wrapped(head, found[2], ");", len(head)) if split(found[2]) else f"{head}void);\n"

    return DECLARATION.sub(export, TYPED.sub(expand, template))


def pxd(header: str) -> str:
    code, blocks = COMMENT.sub("", header).replace("TW_API ", ""), []
    for kind, name, body in re.findall(r"typedef (enum|struct) (\w+) (?:\{(.*?)\})?", code, re.S):
        members = re.findall(r"TW_\w+" if kind == "enum" else r"(\w[^;]*);", body) or ["pass"]
        blocks.append("\n        ".join([f"    ctypedef {kind} {name}:", *members]) + "\n\n")
    for head, parameters in DECLARATION.findall(code):
        blocks.append(wrapped(f"    {head}", parameters, ")", 8))
    return PXD_HEAD + "".join(blocks)


def untyped_header(template: str) -> str:
    """Each `capi.pyx` includes this, so that the compiler checks its definitions."""
    lines = ["#pragma once", '#include "tilewise.h"']
    for name, parameters in TYPED.findall(template):
        untyped = Template(parameters).substitute(T="void", R="void")
        lines.append(f"tw_status c_{name}(int format, {untyped});")
    return "\n".join(lines) + "\n"


def typed_functions(template: str) -> str:
    lines = ['#include "untyped.h"']
    for name, parameters in TYPED.findall(template):
        arguments = ", ".join(re.findall(r"(\w+)(?:,|$)", parameters))
        for format, suffix in enumerate(FLOATS):
            signature = "".join(typed(name, parameters, suffix))
            lines.append(f"{signature}) {{ return c_{name}({format}, {arguments}); }}")
    return "\n".join(lines) + "\n"
