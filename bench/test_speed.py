"""Every case as a benchmark. A wrong answer fails; a missed speed target is only reported."""

from dataclasses import asdict

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench import catalog, machine
from bench.measure import measure
from bench.timing import QUICK, THOROUGH

ENTRIES, ERRORS = catalog.load()


@pytest.mark.parametrize("case", [*ENTRIES, *(f"{family}/" for family in ERRORS)])
def test(
    case: str, benchmark: BenchmarkFixture, pytestconfig: pytest.Config, peaks: list[float]
) -> None:
    # The fixture's own loops run one function to the end, so it is handed alternated rounds.
    benchmark._mode = "alternating"
    if case not in ENTRIES:
        raise ERRORS[case.removesuffix("/")]
    entry = ENTRIES[case]
    if not machine.can_run(entry):
        pytest.skip(f"this CPU lacks {entry.case.target}")

    effort = QUICK if pytestconfig.option.quick else THOROUGH
    try:
        result, rounds = measure(entry, effort, with_peers=not pytestconfig.option.ours)
    except ModuleNotFoundError as error:
        if error.name not in machine.PEER_PACKAGES:
            raise
        pytest.skip(f"{case} cannot be built without {error.name}, which is missing")
    if entry.case.flops and not (peaks and pytestconfig.option.quick):
        peaks.append(machine.fma_peak())

    benchmark.group = entry.case.group.title
    benchmark.extra_info.update(asdict(result))
    stats = benchmark._make_stats(iterations=1)  # type: ignore[no-untyped-call]
    for seconds in rounds:
        stats.update(seconds)
