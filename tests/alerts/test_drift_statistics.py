import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.drift_simulation import Traffic, false_alarms, found
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.statistics import Sample, change_interval
from tierwatch_alerts.drift.usage import status


def sample(runs):
    """From each run's calls, and how many of them were high."""
    return sum((Sample(1, n, y, n * n, y * y, n * y) for n, y in runs), Sample())


@pytest.mark.slow
def test_few_unchanged_months_are_flagged_with_twenty_agents_and_repeated_looks():
    assert false_alarms(Traffic(), Traffic(), trials=200, looks=5) <= 0.05


def test_rare_events_in_a_small_month_raise_few_false_alarms():
    assert false_alarms(Traffic(t4=0.002), Traffic(t4=0.002, runs=20), trials=150) <= 0.05


@pytest.mark.parametrize("after", [Traffic(t4=0.08), Traffic(t3=0.20)])
def test_a_rise_is_found_at_500_runs(after):
    assert found(Traffic(), after, trials=400) >= 0.95


def test_intervals_cover_the_true_share():
    random = np.random.default_rng(3)
    months = (Sample(*Traffic().draw(random)[Tier.T4][:, -1].tolist()) for _ in range(500))
    assert (
        0.92 <= np.mean([low <= 0.04 <= high for low, high in (m.interval for m in months)]) <= 0.98
    )


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param([(10, 0)] * 100, [(10, 0)] * 70 + [(10, 2)] * 30, "drift", id="from zero"),
        pytest.param([(10, 0)] * 900, [(10, 0)] * 11 + [(10, 1)], "too_little_data", id="one call"),
        pytest.param([(9, 0)] * 99, [(9, 0)] * 99 + [(900, 900)], "too_little_data", id="one run"),
        pytest.param([(10, 1)] * 40, [(10, 4)] * 40, "drift", id="all runs alike"),
        pytest.param([(10, 4)] * 40, [(10, 1)] * 40, "drift", id="a fall"),
        pytest.param([(10, 1)] * 99, [(10, 1)] * 99, "steady", id="the same"),
        pytest.param([(10, 0)] * 500, [(10, 0)] * 500, "steady", id="never"),
        pytest.param([(10, 0)] * 20, [(10, 0)] * 20, "too_little_data", id="never, in few runs"),
        pytest.param([(500, 0)] * 4, [(500, 400)] * 4, "too_little_data", id="few runs"),
        pytest.param([(100, 20)] * 5000, [(100, 22)] * 5000, "steady", id="sure but small"),
    ],
)
def test_status(before, after, expected):
    assert status(sample(before), sample(after), 20, final=True) == expected


def test_an_early_look_needs_more_evidence_than_the_last():
    before, after = sample([(10, 1)] * 50), sample([(10, 2)] * 50)
    assert status(before, after, 20, final=True) == "drift"
    assert status(before, after, 20, final=False) != "drift"


RUNS = st.lists(st.tuples(st.integers(0, 10**5), st.integers(0, 10**5)).filter(any), max_size=30)


@given(RUNS, RUNS)
def test_any_two_months_give_an_interval_around_the_change(first, second):
    before, after = (sample((low + high, high) for low, high in runs) for runs in (first, second))
    lower, upper = change_interval(before, after)
    assert lower <= after.share - before.share <= upper
    assert status(before, before, 1, final=True) != "drift"
    assert status(before, after, 1, final=True) in ("drift", "steady", "too_little_data")
