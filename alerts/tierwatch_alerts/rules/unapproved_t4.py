"""A T4 call ran, or may have run, and the ledger has no approval for it."""

from tierwatch.vocabulary import Verdict
from tierwatch_alerts.rules.call_rule import call_rule

RULE = call_rule(
    id="unapproved_t4",
    where="risk_tier = 'T4' AND NOT approved AND outcome != 'blocked'",
    summary=lambda calls: f"{calls.description} without approval: {calls.approval_reason}",
    reason=lambda calls: calls.approval_reason,
    critical=lambda calls: calls.is_certain and calls.approval_verdict != Verdict.ATTESTED,
)
