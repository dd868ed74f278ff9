"""The build refuses a planner that would mean something else in C."""

import textwrap

import pytest

from toolchain import planners

HEAD = """\
from enum import IntEnum
from typing import NamedTuple
class Path(IntEnum):
    NEAR = 0
    FAR = 1
class Pair(NamedTuple):
    count: int
    flag: bool
def plan(n: int, x: float, flag: bool, pair: Pair, path: Path) -> int:
"""


def translate(folder, body):
    (folder / "sample.py").write_text(HEAD + textwrap.indent(body, "    ") + "\n    return 0\n")
    return planners.translate(folder / "sample.py")["tiling/sample.pxd"]


@pytest.mark.parametrize(
    "body",
    [
        "size = n or 1",
        "size = flag and n",
        "n = n / 2",
        "n /= 2",
        "flag += 1",
        "return x",
        "size = n**2",
        "size = -(-n // 4)",
        "size = x // 2",
        "size = x % 2",
        "size = ~flag",
        "size = round(x)",
        "size = pair[0]",
        "size = Pair(x, True)",
        "size = Pair(count=1, flag=n)",
        "size = Pair(1)",
        "flag = pair == pair",
        "flag = path == 1",
        "flag = n is n",
        "flag = n in (1, 2)",
        "path = 1",
        "pair.count = 1",
        "if pair: n = 1",
        "for i in range(x): n = 1",
        "assert n",
        "size = later; later = 1",
    ],
)
def test_what_c_would_read_differently_is_refused(tmp_path, body):
    with pytest.raises(SyntaxError, match=r"sample\.py:10: "):
        translate(tmp_path, body)


def test_numbers_may_be_joined_in_a_condition(tmp_path):
    code = translate(tmp_path, "if n and path == Path.FAR: half = n / 2")
    assert "cdef double half" in code
    assert "if n and path == 1:" in code


def test_a_loop_over_an_enum_counts_its_members(tmp_path):
    assert "for each in range(2):" in translate(tmp_path, "for each in Path: path = each")
