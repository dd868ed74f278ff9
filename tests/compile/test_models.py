"""Whole models get the switch's bits: tiny random ones of each family, and published ones."""

import copy
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
transformers = pytest.importorskip("transformers")

import tilewise.torch as twt
from compile.harness import CALLS, assert_same, check, compiled, counting_replays, switched
from support import ROOT
from switch import families, published

stress, before_release = pytest.mark.stress, pytest.mark.before_release
USUAL = "bert", "gpt2", "llama"
DTYPES = [torch.float32, pytest.param(torch.bfloat16, marks=before_release)]


def padded_batch(length=37, vocabulary=99):
    lengths = torch.tensor([[length], [int(torch.randint(1, length, ()))]])
    return torch.randint(3, vocabulary, (2, length)), (torch.arange(length) < lengths).long()


def check_tokens(model, replays=True, vocabulary=99):
    def function(ids, mask):
        return model(input_ids=ids, attention_mask=mask)[0]

    fast = check(function, lambda: padded_batch(vocabulary=vocabulary), replays)
    batch = padded_batch()
    assert twt.audit(fast, *batch) == twt.audit(function, *batch)
    return fast, function


def check_generation(model, prompt, tokens=8):
    """The logits of every step, on a static cache, from the first run until it is replayed."""
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
    options |= {"cache_implementation": "static", "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    options |= {"attention_mask": torch.ones_like(prompt)}
    expected = switched(model.generate, prompt, **options)
    model.forward = compiled(model.forward)
    for _ in range(3):  # a sliding cache passes its length, so each of its steps has a program
        with counting_replays() as replayed:
            actual = model.generate(prompt, **options)
        assert_same((actual.sequences, actual.logits), (expected.sequences, expected.logits))
    assert len(replayed) >= tokens - 2


@stress
def test_generation_on_a_static_cache():
    check_generation(families.build("llama", torch.float32), torch.randint(3, 99, (1, 5)))


@stress
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", families.FAMILIES)
def test_each_family(family, dtype):
    check_tokens(families.build(family, dtype))


@stress
@pytest.mark.parametrize(
    "family",
    [x if x in USUAL else pytest.param(x, marks=before_release) for x in families.FAMILIES],
)
def test_each_family_quantized(family):
    model = families.build(family, torch.float32)
    twt.quantize_weights(model)
    check_tokens(model)


@stress
@before_release
@pytest.mark.parametrize("name", [published.MINILM, published.SMOLLM])
def test_published_models_quantized(name):
    model = published.or_skip(published.load, name, "float32")
    twt.quantize_weights(model)
    if model.can_generate():
        check_generation(model, published.tokenise(name)[0][None])
    else:
        check_tokens(model, vocabulary=9999)


@stress
@before_release
@pytest.mark.parametrize("family", sorted(families.DECODERS.keys() - {"mamba"}))
def test_each_family_generates(family):
    check_generation(families.build(family, torch.float32), torch.randint(3, 99, (2, 5)))


@stress
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        x if x == (published.MINILM, "float32") else pytest.param(*x, marks=before_release)
        for x in published.MODELS
    ],
)
def test_published_models(name, dtype):
    fast, function = check_tokens(published.or_skip(published.load, name, dtype), vocabulary=9999)
    for length in [9] * CALLS + [20] * CALLS:
        batch = padded_batch(length, 9999)
        assert_same(fast(*batch), switched(function, *batch))


@stress
@before_release
def test_smollm_generates():
    model = published.or_skip(published.load, published.SMOLLM, "float32")
    check_generation(model, published.tokenise(published.SMOLLM)[0][None])


@stress
def test_compile_config_of_transformers():
    """It compiles the steps after the prompt alone, so the prompt needs the switch."""
    model, prompt = families.build("llama", torch.float32), torch.randint(3, 99, (1, 5))
    config = transformers.CompileConfig(backend="tilewise")
    config._compile_all_devices = True
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "cache_implementation": "static"}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    with twt.enabled(), counting_replays() as replayed:
        actual = model.generate(prompt, compile_config=config, **options)
        assert_same(actual.logits, model.generate(prompt, **options).logits)
    assert replayed


@stress
def test_sentence_transformers():
    library = pytest.importorskip("sentence_transformers")
    model = published.or_skip(library.SentenceTransformer, published.MINILM)
    batches = [published.TEXTS[:1], published.TEXTS[1:2], published.TEXTS[:2]]
    expected = [switched(copy.deepcopy(model).encode, texts) for texts in batches]
    model.compile(backend="tilewise")
    with counting_replays() as replayed:
        for _ in range(CALLS):
            actual = [model.encode(texts) for texts in batches]
            assert [x.tobytes() for x in actual] == [x.tobytes() for x in expected]
    assert replayed


@stress
def test_threads_share_a_model_from_its_first_call():
    """So its weights leave the mapped checkpoint, and are packed, while others read them."""
    plain, model = (published.or_skip(published.load, published.MINILM, "float32") for _ in "ab")
    fast, batches = compiled(model), [padded_batch(5 + i % 7, 9999) for i in range(400)]
    with ThreadPoolExecutor(4) as pool, counting_replays() as replayed:
        actual = [*pool.map(torch.no_grad()(lambda batch: fast(*batch)[0]), batches)]
    with twt.enabled():
        assert_same(actual, [plain(*batch)[0] for batch in batches])
    assert len(replayed) > 200


@stress
def test_the_examples_that_download():
    pytest.importorskip("sentence_transformers")
    page = (ROOT / "docs/compile.md").read_text(encoding="utf-8")
    _, *examples = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert len(examples) == 2
    for example in examples:
        published.or_skip(exec, example, {})


@stress
def test_the_entry_point_needs_no_import_and_no_compiler(tmp_path):
    program = """if True:
        import sys, torch
        model, x = torch.nn.Linear(300, 64), torch.randn(5, 300)
        assert "tilewise" not in sys.modules
        fast = torch.compile(model, backend="tilewise")
        with torch.no_grad():
            results = [fast(x) for _ in range(5)]
            import tilewise.torch as twt
            with twt.enabled():
                assert all(torch.equal(result, model(x)) for result in results)
    """
    nothing = {"PATH": str(tmp_path), "CC": "none", "CXX": "none"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | nothing, check=True)
