"""The manual's table of transformers' families promises only what holds."""

import re

import pytest

from support import ROOT

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")
import tilewise.torch as twt
from switch import families

MANUAL = (ROOT / "docs/pytorch.md").read_text()


def published(family):
    (line,) = re.findall(rf"^\|( `{family}` \|.*)\|$", MANUAL, re.MULTILINE)
    return [cell.strip() for cell in line.split("|")]


@pytest.mark.stress
@pytest.mark.parametrize("family", families.FAMILIES)
def test_the_row_in_the_manual(family):
    measured, expected = families.row(family), published(family)
    assert measured[-1] == expected[-1]
    if not measured[-1]:  # where `audit` names something, equal bits may be this CPU's luck
        promised = [i for i, cell in enumerate(expected) if cell == "same"]
        assert [measured[i] for i in promised] == ["same"] * len(promised)


def test_the_manuals_check_tells_models_apart():
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(next(block for block in blocks if "def check" in block), names := {})

    def check(family):
        with twt.enabled():
            names["check"](families.build(family, torch.float32), torch.randint(3, 99, (1, 200)))

    check("bert")
    check("llama")
    with pytest.raises(AssertionError, match="padding"):
        check("mpt")
