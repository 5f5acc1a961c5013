"""Builds the usual kind of rule, which selects calls with a SQL condition.

Calls share an alert if they have the same agent, run, tool, environment, repository and user.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from tierwatch.api.alerts import Severity
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.context import ANSWER_DELAY, CallSelector, EvalContext
from tierwatch_alerts.engine.rule import PROMPT, Finding, Rule, RuleGroup, RuleResult
from tierwatch_collector.common.clock import EPOCH

# These cover one export interval: that of tierwatch's exporter, and that of OpenTelemetry's.
_OUR_DELAY = timedelta(seconds=0.4)
_STOCK_DELAY = timedelta(seconds=6)


def call_rule(
    *,
    id: str,
    where: str,
    summary: Callable[[CallGroup], str],
    reason: Callable[[CallGroup], str],
    critical: Callable[[CallGroup], bool] = lambda _: False,
    prefilter: str = "",
    within_run: Callable[[list[CallGroup]], Iterable[CallGroup]] = iter,
    group: RuleGroup = PROMPT,
) -> Rule:
    """`where` selects rows of `calls`. `within_run` gets those of one run, and may keep fewer.

    A run is read only when a new row of `call_revisions` meets `prefilter`, by default `where`.
    """

    def evaluate(context: EvalContext) -> Iterator[RuleResult]:
        if context.candidates["runs"]:
            runs, alerted = context.runs_matching(where), context.candidates["alerted"]
            findings = [finding(calls, context) for run in runs for calls in within_run(run)]
            examined = "agent_run_id IN {alerted:Array(String)}" if alerted else None
            yield RuleResult(id, findings, examined, {"alerted": alerted})

    def finding(calls: CallGroup, context: EvalContext) -> Finding:
        what = [calls.agent, calls.agent_run_id, calls.tool_name]
        return Finding(
            rule=id,
            key=json.dumps([*what, calls.environment, calls.repository, calls.user]),
            former_key=json.dumps(what),
            severity=Severity.CRITICAL if critical(calls) else Severity.WARNING,
            summary=summary(calls),
            reason=reason(calls),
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
            notify_after=_notify_after(calls, context),
        )

    return Rule(id, group, evaluate, CallSelector(id, where, prefilter or where))


def _notify_after(calls: CallGroup, context: EvalContext) -> datetime:
    """Delays the page while another source may still report the call as blocked or approved."""
    if calls.imported or calls.first_received < context.now - ANSWER_DELAY:
        return EPOCH
    # The span may have been received by another machine, whose clock is ahead.
    received = min(calls.first_received, context.now)
    if calls.may_be_attested_later and context.traces_awaiting_answer.issuperset(calls.trace_ids):
        return received + ANSWER_DELAY
    if calls.layer and context.disputed_traces.issuperset(calls.trace_ids):
        # The span that links the two reports may come from OpenTelemetry's slower exporter.
        return received + _STOCK_DELAY
    return EPOCH if calls.confirmed_by_agent else received + _OUR_DELAY
