"""The generator of the coefficients, and the instruments that judge the kernels."""

import ml_dtypes
import numpy as np
import pytest

import tilewise as tw
from tools import fit_coefficients, oracle, sweep


@pytest.mark.stress
def test_the_generator_reproduces_the_committed_coefficients():
    for path, text in fit_coefficients.headers().items():
        assert text.splitlines() == path.read_text().splitlines()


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


def test_only_infinity_is_right_past_overflow():
    exact = oracle.exact("exp", np.array([11.08, 11.1, 11.1], np.float16))
    assert exact.errors(np.array([np.inf, np.inf, 65504], np.float16)).tolist() == [
        np.inf,
        0,
        np.inf,
    ]


def test_a_tie_in_float64_has_one_right_neighbour():
    least = np.array([1, 1], np.uint16).view(ml_dtypes.bfloat16)
    up, down = oracle.exact("gelu", least).errors(np.array([1, 0], np.uint16).view(least.dtype))
    assert up < 0.5 < down


@pytest.mark.parametrize(
    ("function", "victim"),
    [
        *(("acosh", 1.001), ("acosh", -3.001), ("ndtr", 50.1), ("ndtr", 1e-30)),
        *(("exp", 88.7), ("exp", 100), ("sin", 1e20), ("erfc", 9.9)),
    ],
)
@pytest.mark.parametrize("fault", ["four floats out", "NaN"])
def test_the_sweep_finds_one_wrong_result(monkeypatch, function, victim, fault):
    victim, right = np.float32(victim), getattr(tw, function)
    batches, target = [int(victim.view(np.uint32)) // sweep.BATCH], tw.target()
    assert sweep.sweep(function, batches, [target])[target].error < 1

    wrong = np.float32(np.nan) if fault == "NaN" else (right(victim).view(np.int32) - 4).view("f")
    wrong = np.float32(1) if np.isnan(right(victim)) else wrong
    monkeypatch.setattr(tw, function, lambda x: np.where(x == victim, wrong, right(x)))
    worst = sweep.sweep(function, batches, [target])[target]
    assert worst.error > 1
    assert worst.input == victim


@pytest.mark.parametrize("function", ["erfinv", "log_ndtr", "cos"])
def test_the_sweep_agrees_with_the_oracle(function):
    batch, target = int(np.float32(0.99).view(np.uint32)) // sweep.BATCH, tw.target()
    x = (np.arange(sweep.BATCH, dtype=np.uint32) + batch * sweep.BATCH).view(np.float32)
    largest = oracle.exact(function, x).errors(getattr(tw, function)(x)).max()
    assert sweep.sweep(function, [batch], [target])[target].error == pytest.approx(
        largest, abs=1e-3
    )
