"""A released function keeps its bits: the cases of `python -m tilewise --check`, one at a time.

`python tests/test_pinned_bits.py` adds the digests of new cases.
"""

import json

import pytest

import tilewise as tw
from support import FLOATS, FMA_TARGETS
from tilewise._check import differences
from tilewise._check.bounds import is_exact, past_bounds, samples
from tilewise._check.cases import FUNCTIONS

# The public names that return no computed number.
NOTHING_TO_PIN = """
    Comparison PackedConv PackedMatrix QuantizedMatrix config get_include get_library_dir
    get_num_threads num_threads set_num_threads show_config show_plan target targets
"""
PINNED_NAMES = {case.split()[0] for case in FUNCTIONS.cases}


@pytest.mark.parametrize("target_name", tw.targets())
@pytest.mark.parametrize("case", FUNCTIONS.cases)
def test_released_bits(case, target_name):
    assert list(differences(FUNCTIONS, case, target_name)) == []


def test_the_samples_are_within_their_limits(target):
    assert list(past_bounds()) == []


def test_every_public_function_has_a_case():
    assert set(tw.__all__) - set(NOTHING_TO_PIN.split()) == PINNED_NAMES


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_function_that_rounds_has_a_sample(dtype):
    functions = PINNED_NAMES - {"pack", "pack_conv"}
    inexact = {name for name in functions if not is_exact(name, dtype.name)}
    assert samples(dtype).keys() == inexact


def test_every_digest_has_its_case():
    assert FUNCTIONS.stored().keys() == FUNCTIONS.cases.keys()


def add_new_cases(pinned):
    assert tw.target() in FMA_TARGETS
    stored = pinned.stored()
    stored |= {case: pinned.computed(case) for case in pinned.cases if case not in stored}
    pinned.path.write_text(json.dumps(stored, indent=2) + "\n")


if __name__ == "__main__":
    add_new_cases(FUNCTIONS)
