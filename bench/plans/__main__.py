"""Reports how much slower the plan that matrix multiply chooses is than its best."""

import argparse
from collections import Counter
from itertools import islice
from statistics import fmean

import tilewise as tw
from bench.plans.fit import fit
from bench.plans.race import Race, Route, run_race
from bench.plans.shapes import draw_shapes
from tilewise._native import runtime

MEAN_GOAL, WORST_GOAL = 0.05, 0.25
CLEAR_WIN = 1.1
FIT_HELP = "print costs for gemm_costs.py; use thousands of shapes, and another seed than to check"


def name_of(route: Route) -> str:
    return route[0].name.lower() + " transposed" * route[1]


def wins_clearly(race: Race) -> bool:
    """Whether every other path, in either orientation, is clearly slower than the best."""
    others = [seconds for (path, _), seconds in race.seconds.items() if path != race.best[0]]
    return all(seconds > CLEAR_WIN * race.seconds[race.best] for seconds in others)


def report(races: list[Race]) -> None:
    losses = [race.loss for race in races]
    print(
        f"{tw.target()}, {len(races)} shapes: the chosen plan is slower than the best by"
        f" {fmean(losses):.1%} on average (goal {MEAN_GOAL:.0%}) and {max(losses):.0%} at worst"
        f" (goal {WORST_GOAL:.0%}, which {sum(loss > WORST_GOAL for loss in losses)} exceed)"
    )
    for race in sorted(races, key=lambda race: -race.loss)[:5]:
        print(f"  {race.loss:4.0%} {race.shape}: {name_of(race.chosen)}, not {name_of(race.best)}")
    wins = Counter(race.best[0].name.lower() for race in races if wins_clearly(race))
    print("  clear wins:", ", ".join(f"{name} {count}" for name, count in wins.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.plans", description=__doc__)
    parser.add_argument("--target", choices=tw.targets(), help="default: each that has FMA")
    parser.add_argument("--shapes", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fit", action="store_true", help=FIT_HELP)
    options = parser.parse_args()
    tw.set_num_threads(1)
    for target in [options.target] if options.target else sorted({*tw.targets()} - {"portable"}):
        runtime.use_target(target)
        machine = runtime.machine()
        shapes = islice(draw_shapes(options.seed), options.shapes)
        races = [run_race(shape, machine) for shape in shapes]
        report(races)
        if options.fit:
            print(fit(races, machine))


if __name__ == "__main__":
    main()
