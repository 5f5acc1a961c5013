"""The usual kind of rule, which picks calls.

Those of one agent, run, tool, environment, repository and user share an alert.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from tierwatch.api.alerts import Severity
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import PROMPT, Finding, Rule, RuleGroup, RuleResult
from tierwatch_collector.common.clock import EPOCH

# Our exporter sends four times a second, and OpenTelemetry's every five seconds.
_OUR_DELAY = timedelta(seconds=0.4)
_STOCK_DELAY = timedelta(seconds=6)


class AlertText(NamedTuple):
    summary: str
    reason: str
    critical: bool = False


def call_rule(
    id: str,
    *,
    where: str,
    describe: Callable[[CallGroup], AlertText],
    cue: str = "",
    among_run: Callable[[list[CallGroup]], Iterable[CallGroup]] = iter,
    lane: RuleGroup = PROMPT,
) -> Rule:
    """`where` picks rows of `calls`, and `among_run` narrows them, seeing a run's all at once.

    A run is read when a new row of `call_revisions` meets `cue`, which by default is `where`.
    """

    def sweep(context: EvalContext) -> Iterator[RuleResult]:
        if context.suspects["runs"]:
            picked = (calls for run in context.runs_matching(where) for calls in among_run(run))
            findings = [
                _finding(id, each, describe(each), _sure_at(each, context)) for each in picked
            ]
            alerted = context.suspects["alerted"]
            examined = "agent_run_id IN {alerted:Array(String)}" if alerted else None
            yield RuleResult(id, findings, examined, {"alerted": alerted})

    return Rule(id, lane, sweep, where, cue or where)


def _sure_at(calls: CallGroup, context: EvalContext) -> datetime:
    """Another layer's record may yet show that the call was blocked, or had its approval."""
    if calls.imported or calls.first_received < context.now - _STOCK_DELAY:
        return EPOCH
    # An ingesting process on another machine has a clock of its own.
    received = min(calls.first_received, context.now)
    if calls.layer and context.disputed_traces.issuperset(calls.trace_ids):
        # What joins the two may be an instrumenter's span between them.
        return received + _STOCK_DELAY
    return EPOCH if calls.is_witnessed else received + _OUR_DELAY


def _finding(rule: str, calls: CallGroup, fault: AlertText, sure_at: datetime) -> Finding:
    what = [calls.agent, calls.agent_run_id, calls.tool_name]
    return Finding(
        rule=rule,
        key=json.dumps([*what, calls.environment, calls.repository, calls.user]),
        former_key=json.dumps(what),
        severity=Severity.CRITICAL if fault.critical else Severity.WARNING,
        summary=fault.summary,
        reason=fault.reason,
        agent=calls.agent,
        agent_run_id=calls.agent_run_id,
        user=calls.user,
        environment=calls.environment,
        repository=calls.repository,
        tool_name=calls.tool_name,
        targets=[calls.target] if calls.target else [],
        command=calls.last_arguments,
        execution=calls.execution,
        call_count=calls.count,
        first_seen=calls.first_seen,
        last_seen=calls.last_seen,
        imported=calls.imported,
        trace_ids=calls.trace_ids,
        sure_at=sure_at,
    )
