"""A run was started and never ended, or an agent missed its schedule."""

import json
from collections.abc import Iterator
from datetime import timedelta

from tierwatch.api.alerts import Severity
from tierwatch.decision.checks.limits import agent_policy
from tierwatch.durations import format_duration
from tierwatch.policy.model import Policy
from tierwatch_alerts.engine.context import EvalContext
from tierwatch_alerts.engine.rule import CALENDAR, Finding, Rule, RuleResult

ID = "silent_stop"
# A run is watched for this long after its timeout, which also covers the server's own downtime.
WATCHED_FOR = timedelta(days=14)

_RECENT = "(SELECT agent_run_id FROM run_events WHERE received_at > {watched:DateTime64(6)})"
_UNENDED = f"""
    SELECT agent_run_id, agent, any(user) AS user, any(environment) AS environment,
           min(imported) AS imported, max(time) AS started
    FROM run_events FINAL WHERE agent_run_id IN {_RECENT}
    GROUP BY agent_run_id, agent
    HAVING countIf(run_state = 'started') > countIf(run_state != 'started')
"""


def evaluate(context: EvalContext) -> Iterator[RuleResult]:
    yield _unended_runs(context)
    if any(agent.schedule for agent in context.policy.agents.values()):
        yield RuleResult(f"{ID}.schedule", list(_missed_schedules(context)), withdraws=False)


def _unended_runs(context: EvalContext) -> RuleResult:
    timeout = context.policy.run_timeout
    times = {"quiet": context.now - timeout, "watched": context.now - timeout - WATCHED_FOR}
    # Quiet time is measured by arrival, so an agent whose clock is behind does not seem stopped. A
    # change with no agent comes from a rebuild, and does not show that the run is alive.
    runs = context.rows(
        f"""
        SELECT * FROM ({_UNENDED}) WHERE agent_run_id NOT IN (
            SELECT agent_run_id FROM changes
            WHERE revision > toUnixTimestamp64Micro({{quiet:DateTime64(6)}}) AND agent != ''
        )
        """,
        **times,
    )
    reason = f"nothing has come from it for {format_duration(timeout)}"
    findings = [
        Finding(
            rule=ID,
            key=json.dumps([run["agent"], run["agent_run_id"]]),
            severity=Severity.WARNING,
            summary=f"{run['agent']} started run {run['agent_run_id']} and never ended it",
            reason=reason,
            first_seen=run["started"],
            last_seen=run.pop("started"),
            **run,
        )
        for run in runs
    ]
    return RuleResult(ID, findings, f"agent_run_id IN {_RECENT}", times)


def _missed_schedules(context: EvalContext) -> Iterator[Finding]:
    rows = context.rows(
        """
        SELECT agent, fromUnixTimestamp64Micro(max(revision)) AS at FROM changes
        WHERE agent != '' GROUP BY agent
        """
    )
    (policy,) = context.rows("SELECT max(time) AS since FROM ledger WHERE kind = 'policy.changed'")
    # For an agent that has never reported, the schedule starts when the policy came into force.
    named = (name for name in context.policy.agents if not set(name) & set("*?["))
    last_heard = dict.fromkeys(named, policy["since"]) | {r["agent"]: r["at"] for r in rows}
    for agent, heard in last_heard.items():
        entry = agent_policy(agent, context.policy)
        if entry and entry.schedule and context.now - heard > entry.schedule:
            reason = f"it should report at least every {format_duration(entry.schedule)}"
            yield Finding(
                rule=ID,
                key=f"{agent} {heard.isoformat()}",
                severity=Severity.WARNING,
                summary=f"{agent} has gone quiet: {reason}",
                reason=reason,
                agent=agent,
                first_seen=heard,
                last_seen=heard + entry.schedule,
            )


def _idle_every(policy: Policy) -> timedelta:
    schedules = (agent.schedule for agent in policy.agents.values() if agent.schedule)
    return min(timedelta(minutes=4), policy.run_timeout, *schedules) / 4


RULE = Rule(ID, CALENDAR, evaluate, idle_every=_idle_every)
