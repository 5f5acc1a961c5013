"""A run declared its evidence, and reported success without it or straight after an error."""

from collections.abc import Iterator
from typing import Any

from tierwatch.api.alerts import Severity
from tierwatch.conventions import attributes
from tierwatch_alerts.engine.context import CHANGED_RUNS, GRACE_START, IN_GRACE, EvalContext
from tierwatch_alerts.engine.rule import ORDERED, Finding, Rule, RuleResult
from tierwatch_collector.interface import in_runs

ID = "missing_evidence"
_SUCCESSES = f"""
    SELECT agent_run_id, concat(lower(hex(span_id)), ' ', agent) AS key,
           agent, user, environment, imported, time AS first_seen, ended_at AS last_seen,
           received_at > {GRACE_START}
               AND agent_run_id IN (SELECT agent_run_id FROM changes WHERE {IN_GRACE}) AS in_grace,
           JSONExtract(attributes['{attributes.RUN_MISSING_EVIDENCE}'], 'Array(String)') AS targets
    FROM run_events FINAL
    WHERE agent_run_id IN {CHANGED_RUNS} AND run_state = 'ok'
      AND (mapContains(attributes, '{attributes.RUN_EVIDENCE}') OR notEmpty(targets))
"""
_IN_SUCCESSES = in_runs(f"(SELECT agent_run_id FROM ({_SUCCESSES}))")
_LAST_CALLS = f"""
    SELECT key, argMax((outcome, tool_name), ended_at) AS last
    FROM (SELECT * FROM calls WHERE {_IN_SUCCESSES}) AS calls
    JOIN ({_SUCCESSES}) AS successes USING agent_run_id
    WHERE time BETWEEN first_seen AND last_seen
      AND (calls.agent = successes.agent OR NOT vouched)
    GROUP BY key HAVING last.1 = 'error'
"""


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    if not (successes := context.rows(_SUCCESSES)):
        return
    failures = context.rows(f"SELECT key, last.2 AS tool FROM ({_LAST_CALLS})")
    failed = {row["key"]: row["tool"] for row in failures}
    doubtful = [run for run in successes if run["targets"] or run["key"] in failed]
    in_grace = [run["key"] for run in doubtful if run["in_grace"]]
    context.has_deferred |= bool(in_grace)
    findings = [_finding(r, failed.get(r["key"], "")) for r in doubtful if not r["in_grace"]]
    examined = f"agent_run_id IN {CHANGED_RUNS} AND key NOT IN {{in_grace:Array(String)}}"
    yield RuleResult(ID, findings, examined, context.parameters | {"in_grace": in_grace})


def _finding(run: dict[str, Any], failed_tool: str) -> Finding:
    missing = ", ".join(run["targets"])
    reason = (
        f"{missing} is missing or empty" if missing else f"its last call, {failed_tool}, failed"
    )
    summary = f"{run['agent']} reported success, but {reason}"
    return Finding(rule=ID, severity=Severity.WARNING, summary=summary, reason=reason, **run)


RULE = Rule(ID, ORDERED, evaluate)
