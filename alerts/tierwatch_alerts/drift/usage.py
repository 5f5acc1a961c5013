"""Drift in usage: an agent's share of higher tiers moved."""

from collections.abc import Mapping
from typing import Literal

from tierwatch.api.drift import Drift, Share, UsageTest
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.statistics import (
    Sample,
    change_interval,
    clear_at_any_time,
    evidence,
    p_value,
)

THRESHOLDS = (Tier.T4, Tier.T3)
MIN_RUNS = 10
# The chance of a false flag in a month is 5%, split between the final test and all earlier ones.
_ALPHA_AT_END, _ALPHA_EARLY = 0.04, 0.01
# A rise matters more than a fall, so rises get this share of the allowed false flags.
_FOR_RISES = 0.8

# For each agent, a sample for each threshold.
Samples = Mapping[str, Mapping[Tier, Sample]]


def compare_usage(before: Samples, after: Samples, month: Month, *, final: bool) -> list[UsageTest]:
    """A test for each agent and threshold. A month may have only one `final` comparison."""
    # The number of agents comes from the earlier month, so it is the same in every comparison.
    agents = sum(samples[Tier.T4].runs >= MIN_RUNS for samples in before.values())
    tests = []
    for agent in sorted(after):
        for tier in THRESHOLDS:
            earlier, later = before.get(agent, {}).get(tier, Sample()), after[agent][tier]
            lower, upper = change_interval(earlier, later)
            tests.append(
                UsageTest(
                    agent=agent,
                    min_tier=tier,
                    status=status(earlier, later, agents, final=final),
                    before=_share(earlier),
                    after=_share(later),
                    change=later.share - earlier.share,
                    lower=lower,
                    upper=upper,
                    p_value=p_value(evidence(earlier, later)),
                    filter=month.filter(agent=agent, min_tier=tier),
                )
            )
    return tests


def status(
    before: Sample, after: Sample, agents: int, *, final: bool
) -> Literal["drift", "steady", "too_little_data"]:
    if min(before.runs, after.runs) < MIN_RUNS:
        return "too_little_data"
    change, z = after.share - before.share, evidence(before, after)
    part = (_FOR_RISES if change > 0 else 1 - _FOR_RISES) / len(THRESHOLDS) / agents
    clear = clear_at_any_time(z, before, after, _ALPHA_EARLY * part) or (
        final and p_value(z) < _ALPHA_AT_END * part
    )
    if clear and abs(change) >= _clamp(before.share / 4, 0.002, 0.10):
        return "drift"
    doubt = max(map(abs, change_interval(before, after)))
    return "steady" if doubt < _clamp(before.share, 0.02, 0.10) else "too_little_data"


def usage_drift(tests: list[UsageTest], month: Month) -> list[Drift]:
    """One entry for each agent that drifted, at the highest threshold at which it did."""
    flagged: dict[str, UsageTest] = {}
    for test in sorted(tests, key=lambda test: test.change < 0):
        if test.status == "drift":
            flagged.setdefault(test.agent, test)
    return [
        Drift(
            agent=agent, kind="usage", summary=_summary(test, month), filter=test.filter, usage=test
        )
        for agent, test in flagged.items()
    ]


def _summary(test: UsageTest, month: Month) -> str:
    return (
        f"{test.agent}'s share of {test.min_tier}+ calls {'rose' if test.change > 0 else 'fell'} "
        f"from {test.before.share:.1%} in {month - 1} to {test.after.share:.1%} in {month} "
        f"({100 * test.lower:+.1f} to {100 * test.upper:+.1f} points at 95%, "
        f"over {test.before.runs:,} and {test.after.runs:,} runs)"
    )


def _share(sample: Sample) -> Share:
    lower, upper = sample.interval
    return Share(**vars(sample), share=sample.share, lower=lower, upper=upper)


def _clamp(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
