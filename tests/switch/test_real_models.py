"""The same for published models, which are downloaded once: 1.2 GB."""

import sys

import pytest

import tilewise as tw
from support import ROOT, run, run_python

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")
import tilewise.torch as twt
from switch import batches, published
from tools import quantized_models

pytestmark = pytest.mark.stress
each_model = pytest.mark.parametrize(("name", "dtype"), published.MODELS)


@each_model
def test_the_same_bits_and_no_larger_error(name, dtype):
    model = published.or_skip(published.load, name, dtype)
    sequences = published.tokenise(name)
    short = sequences[:2]
    assert len(sequences[2]) > 256
    with twt.enabled():
        torch.set_num_threads(1)
        expected = batches.alone(model, sequences)
        torch.set_num_threads(2)
        assert batches.count_changed(batches.together(model, short, extra=250), expected[:2]) == 0
        twt.pack_weights(model)
        assert batches.count_changed(batches.together(model, sequences, "left"), expected) == 0
        if model.can_generate():
            cached = batches.with_cache(model, sequences[1:], 3)
            assert batches.count_changed(cached, expected[1:]) == 0
            options = {"max_new_tokens": 2, "do_sample": False, "pad_token_id": 0}
            assert twt.audit(model.generate, **batches.padded(short, "left"), **options) == []
        assert twt.audit(batches.together, model, short) == []
    theirs = batches.alone(model, short)
    exact = batches.alone(model.double(), short)
    errors = batches.error(expected[:2], exact), batches.error(theirs, exact)
    print(f"{name} {dtype}: our error is {errors[0] / errors[1]:.2f} of PyTorch's")
    assert errors[0] <= 2 * errors[1]


def test_sentence_embeddings():
    library = pytest.importorskip("sentence_transformers")
    model = published.or_skip(library.SentenceTransformer, published.MINILM)
    model.max_seq_length = 512

    def encode(batch_size):
        return model.encode(published.TEXTS, batch_size=batch_size, convert_to_tensor=True)

    theirs = encode(1)
    with twt.enabled():
        expected = encode(1)
        twt.pack_weights(model)
        for threads, batch_size in [(1, 2), (2, 3)]:
            torch.set_num_threads(threads)
            assert batches.count_changed(encode(batch_size), expected) == 0
    assert twt.audit(encode, 3) == []
    model.double()
    exact = [encode(1)]
    assert batches.error([expected], exact) <= 2 * batches.error([theirs], exact)


@pytest.mark.parametrize("name", dict(published.MODELS))
def test_sentence_embeddings_padded_on_the_left(name):
    """`encode` gives no position ids, without which the padding moves the tokens."""
    library = pytest.importorskip("sentence_transformers")
    model = published.or_skip(library.SentenceTransformer, name)
    model.max_seq_length, model.tokenizer.padding_side = 512, "left"
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    inner = model[0].auto_model
    forward = inner.forward

    def with_positions(**inputs):
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        return forward(**inputs, position_ids=positions)

    def encode(batch_size):
        return model.encode(published.TEXTS, batch_size=batch_size, convert_to_tensor=True)

    twt.enable()
    expected = encode(1)
    assert batches.count_changed(encode(3), expected) == 2  # all but the longest
    inner.forward = with_positions
    assert batches.count_changed(encode(3), expected) == 0


@pytest.mark.skipif(not {"avx2", "avx512"} <= {*tw.targets()}, reason="needs AVX-512")
def test_avx2_equals_avx512():
    for name, dtype in published.MODELS:
        published.or_skip(published.load, name, dtype)
    source = "from switch import published; published.print_digests()"
    wide, narrow = (
        run_python(source, cwd=ROOT / "tests", TILEWISE_TARGET=name, ATEN_CPU_CAPABILITY=name)
        for name in ("avx512", "avx2")
    )
    assert wide.splitlines()[0] == "avx512 AVX512"
    assert narrow.splitlines() == ["avx2 AVX2", *wide.splitlines()[1:]]


def test_the_semantic_search():
    library = pytest.importorskip("sentence_transformers")
    published.or_skip(library.SentenceTransformer, published.MINILM)
    printed = run(sys.executable, ROOT / "examples/semantic_search.py")
    on = next(line for line in printed.splitlines() if line.startswith("on"))
    assert " 0 of " in on
    assert "bread" in printed.splitlines()[-1]


@pytest.mark.parametrize("name", [published.MINILM, "distilbert/distilgpt2", published.SMOLLM])
def test_eight_bit_weights_give_the_same_bits(name):
    model = published.or_skip(published.load, name, "float32")
    twt.quantize_weights(model)
    sequences = published.tokenise(name)
    with twt.enabled():
        expected = batches.alone(model, sequences)
        torch.set_num_threads(2)
        assert batches.count_changed(batches.together(model, sequences, "left"), expected) == 0
        if model.can_generate():
            cached = batches.with_cache(model, sequences[1:], 3)
            assert batches.count_changed(cached, expected[1:]) == 0
    assert twt.audit(batches.together, model, sequences[:2]) == []


def test_eight_bit_weights_stay_near_float32():
    assert 0.9985 <= published.or_skip(quantized_models.mean_cosine) < 1
    assert 0 < published.or_skip(quantized_models.mean_divergence) <= 0.015
