"""A call skipped the step that must come before it, changed a carried value, or was a repeat."""

from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_alerts.rules.call_rule import call_rule

RULE = call_rule(
    id="sequence_violation",
    where="history_breach != ''",
    summary=lambda calls: f"{calls.description} out of order",
    reason=lambda calls: calls.history_breach,
    critical=lambda calls: calls.is_certain,
    group=ORDERED,
)
