"""Speed targets, judged on made-up times."""

import pytest

from bench.case import Group, at_least, at_most, figure_at_most
from bench.results import Result
from bench.verdicts import by_group, judge, judge_mean

GROUP = Group("Products", mean=1.25)


def result(threads="one thread", **fields):
    return Result("gemm", "product", GROUP, threads, seconds=2.0, **fields)


@pytest.mark.parametrize(
    ("goal", "value", "word"),
    [
        (at_least(1.5), 1.5, "met"),
        (at_least(1.51), 1.5, "MISSED"),
        (at_least(4, of="torch"), 4, "met"),
        (at_least(4, of="numpy"), 1.5, "MISSED"),
        (at_least(0.85, of="copy"), 0.5, "MISSED"),
        (at_most(2, of="copy"), 2, "met"),
        (at_most(1.9, of="copy"), 2, "MISSED"),
        (figure_at_most(1 / 3, of="memory"), 0.25, "met"),
        (figure_at_most(0.2, of="memory"), 0.25, "MISSED"),
    ],
)
def test_each_kind_of_goal(goal, value, word):
    times = {"peers": {"torch": 8.0, "numpy": 3.0}, "yardsticks": {"copy": 1.0}}
    (verdict,) = judge(result(goals=[goal], figures={"memory": 0.25}, **times))
    assert (verdict.value, verdict.word) == (value, word)


def test_a_floor_is_judged_beside_the_goals():
    verdicts = judge(result(peers={"numpy": 1.4}, floor=0.6, goals=[at_least(1)]))
    assert [verdict.word for verdict in verdicts] == ["met", "MISSED"]


@pytest.mark.parametrize(
    ("goal", "peers", "word"),
    [
        (at_least(1), {"numpy": 3.0}, "met in part"),
        (at_least(2), {"numpy": 3.0}, "MISSED"),
        (at_least(1, of="numpy"), {"numpy": 3.0}, "met"),
        (at_least(1, of="torch"), {"numpy": 3.0}, "not judged"),
        (at_least(1), {}, "not judged"),
    ],
)
def test_a_missing_peer_never_counts_as_beaten(goal, peers, word):
    (verdict,) = judge(result(goals=[goal], peers=peers, missing=["torch"]))
    assert verdict.word == word


def test_the_mean_is_geometric():
    results = [result(peers={"numpy": 1.0}), result(peers={"numpy": 5.76})]
    (verdict,) = judge_mean(results, every_case_ran=True)
    assert verdict.value == pytest.approx(1.2)
    assert verdict.missed


@pytest.mark.parametrize(
    ("missing", "every_case_ran", "word"),
    [([], True, "met"), (["torch"], True, "met in part"), ([], False, "met in part")],
)
def test_a_mean_says_when_it_lacks_something(missing, every_case_ran, word):
    results = [result(peers={"numpy": 3.0}, missing=missing)]
    assert judge_mean(results, every_case_ran=every_case_ran)[0].word == word


def test_thread_counts_are_judged_apart():
    one, every = result(), result("all cores")
    assert by_group([one, every]) == {GROUP: {"one thread": [one], "all cores": [every]}}
