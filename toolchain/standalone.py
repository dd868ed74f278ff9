"""Compiles Cython to C that needs no Python: `standalone.py OUTPUT CYTHON_ARGUMENTS...`.

Of what Cython writes, this keeps the includes, types and functions, and drops the module around
them. So the library is the same whichever Python builds it, and code that touches a Python object
fails to compile.
"""

import re
import subprocess
import sys
from pathlib import Path

KEPT_SECTIONS = ("numeric_typedefs", "type_declarations", "module_declarations", "string_decls")
INLINE_FUNCTION = re.compile(r"^static CYTHON_INLINE [^(]*?(\w+)\([^\n]*\{$(.*?)^\}", re.M | re.S)
MARK = re.compile(r"^(?! \*).*\bout_of_line\(\)", re.M)  # but not where a comment quotes the source


def between(text: str, start: str, end: str) -> str:
    return text[text.index(start) :].partition(end)[0]


def section(text: str, name: str) -> str:
    body = text.partition(f"/* #### Code section: {name} ### */")[2].partition("/* ####")[0]
    return body[body.index("/* Module declarations") :] if name == "module_declarations" else body


def standalone(text: str) -> str:
    initialiser = between(text, "/*--- Execution code ---*/", "/*--- Wrapped vars code ---*/")
    own = re.sub(r".*PyDict_New.*\n.*\n.*_test, .*\n.*\n", "", initialiser)  # Cython fills __test__
    if re.sub(r"/\*.*?\*/", "", own, flags=re.S).strip():
        line = re.findall(r"^ \* (.*?) +# <{10,}$", own, re.M)[0]
        sys.exit(f"tilewise: library code is never initialised, so this would not run: {line}")
    parts = [
        text[: text.index("\n") + 1],  # Cython overwrites only a file that bears its mark
        '#include "runtime/standalone.h"\n',
        between(text, "/* Early includes */", "#if defined(PYREX_WITHOUT_ASSERTIONS)"),
        *(section(text, name) for name in (*KEPT_SECTIONS, "module_code")),
    ]
    return without_marked_inlining("".join(parts))


def without_marked_inlining(code: str) -> str:
    """Makes each inline function that calls `out_of_line()` an ordinary static one."""
    marked = [name for name, body in INLINE_FUNCTION.findall(code) if MARK.search(body)]
    for name in marked:
        code, count = re.subn(rf"CYTHON_INLINE(?= [^(\n]*\b{name}\()", "CYTHON_UNUSED", code)
        if count < 2 and code.count(f"{name}(") > 1:  # Cython declares only those that are called
            sys.exit(f"tilewise: {name} is out_of_line(), but its declaration was not found")
    if (marks := len(MARK.findall(code))) != len(marked):
        sys.exit(
            f"tilewise: out_of_line() is called {marks} time(s), but {len(marked)} inline "
            "function(s) have it: it is misplaced, or Cython's output has changed"
        )
    return code


if __name__ == "__main__":
    output = Path(sys.argv[1])
    if subprocess.run([sys.executable, "-m", "cython", *sys.argv[2:], "-o", output]).returncode:
        sys.exit(1)
    output.write_text(standalone(output.read_text()))
