"""Everything that differs between a month and the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tierwatch.api.drift import Drift, Split, UsageTest
from tierwatch.policy.model import Policy
from tierwatch_alerts.drift.counts import closing_policy
from tierwatch_alerts.drift.facts import MonthFacts
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.novelty import novelties
from tierwatch_alerts.drift.split import TierCounts, split
from tierwatch_alerts.drift.statistics import Sample
from tierwatch_alerts.drift.tool_changes import changed_definitions, changed_scopes, changed_tiers
from tierwatch_alerts.drift.usage import THRESHOLDS, compare_usage, status, usage_drift


@dataclass(frozen=True)
class MonthComparison:
    drift: list[Drift]
    usage: list[UsageTest]
    # The shifts of all agents together.
    shifts: list[Split]
    # Tools and targets that are new to an agent, but too rare to flag.
    first_uses: list[Drift]


def compare(
    month: Month, facts: Sequence[MonthFacts], policies: Mapping[str, Policy], *, final: bool
) -> MonthComparison:
    """`facts` has one entry for each of `months_needed(month)`."""
    profiles, monthly_counts = [each.profile for each in facts], [each.counts for each in facts]
    usage = compare_usage(profiles[1].samples, profiles[0].samples, month, final=final)
    drift, new = usage_drift(usage, month), list(novelties(profiles, month, final=final))
    drift += [each.drift for each in new if each.flagged]
    drift += changed_definitions(monthly_counts, month)
    first_uses = [each.drift for each in new if not each.flagged]
    if not (monthly_counts[0] and monthly_counts[1]):
        return MonthComparison(drift, usage, [], first_uses)

    old, common = closing_policy(monthly_counts[1]), closing_policy(monthly_counts[0])
    earlier, later = facts[1].retiered(policies, common), facts[0].retiered(policies, common)
    # A policy edit in the middle of the earlier month was already reported for that month.
    retiered = [each for each in earlier.judged if each.stored["policy_version"] == old]
    retiered += later.judged
    pair = [policies[old], policies[common]] if {old, common} <= policies.keys() else []
    drift += changed_tiers(retiered, monthly_counts[1], monthly_counts[0], pair, month)
    drift += changed_scopes(pair, month)

    before, after = (
        TierCounts.of(monthly_counts[1], earlier),
        TierCounts.of(monthly_counts[0], later),
    )
    for each in drift:
        if each.usage:
            own = before.only(each.agent), after.only(each.agent)
            each.split = split(*own, each.usage.min_tier, month, moved=True)
    shifts = []
    for tier in THRESHOLDS:
        was, now = (sum((s[tier] for s in p.samples.values()), Sample()) for p in profiles[1::-1])
        moved = status(was, now, 1, final=final) == "drift"
        shifts.append(split(before, after, tier, month, moved=moved))
    return MonthComparison(drift, usage, shifts, first_uses)
