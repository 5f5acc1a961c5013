"""A call broke a limit of the policy: a zone, a tier's constraint, or what its agent may do."""

from tierwatch.conventions.sources import Source
from tierwatch_alerts.rules.call_rule import call_rule

RULE = call_rule(
    id="boundary_violation",
    where="boundary_breach != ''",
    summary=lambda calls: f"{calls.description}, outside its bounds",
    reason=lambda calls: calls.boundary_breach,
    # A coding agent's own log gives absolute paths, but does not say where the project is.
    critical=lambda calls: calls.is_certain and calls.layer != Source.HOST_LOG,
)
