"""The rules that users write in the policy: too many matching calls within a sliding window.

For example, a rule has a threshold of 3 and a window of 10 minutes. One agent makes matching calls
at 9:00, 9:20, 9:22 and 9:25. The last three are a burst and open an alert. The first is left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch.durations import format_duration
from tierwatch.policy.alerting import AlertRule, CallCondition
from tierwatch_alerts.engine.context import IS_NEW, EvalContext
from tierwatch_alerts.engine.rule import TOTALS, Finding, Rule, RuleResult
from tierwatch_collector.common.clock import EPOCH, day_of
from tierwatch_collector.interface import Database, as_re2

# These rules have their own thread, so that a slow one does not delay the budget alerts.
GROUP = replace(TOTALS, name="own")

_COLUMNS = {
    "agent": "agent",
    "run": "agent_run_id",
    "user": "user",
    "environment": "environment",
    "tool": "tool_name",
    "target": "target",
}
_TESTS = {
    "min_tier": "risk_tier >= {min_tier:String}",
    "operation": "has(operations, {operation:String})",
    "decision": "decision = {decision:String}",
    "outcome": "outcome = {outcome:String}",
}
# The calls of one alert may differ in these columns. The alert shows those in which all agree.
_SHARED = ("agent", "agent_run_id", "user", "environment", "repository", "tool_name")


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    rules, zone = context.policy.alerting.rules, context.policy.timezone
    if not rules or context.changed_times is None:
        return
    first, last = context.changed_times
    for rule in rules:
        start, end = day_of(first - rule.window, zone)[0], day_of(last + rule.window, zone)[1]
        owners = [_COLUMNS[key] for key in ("agent", "run", "user") if key in rule.group_by]
        tests = (f"{name} IN (SELECT {name} FROM changes WHERE {IS_NEW})" for name in owners)
        changed = " AND ".join(tests) or "true"
        findings = find(rule, context.database, zone, start, end, changed, **context.parameters)
        days = "last_seen >= {start:DateTime64(6)} AND last_seen < {end:DateTime64(6)}"
        parameters = context.parameters | {"start": start, "end": end}
        yield RuleResult(f"own.{rule.name}", findings, f"{changed} AND {days}", parameters)


def find(
    rule: AlertRule,
    database: Database,
    zone: str,
    start: datetime,
    end: datetime,
    condition: str = "true",
    **parameters: Any,
) -> list[Finding]:
    """Finds the bursts. A group's bursts of one day share a key, and imported calls count apart."""
    group = ", ".join(["imported", *(_COLUMNS[key] for key in dict.fromkeys(rule.group_by))])
    tests, values = _as_sql(rule.filter)
    shared = ", ".join(f"if(min({c}) = max({c}), min({c}), '') AS one_{c}" for c in _SHARED)
    # A call ends a burst if the call `threshold - 1` places before it is within the window. A call
    # belongs to a burst if such an end comes at most `threshold - 1` places after it.
    rows = database.rows(
        f"""
        SELECT toJSONString(({group}, toDate(time, {{zone:String}}))) AS key,
               any(imported) AS history,
               arrayDistinct(arrayMap(pair -> pair.2, arrayReverseSort(
                   groupArrayIf((time, target), target != '')))) AS targets,
               groupUniqArray(toJSONString((environment, repository, user))) AS places,
               count() AS call_count, min(time) AS first_seen, max(time) AS last_seen,
               argMax(arguments, time) AS command, {shared},
               multiIf(countIf(outcome IN ('ok', 'error')) > 0, 'executed',
                       countIf(outcome = 'unknown') > 0, 'unknown', 'blocked') AS execution
        FROM (
            SELECT *, min(if(ends_burst, place, NULL)) OVER (
                PARTITION BY {group} ORDER BY place DESC ROWS UNBOUNDED PRECEDING
            ) AS next_end
            FROM (
                SELECT time, imported, target, arguments, outcome, {", ".join(_SHARED)},
                       toInt64(row_number() OVER so_far) AS place,
                       lagInFrame(time, {rule.threshold - 1}) OVER so_far AS back,
                       place >= {rule.threshold}
                           AND back > subtractMicroseconds(time, {{window:Int64}}) AS ends_burst
                FROM calls
                WHERE {tests} AND {condition}
                  AND time >= {{before:DateTime64(6)}} AND time < {{after_end:DateTime64(6)}}
                WINDOW so_far AS (PARTITION BY {group} ORDER BY time ROWS UNBOUNDED PRECEDING)
            )
        )
        WHERE next_end - place < {rule.threshold}
          AND time >= {{start:DateTime64(6)}} AND time < {{end:DateTime64(6)}}
        GROUP BY key ORDER BY last_seen DESC
        """,
        **values | parameters,
        zone=zone,
        start=start,
        end=end,
        before=max(start - rule.window, EPOCH),
        after_end=end + rule.window,
        window=rule.window // timedelta.resolution,
    )
    return [_finding(rule, row) for row in rows]


def _as_sql(filter: CallCondition) -> tuple[str, dict[str, str]]:
    given = {name: value for name, value in filter if value is not None}
    tests = (_TESTS.get(name) or f"match({_COLUMNS[name]}, {{{name}:String}})" for name in given)
    values = {
        name: str(value) if name in _TESTS else as_re2(value.spellings)
        for name, value in given.items()
    }
    return " AND ".join(tests) or "true", values


def _finding(rule: AlertRule, row: dict[str, Any]) -> Finding:
    shared = {name: row[f"one_{name}"] for name in _SHARED}
    who = shared["agent"] or (f"agents of {shared['user']}" if shared["user"] else "several agents")
    what = f"{shared['tool_name']} call" if shared["tool_name"] else "call"
    calls = f"1 {what}" if row["call_count"] == 1 else f"{row['call_count']:,} {what}s"
    rate = f"{rule.threshold:,} or more within {format_duration(rule.window)}"
    return Finding(
        **row | shared,
        rule=rule.name,
        severity=Severity(rule.severity),
        summary=f"{who} made {calls} matching {rule.name}"
        + (f" ({rate})" if rule.threshold > 1 else ""),
        reason=rule.description,
        imported=row["history"],
    )


RULE = Rule("own_rules", GROUP, evaluate)
