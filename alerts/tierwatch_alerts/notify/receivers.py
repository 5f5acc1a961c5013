"""Routes alerts and approvals to receivers."""

from datetime import timedelta

from tierwatch.api.alerts import Alert, Severity
from tierwatch.api.approvals import Approval
from tierwatch.policy.alerting import Route
from tierwatch.policy.model import Policy
from tierwatch.policy.teams import owners


def routed_to(
    subject: Alert | Approval, policy: Policy, waited: timedelta = timedelta()
) -> set[str]:
    alerting, allowed = policy.alerting, may_be_told(subject, policy)
    if not alerting.routes:
        critical = isinstance(subject, Alert) and subject.severity is Severity.CRITICAL
        return allowed if critical else set()
    names: set[str] = set()
    for route in alerting.routes:
        if _takes(route, subject) and waited >= (route.after or timedelta()):
            first = alerting.named_in(route.to) & allowed
            names |= first or alerting.named_in(route.otherwise or ()) & allowed
    return names


def may_be_told(subject: Alert | Approval, policy: Policy) -> set[str]:
    """A team's receiver hears only of that team's agents, whichever route names it."""
    teams = owners(policy.teams, subject.agent).keys()
    return {
        name
        for name, receiver in policy.alerting.receivers.items()
        if (not receiver.team or not teams.isdisjoint(receiver.team))
        and (isinstance(subject, Alert) or receiver.kind != "alertmanager")
    }


def _takes(route: Route, subject: Alert | Approval) -> bool:
    tests = [(route.agent, subject.agent), (route.environment, subject.environment)]
    if isinstance(subject, Alert):
        if route.approvals or subject.severity not in (Severity.CRITICAL, route.min_severity):
            return False
        tests.append((route.rule, subject.rule))
    elif not route.approvals:
        return False
    return all(patterns is None or patterns.match(text) for patterns, text in tests)
