"""An agent's share of higher tiers moved since last month, or it took up something risky."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from tierwatch.api.alerts import Severity
from tierwatch.api.drift import Drift
from tierwatch_alerts.drift.cache import MonthCache, changed_months
from tierwatch_alerts.drift.months import IN_MONTH, Month
from tierwatch_alerts.drift.novelty import (
    MONTHS_REMEMBERED,
    months_needed,
    novelties,
    reads_expired,
)
from tierwatch_alerts.drift.profiles import Profile, read_profile
from tierwatch_alerts.drift.usage import compare_usage, usage_drift
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, Finding, Rule, RuleResult
from tierwatch_collector.audit.retention import horizon

ID = "tier_drift"
# A past month that is being loaded gets its final look once nothing has come for the grace.
# With a thread of its own, a long month holds up no other rule.
LANE = replace(CALENDAR, name="drift", grace=timedelta(seconds=1))


class _Watch:
    """Remembers only what saves work. After a restart it looks at the latest months again."""

    def __init__(self) -> None:
        self._profiles: MonthCache[Profile] | None = None
        self._current: Month | None = None
        self._closing: dict[Month, RuleResult | None] = {}

    def sweep(self, context: EvalContext) -> Iterator[RuleResult]:
        current = Month.of(context.now, context.policy.timezone)
        changed = {}
        if context.upto > context.after:
            changed = changed_months(context.database, current.zone, context.after, context.upto)
        if current != self._current:
            self._closing = dict.fromkeys(_last_with_calls(context, current))
            self._current = current

        # A month is the past of those that follow it.
        later = range(MONTHS_REMEMBERED + 1)
        due = {month + ahead for month in changed for ahead in later if month + ahead <= current}
        if len(changed) > 2:
            # One wrong clock can stretch a run over hundreds of empty months.
            due &= _months_with_calls(context, min(changed), current)
        for month in sorted(due | self._closing.keys()):
            sweep = None if month in due else self._closing[month]
            if sweep is None:
                loading = any(changed.get(month - back, 0) > context.ripe for back in later)
                context.has_unripe |= loading and month < current
                sweep = self._examine(context, month, final=month < current and not loading)
            # No arrival prompts the look at month end, so it is repeated in case it was not saved.
            if month in self._closing:
                self._closing[month] = sweep
            if sweep.findings or month in due:
                yield sweep

    def _examine(self, context: EvalContext, month: Month, *, final: bool) -> RuleResult:
        if reads_expired(month, horizon(context.database)):
            return RuleResult(f"{ID}.{month}", [], withdraws=False)
        self._profiles = self._profiles or MonthCache(context.database, read_profile)
        by_agent: dict[str, list[Drift]] = defaultdict(list)
        (profile,) = self._profiles.of([month], context.upto)
        if profile.samples:
            profiles = self._profiles.of(months_needed(month), context.upto)
            tests = compare_usage(profiles[1].samples, profile.samples, month, final=final)
            drifts = usage_drift(tests, month)
            if final or context.now < month.end:
                drifts += [
                    new.drift for new in novelties(profiles, month, final=final) if new.flagged
                ]
            for drift in drifts:
                by_agent[drift.agent].append(drift)
        findings = [
            Finding.model_validate(profile.extent[agent] | _facts(agent, drifts))
            for agent, drifts in by_agent.items()
        ]
        # Evidence wavers while a month fills, and only the final look may take an alert back.
        return RuleResult(f"{ID}.{month}", findings, withdraws=final)


def _last_with_calls(context: EvalContext, current: Month) -> list[Month]:
    (row,) = context.rows(
        "SELECT maxOrNull(time) AS last FROM call_revisions WHERE time < {start:DateTime64(6)}",
        start=current.start,
    )
    return [Month.of(row["last"], current.zone)] if row["last"] else []


def _months_with_calls(context: EvalContext, first: Month, last: Month) -> set[Month]:
    rows = context.database.rows(
        f"""
        SELECT min(time) AS first FROM call_revisions WHERE {IN_MONTH}
        GROUP BY toYYYYMM(time, {{zone:String}})
        """,
        since=first.start,
        until=last.end,
        zone=first.zone,
    )
    return {Month.of(row["first"], first.zone) for row in rows}


def _facts(agent: str, drifts: list[Drift]) -> dict[str, object]:
    first = drifts[0]
    return {
        "rule": ID,
        "key": json.dumps([agent]),
        "severity": Severity.WARNING,
        "agent": agent,
        "summary": first.summary,
        "reason": "; ".join(drift.summary for drift in drifts[1:6]),
        "tool_name": first.tool_name,
        "targets": [drift.target for drift in drifts if drift.target],
        "call_count": first.usage.after.high if first.usage else 0,
        "recurs": False,
    }


# What a watch remembers is true only of one database.
_WATCHES: dict[object, _Watch] = defaultdict(_Watch)
RULE = Rule(
    ID,
    LANE,
    lambda context: _WATCHES[context.database].sweep(context),
    idle_every=lambda _: timedelta(minutes=1),
)
