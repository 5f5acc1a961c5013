"""A T4 call ran, or may have, and the ledger does not back it."""

from tierwatch.vocabulary import Verdict
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.rules.call_rule import AlertText, call_rule


def describe(calls: CallGroup) -> AlertText:
    return AlertText(
        summary=f"{calls.description} without approval: {calls.approval_reason}",
        reason=calls.approval_reason,
        critical=calls.is_certain and calls.approval_verdict != Verdict.ATTESTED,
    )


RULE = call_rule(
    "unapproved_t4",
    where="risk_tier = 'T4' AND NOT approved AND outcome != 'blocked'",
    describe=describe,
)
