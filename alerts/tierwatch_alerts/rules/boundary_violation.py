"""A call went past a zone, a tier's constraint, or what its agent may do."""

from tierwatch.conventions.sources import Source
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.rules.call_rule import AlertText, call_rule


def describe(calls: CallGroup) -> AlertText:
    # A coding agent's own log gives absolute paths, but not where the project is.
    certain = calls.is_certain and calls.layer != Source.HOST_LOG
    return AlertText(f"{calls.description}, outside its bounds", calls.boundary_breach, certain)


RULE = call_rule("boundary_violation", where="boundary_breach != ''", describe=describe)
