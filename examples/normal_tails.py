"""Two jobs far out in the normal distribution's tails, checked against SciPy and timed beside it.

One is a probit log-likelihood with its gradient, at a guess so poor that `log(ndtr(z))` is -inf.
The other is quasi-random samples of a truncated normal, where `ndtri(p)` would be infinite.
Both libraries run the same formulas on one thread. Needs SciPy.
"""

import math
import timeit
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

import tilewise as tw

Array = NDArray[np.float64]

COUNT = 2**17
SCIPY = SimpleNamespace(
    exp=np.exp, log=np.log, matmul=np.matmul, log_ndtr=special.log_ndtr, ndtri_exp=special.ndtri_exp
)


def probit(lib: Any, signed_features: Array, weights: Array) -> Array:
    """The log-likelihood, then its gradient. A row of features is negated where its label is 0."""
    z = lib.matmul(signed_features, weights)
    log_p = lib.log_ndtr(z)
    density_over_p = lib.exp(-0.5 * z * z - log_p) / math.sqrt(2 * math.pi)
    return np.append(log_p.sum(), lib.matmul(density_over_p, signed_features))


def truncated_normal(lib: Any, u: Array, low: float, high: float) -> Array:
    """The quantiles at u, found in the lower tail, where logarithms keep their digits."""
    if low + high > 0:
        return -truncated_normal(lib, 1 - u, -high, -low)
    log_low, log_high = lib.log_ndtr(low), lib.log_ndtr(high)
    samples: Array = lib.ndtri_exp(log_high + lib.log(u + (1 - u) * lib.exp(log_low - log_high)))
    return samples


def report(name: str, job: Callable[[Any], Array], expected: Array) -> None:
    difference = np.max(abs(job(tw) / expected - 1))
    rounds = [[timeit.timeit(partial(job, lib), number=1) for lib in (tw, SCIPY)] for _ in range(7)]
    ours, theirs = 1000 * np.min(rounds, axis=0)
    print(f"{name:26}{ours:8.2f} ms{theirs:8.2f} ms{theirs / ours:7.1f}x{difference:16.1e}")


def main() -> None:
    tw.set_num_threads(1)
    rng = np.random.default_rng(0)
    features, truth = rng.standard_normal((COUNT, 4)), np.array([1.0, -2.0, 0.5, 0.0])
    signs = np.sign(features @ truth + rng.standard_normal(COUNT))
    signed_features, guess = np.asfortranarray(signs[:, None] * features), -5 * truth
    likelihood = partial(probit, signed_features=signed_features, weights=guess)
    naive = tw.log(tw.ndtr(signed_features @ guess)).sum()
    print(f"log-likelihood {likelihood(tw)[0]:.1f}, where log(ndtr(z)) sums to {naive}\n")

    print(f"{COUNT:,} values{'tilewise':>23}{'SciPy':>11}{'ratio':>8}{'rel. difference':>16}")
    report("probit and its gradient", likelihood, likelihood(SCIPY))
    u = stats.qmc.Sobol(1, seed=0).random(COUNT).ravel()
    for low, high in (9, 10), (-41, -40):
        sample = partial(truncated_normal, u=u, low=low, high=high)
        report(f"normal within [{low}, {high}]", sample, stats.truncnorm.ppf(u, low, high))


if __name__ == "__main__":
    main()
