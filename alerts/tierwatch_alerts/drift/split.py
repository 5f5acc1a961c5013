"""Splits a shift in usage into policy edits, the mix of agents, and changed behaviour.

For example, the share of T4 calls rises from 10% to 20%. With both months tiered by one policy, it
rises only from 14%, so 4 points are policy edits. Of the other 6, the mix is the part that comes
from risky agents making more of the calls. Behaviour is the part from changes within each agent.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tierwatch.api.drift import Cause, Contribution, Split
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.counts import Counts
from tierwatch_alerts.drift.months import Month
from tierwatch_collector.interface import Reclassified

# Calls by agent, tool and tier.
ByTier = Counter[tuple[str, str, str]]
# A change in share, by agent and tool.
Parts = dict[tuple[str, str], float]
_CAUSES: dict[Cause, str] = {
    "policy": "policy edits",
    "mix": "a changed mix of agents",
    "behaviour": "changed behaviour",
}
_MOST_NAMED = 5


@dataclass(frozen=True)
class TierCounts:
    """A month's calls at the tiers they were given, and at those that one chosen policy gives."""

    stored: ByTier
    common: ByTier
    not_judged: int

    @classmethod
    def of(cls, counts: Counts, reclassified: Reclassified) -> "TierCounts":
        stored: ByTier = Counter()
        for cell in counts:
            stored[cell.agent, cell.tool_name, cell.risk_tier] += cell.calls
        common = stored.copy()
        for row, classified in reclassified.judged:
            common[row["agent"], row["tool_name"], row["risk_tier"]] -= row["calls"]
            common[row["agent"], row["tool_name"], classified.risk_tier] += row["calls"]
        return cls(stored, common, reclassified.not_judged)

    def only(self, agent: str) -> "TierCounts":
        stored, common = (
            Counter({key: n for key, n in counts.items() if key[0] == agent})
            for counts in (self.stored, self.common)
        )
        return TierCounts(stored, common, self.not_judged)


def split(before: TierCounts, after: TierCounts, tier: Tier, month: Month, *, moved: bool) -> Split:
    """Both months must have calls."""
    was, was_common, now_common, now = (
        _shares(counts, tier)
        for counts in (before.stored, before.common, after.common, after.stored)
    )
    weights = _weights(before.stored), _weights(after.stored)
    parts: dict[Cause, Parts] = {cause: {} for cause in _CAUSES}
    for key in sorted({*was, *was_common, *now_common, *now}):
        parts["policy"][key] = was_common[key] - was[key] + now[key] - now_common[key]
        # This is Kitagawa's decomposition. An agent missing from one month changes only the mix.
        old, new = (each.get(key[0], 0) for each in weights)
        within = (now_common[key] / new - was_common[key] / old) if old and new else 0
        parts["behaviour"][key] = within * (old + new) / 2
        parts["mix"][key] = now_common[key] - was_common[key] - parts["behaviour"][key]

    sums = {cause: sum(parts[cause].values()) for cause in parts}
    first, last = sum(was.values()), sum(now.values())
    sign = 1 if last >= first else -1
    cause = max(sums, key=lambda cause: sign * sums[cause]) if moved else None
    agents, tools = (
        _largest(parts[cause], by, sign, month, tier) if cause else []
        for by in ("agent", "tool_name")
    )
    return Split(
        min_tier=tier,
        before=first,
        after=last,
        **sums,
        cause=cause,
        tools=tools,
        agents=agents,
        not_judged=before.not_judged + after.not_judged,
        summary=_summary(cause, tools, agents),
    )


def _shares(counts: ByTier, least: Tier) -> Parts:
    shares: Parts = defaultdict(float)
    calls = counts.total()
    for (agent, tool, tier), count in counts.items():
        if tier >= least:
            shares[agent, tool] += count / calls
    return shares


def _weights(counts: ByTier) -> Mapping[str, float]:
    by_agent: Counter[str] = Counter()
    for (agent, _, _), count in counts.items():
        by_agent[agent] += count
    calls = counts.total()
    return {agent: count / calls for agent, count in by_agent.items()}


def _largest(parts: Parts, by: str, sign: int, month: Month, tier: Tier) -> list[Contribution]:
    sums: dict[str, float] = defaultdict(float)
    for (agent, tool), change in parts.items():
        sums[agent if by == "agent" else tool] += change
    ranked = sorted(sums, key=lambda name: -sign * sums[name])[:_MOST_NAMED]
    agents = {agent for agent, _ in parts}
    scope = {"min_tier": tier.value} | ({"agent": agents.pop()} if len(agents) == 1 else {})
    return [
        Contribution(name=name, change=sums[name], filter=month.filter(**scope | {by: name}))
        for name in ranked
        if sign * sums[name] > max(sign * sums[ranked[0]] / 10, 1e-9)
    ]


def _summary(cause: Cause | None, tools: list[Contribution], agents: list[Contribution]) -> str:
    if cause is None:
        return "No clear shift to explain."
    named, link = (agents, "from") if cause == "mix" else (tools, "in")
    return f"Mostly {_CAUSES[cause]}, {link} {', '.join(each.name for each in named)}."
