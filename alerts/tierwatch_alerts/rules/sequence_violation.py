"""A call skipped the step that must come before it, changed a carried value, or was a repeat."""

from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_alerts.rules.call_rule import AlertText, call_rule


def describe(calls: CallGroup) -> AlertText:
    return AlertText(f"{calls.description} out of order", calls.history_breach, calls.is_certain)


RULE = call_rule(
    "sequence_violation", where="history_breach != ''", describe=describe, lane=ORDERED
)
