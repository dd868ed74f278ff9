"""Times every path and orientation that can take a product."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.plans.shapes import Shape
from bench.plans.source import paths
from bench.timing import Rival
from tilewise._native.gemm import ProductCall
from tilewise._tiling.gemm import plan_gemm, plan_path
from tilewise._tiling.machine import Machine

Route = tuple[paths.Path, bool]  # and whether the product is transposed

TURNS = 4
TURN_SECONDS = 4e-4
HOPELESS = 2.5  # a route that takes this many times as long as another gets no second turn


@dataclass
class Race:
    shape: Shape
    sizes: paths.Product
    chosen: Route
    seconds: dict[Route, float]

    @property
    def best(self) -> Route:
        return min(self.seconds, key=self.seconds.__getitem__)

    @property
    def loss(self) -> float:
        """How much longer the chosen route took than the best, as a fraction."""
        return self.seconds[self.chosen] / self.seconds[self.best] - 1


def routes_of(sizes: paths.Product, machine: Machine) -> list[Route]:
    turns = {False: sizes} | ({} if sizes.packed_ahead else {True: paths.transpose_product(sizes)})
    return [
        (path, transposed)
        for transposed, product in turns.items()
        for path in paths.Path
        if paths.can_take(path, product, machine)
    ]


def run_race(shape: Shape, machine: Machine) -> Race:
    """On one core, into the same result."""
    a, b = shape.operands()
    call = ProductCall(a, b if isinstance(b, np.ndarray) else b._panels)
    call.write_to(np.empty(call.shape, call.dtype))
    sizes = call.sizes
    rivals = {
        route: Rival(partial(call.run, plan_path(*route, sizes, machine, 0)))
        for route in routes_of(sizes, machine)
    }
    seconds = {route: rival.take_turn(TURN_SECONDS) for route, rival in rivals.items()}
    plan = plan_gemm(sizes, machine)
    race = Race(shape, sizes, (paths.Path(plan.path), plan.transposed), seconds)
    for route, rival in [*rivals.items()] * (TURNS - 1):
        if seconds[route] < HOPELESS * seconds[race.best]:
            seconds[route] = min(seconds[route], rival.take_turn(TURN_SECONDS))
    return race
