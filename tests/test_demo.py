import re
import sys

import pytest

import tilewise as tw
from support import ROOT, run


@pytest.mark.stress
def test_the_demo_checks_all_five_kernels():
    for module in ("PIL", "scipy", "sklearn"):
        pytest.importorskip(module)
    printed = run(sys.executable, ROOT / "examples" / "demo.py")
    assert f"target {tw.target()}, threads " in printed
    agreeing = re.findall(r"^(\w+) .* ([\d,]+) of \2$", printed, re.MULTILINE)
    assert [row[0] for row in agreeing] == ["sgemm", "border_align", "ndtri", "acosh", "isclose"]
