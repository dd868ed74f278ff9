"""The harness, on work that reports made-up times."""

import pytest

import tilewise as tw
from bench import cases, catalog, targets
from bench.case import ALL, SERIAL, Case, Group, SelfTimed, Work, at_least, at_most
from bench.timing import Effort, Rival, alternate

pytest.importorskip("threadpoolctl")
from bench import machine
from bench.measure import measure

BRIEF = Effort(turns=2, turn_seconds=0, enough_seconds=60)
GROUP = Group("Made up", floor=0.9)


@pytest.fixture(autouse=True)
def peers_left_alone(monkeypatch):
    monkeypatch.setattr("bench.machine.set_peer_threads", lambda count: None)


def takes(*seconds):
    return SelfTimed(iter(seconds).__next__)


def run(work, threads="one thread", **options):
    entry = catalog.Entry("family", Case("made up", lambda: work, GROUP, **options), threads)
    return measure(entry, BRIEF, with_peers=True)[0]


def test_rivals_alternate():
    order = []
    alternate([Rival(SelfTimed(lambda i=i: order.append(i) or 1.0)) for i in range(3)], BRIEF)
    assert order == [0, 1, 2, 0, 1, 2]


def test_a_slow_rival_stops_after_two_rounds():
    rival = Rival(takes(5, 4, 3))
    alternate([rival], Effort(turns=8, turn_seconds=0, enough_seconds=0))
    assert rival.rounds == [5, 4]


def test_best_rounds_count_and_an_absent_peer_is_named():
    peers = {"here": lambda: takes(6, 8), "absent": lambda: __import__("no_such_library")}
    result = run(Work(takes(1, 3, 2), bool, peers, {"copy": lambda: takes(1, 1)}), floor=0.6)
    assert (result.seconds, result.ratio, result.floor) == (2, 3, 0.6)
    assert (result.missing, result.yardsticks) == (["absent"], {"copy": 1})


def test_a_wrong_result_is_never_timed():
    with pytest.raises(AssertionError, match="family/made-up/one-thread gives a wrong result"):
        run(Work(takes(1), lambda result: result == 2))


def test_a_misspelt_peer_in_a_goal_is_an_error():
    with pytest.raises(ValueError, match="names 'troch'"):
        run(Work(takes(1), bool), goals=[at_least(1, of="troch")])


def test_a_case_runs_under_its_own_target_and_threads(monkeypatch):
    monkeypatch.setattr(machine, "ALL_CORES", 3)
    before = tw.target(), tw.get_num_threads()
    work = Work(SelfTimed(tw.get_num_threads), lambda _: tw.target() == "portable")
    result = run(work, *ALL, target="portable", goals=[at_most(1, of=SERIAL)])
    assert (result.seconds, result.yardsticks) == (3, {SERIAL: 1})
    assert (tw.target(), tw.get_num_threads()) == before


def test_every_family_loads():
    assert catalog.load()[1] == {}


def test_a_broken_family_spares_the_others(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("CASES = [1 / 0]")
    (tmp_path / "sound.py").write_text("from bench.case import *\nCASES = [Case('a b', 0, 0)]")
    monkeypatch.setattr(cases, "__path__", [str(tmp_path)])
    entries, errors = catalog.load()
    assert list(entries) == ["sound/a-b/one-thread"]
    assert isinstance(errors["broken"], ZeroDivisionError)


@pytest.mark.parametrize(
    ("runnable", "target", "held"),
    [("avx512 avx2", "avx2", True), ("avx512 avx2", "avx512", False), ("avx2", "avx2", False)],
)
def test_peers_are_held_to_avx2_only_below_a_wider_target(monkeypatch, runnable, target, held):
    monkeypatch.setattr(tw, "targets", lambda: (*runnable.split(), "portable"))
    environment = targets.environment_for(target, {"HOME": "/", "OPENBLAS_CORETYPE": "Nehalem"})
    assert targets.fma_targets() == runnable.split()
    assert (environment["HOME"], environment["TILEWISE_TARGET"]) == ("/", target)
    assert environment.get("OPENBLAS_CORETYPE") == ("Haswell" if held else None)
    assert targets.holds_peers(environment) == held
