"""One agent makes an unusually large share of a day's T3 calls."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from statistics import median
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, Finding, Rule, RuleResult
from tierwatch_collector.common.clock import EPOCH, day_of

ID = "t3_concentration"
MIN_CALLS = 50
MIN_SHARE = 0.5
# The agent must reach this multiple of its usual share, and of its calls on its busiest day. The
# second test prevents an alert on a day when the other agents are merely idle.
RISE = 2
BASELINE_DAYS = 28
MIN_BASELINE_DAYS = 7

_DAILY = """
    SELECT toDate(time, {zone:String}) AS day, agent, count() AS call_count,
           min(time) AS first_seen, max(time) AS last_seen, min(imported) AS imported
    FROM calls
    WHERE risk_tier = 'T3' AND outcome != 'blocked'
      AND time >= {start:DateTime64(6)} AND time < {end:DateTime64(6)}
    GROUP BY day, agent
"""


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    if context.changed_times is None:
        return
    zone = context.policy.timezone
    first, last = context.changed_times
    start, end = day_of(first, zone)[0], day_of(last, zone)[1]
    changed = context.rows(_DAILY, zone=zone, start=start, end=end)
    findings: list[Finding] = []
    if busy := [row for row in changed if row["call_count"] >= MIN_CALLS]:
        since = max(start - timedelta(days=BASELINE_DAYS), EPOCH)
        days: dict[date, Counter[str]] = defaultdict(Counter)
        for row in changed + context.rows(_DAILY, zone=zone, start=since, end=start):
            days[row["day"]][row["agent"]] = row["call_count"]
        findings = [finding for row in busy if (finding := _judge(row, days))]
    examined = "last_seen >= {start:DateTime64(6)} AND last_seen < {end:DateTime64(6)}"
    yield RuleResult(ID, findings, examined, {"start": start, "end": end})


def _judge(row: dict[str, Any], days: dict[date, Counter[str]]) -> Finding | None:
    day, agent, calls = row["day"], row["agent"], row["call_count"]
    before = [days[each] for each in days if 0 < (day - each).days <= BASELINE_DAYS]
    if len(before) < MIN_BASELINE_DAYS:
        return None
    usual_share = sum(each[agent] for each in before) / sum(each.total() for each in before)
    busiest = max(each[agent] for each in before)
    # Early in the day, the first agent has all the calls. So assume a usual day for the others.
    usual_others = median(each.total() - each[agent] for each in before)
    share = calls / (calls + max(days[day].total() - calls, usual_others))
    if share < max(MIN_SHARE, RISE * usual_share) or calls < RISE * busiest:
        return None
    return Finding(
        **row,
        rule=ID,
        key=json.dumps([agent, str(day)]),
        severity=Severity.WARNING,
        summary=f"{agent} made {calls / days[day].total():.0%} of the T3 calls on {day}",
        reason=f"in the {BASELINE_DAYS} days before, it made {usual_share:.0%} of them,"
        f" and at most {busiest:,} in a day",
        recurs=False,
    )


RULE = Rule(ID, CALENDAR, evaluate)
