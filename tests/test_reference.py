"""Every public name has a whole docstring, whose example runs and whose page is up to date."""

import doctest
import importlib
import inspect

import numpy as np
import pytest

import tilewise as tw
from support import run_python
from tools import reference

MODULES = list(reference.IMPORTS)
NAMES = [(page.module, name) for page in reference.PAGES for name in page.names.split()]


def imported(module):
    if module == "tilewise.torch":
        pytest.importorskip("torch", reason="needs PyTorch")
    return importlib.import_module(module)


def run_examples(member, names):
    test = doctest.DocTestParser().get_doctest(member.__doc__, names, member.__name__, None, 0)
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_page(module):
    listed = [name for owner, name in NAMES if owner == module]
    assert sorted(listed) == sorted(imported(module).__all__)


@pytest.mark.parametrize("module", MODULES)
def test_the_example_of_a_module(module):
    run_examples(imported(module), {})


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_docstring(module, name):
    package = imported(module)
    member = getattr(package, name)
    sections, signature = reference.sections(member), inspect.signature(member)

    listed = reference.entries(sections.get("Parameters") or sections.get("Attributes", ""))
    described = {each.lstrip("*") for names, _, _ in listed for each in names.split(", ") if each}
    assert described == set(signature.parameters)
    if inspect.isfunction(member):
        assert ("Returns" in sections) == (signature.return_annotation not in (None, "None"))
        assert "Raises" in sections or not signature.parameters
    assert len(str(signature)) < 400, "an alias has been expanded, and `help` is hard to read"

    names = {"np": np, "tw": tw} if package is tw else {"torch": imported("torch"), "twt": package}
    run_examples(member, names)


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.file)
def test_a_page_is_up_to_date(page):
    imported(page.module)
    stored = (reference.FOLDER / page.file).read_text()
    assert stored == reference.page_text(page), "run `make reference`"


def test_the_index_is_up_to_date():
    stored = (reference.FOLDER / "index.md").read_text()
    assert stored == reference.index_text(), "run `make reference`"


def test_the_package_works_without_docstrings():
    assert run_python("import tilewise; print(tilewise.exp(0))", PYTHONOPTIMIZE="2") == "1.0\n"
