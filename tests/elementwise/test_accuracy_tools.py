"""The generator of the coefficients, and the instruments that judge the kernels."""

import numpy as np
import pytest

import tilewise as tw
from tools import accuracy, fit_coefficients, oracle


def test_the_generator_reproduces_the_committed_coefficients():
    committed = fit_coefficients.HEADER.read_text()
    assert fit_coefficients.header().splitlines() == committed.splitlines()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_errors_are_counted_in_ulp(dtype):
    exact = oracle.exact("ndtr", np.array([0, 0, 0, -np.inf], dtype))
    info = np.finfo(dtype)
    results = np.array(
        [0.5, 0.5 + info.eps, 0.5 - info.eps / 4, 3 * info.smallest_subnormal], dtype
    )
    assert exact.errors(results).tolist() == [0, 2, 0.5, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nan_and_infinity_must_match(dtype):
    exact = oracle.exact("ndtri", np.array([2, 0, 2, 0, 0, 0.3], dtype))
    results = np.array([np.nan, -np.inf, 1, np.inf, -1e30, np.nan], dtype)
    assert exact.errors(results).tolist() == [0, 0, *[np.inf] * 4]


@pytest.mark.parametrize(
    ("function", "victim"), [("acosh", 1.001), ("acosh", -3.001), ("ndtr", 50.1), ("ndtr", 1e-30)]
)
def test_the_sweep_finds_one_wrong_result(monkeypatch, function, victim):
    victim, right = np.float32(victim), getattr(tw, function)
    run = [int(victim.view(np.uint32)) // accuracy.RUN]
    assert accuracy.sweep_float32(function, run)[tw.target()].error < 1

    monkeypatch.setattr(tw, function, lambda x: np.where(x == victim, 0.9, right(x)))
    worst = accuracy.sweep_float32(function, run)[tw.target()]
    assert worst.error > 1
    assert worst.input == victim
