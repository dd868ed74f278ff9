"""Finds the costs with which the planner would have chosen best in some races."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from bench.plans.race import Race
from bench.plans.shapes import Array
from bench.plans.source import costs, paths
from tilewise._tiling.machine import Machine

CALL_NANOSECONDS = 300  # that every timing includes, whatever its path
SHARPNESS = 25  # a path that looks 10% slower than another is chosen a tenth as often
TOLERATED = 0.15  # a loss beyond this counts several times over
ACCURACY_WEIGHT = 0.1  # the estimates also decide how many cores to use, so they must be near


def counts_of(race: Race, machine: Machine) -> Array:
    """How often each route pays each cost. An estimate is linear in the costs."""
    units = [costs.Costs(*unit) for unit in np.eye(len(costs.Costs._fields)).tolist()]
    sizes = [race.sizes, paths.transpose_product(race.sizes)]
    return np.array(
        [
            [costs.estimate(path, sizes[transposed], machine, unit) for unit in units]
            for path, transposed in race.seconds
        ]
    )


def fit(races: Sequence[Race], machine: Machine) -> costs.Costs:
    """Starts from least squares, and then minimises the time lost to wrong choices."""
    most = max(len(race.seconds) for race in races)
    counts = np.zeros((len(races), most, len(costs.Costs._fields)))
    times = np.full((len(races), most), np.inf)
    for i, race in enumerate(races):
        counts[i, : len(race.seconds)] = counts_of(race, machine)
        times[i, : len(race.seconds)] = [1e9 * seconds for seconds in race.seconds.values()]
    ran, nearness = np.isfinite(times), times.min(1, keepdims=True) / times
    losses = np.minimum(times / times.min(1, keepdims=True) - 1, 3)
    losses += 4 * np.maximum(losses - TOLERATED, 0)
    # In these units no cost can exceed about 1, which suits the optimiser.
    units = 1 / np.maximum((counts / times[..., None]).max((0, 1)), 1e-30)
    counts *= units

    def loss_and_slope(scaled: Array) -> tuple[float, Array]:
        estimates = counts @ scaled + CALL_NANOSECONDS
        chances = softmax(np.where(ran, -SHARPNESS * np.log(estimates), -np.inf), axis=1)
        lost = (chances * losses).sum(1, keepdims=True)
        errors = np.log(estimates / np.where(ran, times, 1)) * nearness
        slopes = 2 * ACCURACY_WEIGHT * errors * nearness - SHARPNESS * chances * (losses - lost)
        total = lost.sum() + ACCURACY_WEIGHT * (errors**2).sum()
        return total, np.einsum("ij,ijk->k", slopes / estimates, counts)

    start = nnls(counts[ran] / times[ran, None], 1 - CALL_NANOSECONDS / times[ran])[0]
    found = minimize(loss_and_slope, start, jac=True, bounds=[(0, None)] * len(start)).x
    return costs.Costs(*(float(f"{cost:.2g}") for cost in found * units))
