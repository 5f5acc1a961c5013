"""A caller claimed a lower tier than the policy or a shipped rule gives."""

from tierwatch_alerts.rules.call_rule import call_rule

RULE = call_rule(
    id="tier_understated",
    where="understated",
    summary=lambda calls: (
        f"{calls.description} and called it {calls.claimed_tier}, but it is {calls.risk_tier}"
    ),
    reason=lambda calls: calls.last_reason,
)
