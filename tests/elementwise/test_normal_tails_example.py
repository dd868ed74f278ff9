import re
import runpy
import sys

import numpy as np
from scipy import optimize

import tilewise as tw
from support import ROOT, run

EXAMPLE = ROOT / "examples/normal_tails.py"


def test_it_agrees_with_scipy_where_the_plain_formulas_fail():
    printed = run(sys.executable, EXAMPLE)
    assert re.search(r"log-likelihood -\d+\.\d, where .* sums to -inf", printed)
    rows = dict(re.findall(r"^(\w.*?) +[\d.]+ ms .*x +(\S+)$", printed, re.MULTILINE))
    assert list(rows) == [
        "probit and its gradient",
        "normal within [9, 10]",
        "normal within [-41, -40]",
    ]
    assert all(float(difference) < 1e-11 for difference in rows.values())


def test_the_gradient_is_the_likelihoods(rng):
    probit = runpy.run_path(str(EXAMPLE))["probit"]
    features, weights = rng.standard_normal((200, 3)), np.array([20.0, -5, 1])
    slopes = optimize.approx_fprime(weights, lambda w: probit(tw, features, w)[0], 1e-6)
    np.testing.assert_allclose(probit(tw, features, weights)[1:], slopes, rtol=1e-4)
