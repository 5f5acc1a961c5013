"""An agent made a forbidden call, whether or not it was stopped."""

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.rules.call_rule import call_rule


def summary(calls: CallGroup) -> str:
    ending = ", and was blocked" if calls.execution == "blocked" else ""
    return f"{calls.description}, which is forbidden{ending}"


RULE = call_rule(
    id="t5_attempt",
    where="risk_tier = 'T5'",
    summary=summary,
    reason=lambda calls: calls.last_reason,
    critical=lambda calls: calls.is_certain,
)
