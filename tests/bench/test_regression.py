"""The regression alarm, on made-up ratios."""

import pytest

from bench import compare
from bench.regression import paired_ratio, time_ratios


def replay(history):
    """A trial that gives each case its next ratio, and uses the list up."""
    return lambda cases: {case: history[case].pop(0) for case in cases}


def test_drift_and_spikes_cancel_between_neighbouring_turns():
    old = [1.0, 1.0, 0.7, 2.0, 2.0, 3.0, 3.0]
    new = [1.0, 9.0, 1.0, 2.0, 2.0, 3.0, 3.0]
    assert paired_ratio(old, new) == 1
    assert paired_ratio(old, [1.2 * turn for turn in new]) == pytest.approx(1.2)


@pytest.mark.parametrize(
    ("ratios", "status"),
    [
        ([1.04], 0),
        ([0.5], 0),
        ([1.5, 1.0, 1.0, 1.0], 0),
        ([1.5, 1.3, 1.3, 1.0, 1.0, 1.0], 0),
        ([1.2, 1.2, 1.2, 1.2], 1),
        ([1.06, 1.0, 1.2, 1.0, 1.2, 1.2], 1),
    ],
)
def test_only_a_majority_of_fresh_trials_raises_the_alarm(ratios, status, capsys):
    history = {"steady": [1.0], "doubtful": list(ratios)}
    assert compare.conclude(time_ratios(list(history), replay(history)), "main") == status
    assert history == {"steady": [], "doubtful": []}
    alarms = [line for line in capsys.readouterr().out.splitlines() if "SLOWED" in line]
    assert alarms == ["SLOWED by 20%: doubtful"] * status


def test_an_unknown_commit_is_named():
    with pytest.raises(compare.ComparisonError, match="'no-such-ref' is not a commit"):
        compare.build("no-such-ref")


def test_a_built_tree_is_used_as_it_is(tmp_path):
    (tmp_path / "pkg/tilewise/lib").mkdir(parents=True)
    assert compare.build(str(tmp_path)) == tmp_path.resolve()
