"""The guide to sampling and the text compressor, which need every probability to keep its bits."""

import json
import re
import runpy
import sys

import pytest

from builds.systems import ARM
from support import FMA_TARGETS, ROOT

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")
import tilewise as tw
import tilewise.torch as twt
from switch import families, far_end, published

COMPRESSOR = ROOT / "examples/compress_text.py"


@pytest.fixture
def compressor():
    pytest.importorskip("constriction", reason="needs constriction")
    return runpy.run_path(str(COMPRESSOR))


def test_the_compressor_restores_tokens_across_windows_and_notices_damage(compressor, monkeypatch):
    compress, decompress = compressor["compress"], compressor["decompress"]
    monkeypatch.setitem(compress.__wrapped__.__globals__, "WINDOW", 16)
    twt.enable()
    model, tokens = families.build("llama", torch.float32), torch.randint(99, [33]).tolist()
    data = compress(model, tokens)
    assert decompress(model, data) == tokens
    assert decompress(model, compress(model, [])) == []
    with pytest.raises(ValueError, match="damaged"):
        decompress(model, data[:4] + bytes(4) + data[8:])


@pytest.mark.stress
def test_the_compressor_on_a_published_model(compressor, tmp_path, monkeypatch):
    published.or_skip(published.load, compressor["MODEL"], "bfloat16")
    text = f"{published.TEXTS[1]}\r\n\tNaïve , isn't it ? 🌊<|im_end|> ".encode()
    original, small, restored = (tmp_path / name for name in ("original", "small", "restored"))
    original.write_bytes(text)
    for words in ("compress", original, small), ("decompress", small, restored):
        monkeypatch.setattr(sys, "argv", [COMPRESSOR.name, *map(str, words)])
        compressor["main"]()
    assert restored.read_bytes() == text
    assert small.stat().st_size < len(text) / 2


@pytest.mark.stress
@pytest.mark.wheels
def test_arm_builds_the_same_seeded_model_and_its_steps_decompress(compressor, monkeypatch):
    """The range coder has no wheel for Linux on Arm, so it runs here, on the steps from there."""
    if tw.target() not in FMA_TARGETS:
        pytest.skip("needs fused multiply-add")
    twt.enable()
    model, tokens = far_end.language_model(), torch.randint(99, [32]).tolist()
    data, decompress = compressor["compress"](model, tokens), compressor["decompress"]
    there = json.loads(ARM.python("-m", "switch.far_end", *tokens, packages=ARM.for_models()))
    assert (there["target"], there["digests"]) == ("neon", far_end.seeded_digests())
    assert there["steps"] == list(far_end.probabilities_in_turn(model, tokens))
    steps = iter(torch.tensor(there["steps"]).numpy())
    monkeypatch.setitem(decompress.__wrapped__.__globals__, "probabilities", lambda _: next(steps))
    assert decompress(model, data) == tokens


@pytest.mark.stress
def test_the_guide_and_that_it_is_needed():
    published.or_skip(published.load, published.SMOLLM, "bfloat16")
    guide = (ROOT / "docs/guides/sampling.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names := {})
    inputs = names["tokenizer"](names["prompts"], padding=True, return_tensors="pt")
    generate = torch.inference_mode()(names["model"].generate)
    assert twt.audit(generate, **inputs, do_sample=True, max_new_tokens=1) == ["aten::multinomial"]
