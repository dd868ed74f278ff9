"""The manual's examples run, and its links lead to files. `make docs` checks their anchors too."""

import doctest
import re
import sys

import numpy as np
import pytest
import scipy

import tilewise as tw
from c_library import compile_c
from support import ROOT, run

GUIDES = ROOT / "docs/guides"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def program(guide):
    """A guide's blocks build on one another. On the other pages, each stands alone."""
    return "\n".join(blocks(GUIDES / guide, "python"))


def examples():
    for page in PAGES:
        if page.parent != GUIDES:
            for number, block in enumerate(blocks(page, "python"), start=1):
                if not (page.stem == "compile" and "transformers" in block):  # these download
                    yield pytest.param(block, id=f"{page.stem}-{number}")
    for guide in "numpy-pipeline.md", "c.md":
        yield pytest.param(program(guide), id=guide)


@pytest.mark.parametrize("source", list(examples()))
def test_example(source, tmp_path, monkeypatch):
    if "import torch" in source:
        pytest.importorskip("torch", reason="needs PyTorch")
    monkeypatch.chdir(tmp_path)
    exec(source, {})


def test_the_first_steps():
    session = "\n".join(blocks(GUIDES / "first-steps.md", "pycon"))
    test = doctest.DocTestParser().get_doctest(session, {}, "first-steps.md", None, 0)
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted
    assert not results.failed


def test_the_replacements_for_numpy_compute_the_same(rng):
    text = (GUIDES / "numpy-pipeline.md").read_text()
    pairs = re.findall(r"^\| `([^`]+)` \| `([^`]*tw\.[^`]+)` \|", text, re.MULTILINE)
    assert len(pairs) >= 10
    a, b, x, y = rng.uniform(0.1, 0.9, (4, 6, 6))
    names = {"np": np, "scipy": scipy, "tw": tw, "a": a, "b": b, "x": x, "y": y, "n": 6}
    for theirs, ours in pairs:
        np.testing.assert_allclose(eval(ours, names), eval(theirs, names), 1e-12, strict=True)


def test_the_program_in_c(tmp_path):
    (tmp_path / "main.c").write_text(blocks(GUIDES / "c.md", "c")[0])
    assert run(compile_c(tmp_path / "main.c", tmp_path)) == blocks(GUIDES / "c.md", "text")[0]


def test_the_readmes_lines_of_c(tmp_path):
    (lines,) = blocks(ROOT / "README.md", "c")
    source = f"#include <stdio.h>\n#include <tilewise.h>\nint main(void) {{\n{lines}}}\n"
    (tmp_path / "main.c").write_text(source)
    assert run(compile_c(tmp_path / "main.c", tmp_path)) == ""


def test_the_benchmark(tmp_path):
    (tmp_path / "test_speed.py").write_text(program("tracking-speed.md"))
    command = sys.executable, "-m", "pytest", "-p", "benchmark", "-p", "tilewise.pytest_plugin"
    printed = run(*command, "--benchmark-disable", cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "2 passed" in printed


@pytest.mark.stress
def test_the_embedding_service(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from switch import published

    published.or_skip(library.SentenceTransformer, published.MINILM)
    (tmp_path / "service.py").write_text(program("embeddings.md"))
    printed = run(sys.executable, tmp_path / "service.py")
    assert printed.endswith(blocks(GUIDES / "embeddings.md", "text")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
