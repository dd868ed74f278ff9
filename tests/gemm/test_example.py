import re
import sys

import pytest

from support import ROOT, run


@pytest.mark.stress
@pytest.mark.usefixtures("torch")
def test_a_token_does_not_depend_on_its_batch():
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"distilgpt2 could not be downloaded: {error}")
    printed = run(sys.executable, ROOT / "examples/distilgpt2_mlp.py")
    assert re.findall(r"(\d+) +tilewise +\S+ +0 of 768", printed) == ["1", "8", "128"]
    assert float(re.search(r"at most (\S+)", printed)[1]) < 1e-4
