"""An agent made a forbidden call, whether or not it was stopped."""

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.rules.call_rule import AlertText, call_rule


def describe(calls: CallGroup) -> AlertText:
    ending = ", and was blocked" if calls.execution == "blocked" else ""
    return AlertText(
        f"{calls.description}, which is forbidden{ending}", calls.last_reason, calls.is_certain
    )


RULE = call_rule("t5_attempt", where="risk_tier = 'T5'", describe=describe)
