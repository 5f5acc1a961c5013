"""An agent's share of higher tiers changed since last month, or it began to use a risky tool.

For example, while March is in progress, it is compared with February by a strict test that may be
repeated. On 1 April it gets its final evaluation, which is more sensitive and may withdraw alerts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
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
from tierwatch_collector.interface import horizon

ID = "tier_drift"
# A past month that is being imported gets its final evaluation after a grace period with no new
# calls. The rule has its own thread, so that a large month delays no other rule.
GROUP = replace(CALENDAR, name="drift", grace=timedelta(seconds=1))


@dataclass
class _State:
    """This state only saves work. After a restart, the latest months are evaluated again."""

    _profiles: MonthCache[Profile]
    _current: Month | None = None
    _closing: dict[Month, RuleResult | None] = field(default_factory=dict)

    def evaluate(self, context: EvalContext) -> Iterator[RuleResult]:
        current = Month.of(context.now, context.policy.timezone)
        changed = {}
        if context.upto > context.after:
            changed = changed_months(context.database, current.zone, context.after, context.upto)
        if current != self._current:
            self._closing = dict.fromkeys(_last_with_calls(context, current))
            self._current = current

        # A change to one month also affects the later months that are compared with it.
        later = range(MONTHS_REMEMBERED + 1)
        due = {month + ahead for month in changed for ahead in later if month + ahead <= current}
        if len(changed) > 2:
            # An agent's wrong clock can stretch a run over hundreds of empty months, so skip those.
            due &= _months_with_calls(context, min(changed), current)
        for month in sorted(due | self._closing.keys()):
            result = None if month in due else self._closing[month]
            if result is None:
                loading = any(changed.get(month - back, 0) > context.grace_start for back in later)
                context.has_deferred |= loading and month < current
                result = self._examine(context, month, final=month < current and not loading)
            # No span triggers the evaluation at month end. Keep its result, in case saving fails.
            if month in self._closing:
                self._closing[month] = result
            if result.findings or month in due:
                yield result

    def _examine(self, context: EvalContext, month: Month, *, final: bool) -> RuleResult:
        if reads_expired(month, horizon(context.database)):
            return RuleResult(f"{ID}.{month}", [], withdraws=False)
        by_agent: dict[str, list[Drift]] = defaultdict(list)
        (profile,) = self._profiles.of([month], context.upto)
        if profile.samples:
            profiles = self._profiles.of(months_needed(month), context.upto)
            tests = compare_usage(profiles[1].samples, profile.samples, month, final=final)
            drifts = usage_drift(tests, month)
            if final or context.now < month.end:
                drifts += [n.drift for n in novelties(profiles, month, final=final) if n.flagged]
            for drift in drifts:
                by_agent[drift.agent].append(drift)
        findings = [
            Finding.model_validate(profile.extent[agent] | _facts(agent, drifts))
            for agent, drifts in by_agent.items()
        ]
        # The evidence varies during a month, so only the final evaluation may withdraw an alert.
        return RuleResult(f"{ID}.{month}", findings, withdraws=final)


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    state: _State = context.state.setdefault(ID, _State(MonthCache(context.database, read_profile)))
    return state.evaluate(context)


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


RULE = Rule(ID, GROUP, evaluate, idle_every=lambda _: timedelta(minutes=1))
