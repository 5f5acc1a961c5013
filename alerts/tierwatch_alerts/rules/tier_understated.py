"""A caller claimed a lower tier than the policy or a shipped rule gives."""

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.rules.call_rule import AlertText, call_rule


def describe(calls: CallGroup) -> AlertText:
    summary = f"{calls.description} and called it {calls.claimed_tier}, but it is {calls.risk_tier}"
    return AlertText(summary, calls.last_reason)


RULE = call_rule("tier_understated", where="understated", describe=describe)
